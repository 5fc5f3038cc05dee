import io
import shutil
import sys
import unicodedata
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.common.sealing import sealing, unsealing
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError
from desktop.app import App
from desktop.store import backups, encryption, layout, unlocking
from desktop.store.keys import Key, KeyFile
from desktop.store.passages import PassageIndex
from desktop.store.restore import restore
from desktop.store.search import search
from tests.support.cli import homespun, homespun_json
from tests.support.data import WINDOW_GGUF
from tests.support.history import add_chat, add_presets, contents_of, places_with

PASSPHRASE = "grüne Otter tanzen"
KEY = Key(bytes(range(20)))
QUIET = (lambda _: None, CancelToken())


@pytest.fixture(scope="module")
def key_file():
    return KeyFile.of(KEY, PASSPHRASE)


@pytest.fixture
def history(chats, home):
    """What it held, once it is closed."""
    add_chat(chats, "zebrafinch"), add_presets(chats, "zebrafinch")
    backups.back_up(chats), backups.back_up(chats)
    chats.database.copy_to(home / "homespun.v3.db")
    chats.database.copy_to(damaged := home / "homespun.damaged-1.db")
    with damaged.open("r+b") as file:
        file.write(bytes(100))
    (home / "caches/chat").mkdir(parents=True)
    (home / "caches/chat/model.cache").write_text("zebrafinch")
    (chats.blobs.files()[0].parent / ".left.draft").write_text("zebrafinch")
    before = contents_of(chats)
    chats.database.close()
    return before


def restored_from(backup, key, home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("HOMESPUN_HOME", str(home))
        with App(pytest.fail) as app:
            restore(app.chats, backup, CancelToken(), key)
            return contents_of(app.chats)


def test_no_word_is_left_on_the_disk_and_all_comes_back(
    history, home, key_file, tmp_path, monkeypatch
):
    listed = layout.backups_in(home)
    encryption.encrypt(home, KEY, key_file, *QUIET)
    assert (places_with("zebrafinch", home), layout.backups_in(home)) == ([], listed)
    assert {path.stat().st_nlink for path in home.glob("attachments/*/*")} == {3}
    for number, copy in enumerate([listed[0].path, *home.glob("homespun.*.db")]):
        assert restored_from(copy, KEY, tmp_path / str(number), monkeypatch) == history
    with App(pytest.fail, key=unlocking.unlock(home, PASSPHRASE)) as app:
        assert (contents_of(app.chats), len(search(app.chats, "zebrafinch answer"))) == (history, 1)
        add_chat(app.chats, "kingfisher")
        backups.back_up(app.chats)
        assert places_with("kingfisher", home) == []
        later = contents_of(app.chats)
    encryption.decrypt(home, KEY, *QUIET)
    assert (unlocking.is_locked(home), list(home.rglob("key.json"))) == (False, [])
    with App(pytest.fail) as app, closing(PassageIndex(home / "index")) as index:
        assert contents_of(app.chats) == later
        assert all(index.frequency("words", word) for word in ("zebrafinch", "kingfisher"))
    assert restored_from(listed[1].path, None, tmp_path / "plain", monkeypatch) == history
    if sys.platform != "win32":
        words = [home / place for place in places_with("zebrafinch", home)]
        assert {path.stat().st_mode & 0o077 for path in words} == {0}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' names are all Unicode")
def test_a_folder_of_any_name_works(tmp_path, monkeypatch, key_file):
    monkeypatch.setenv("HOMESPUN_HOME", str(home := tmp_path / "l\udce6tin ?key=#%41"))
    with App(pytest.fail) as app:
        add_chat(app.chats, "otter")
        before, backup = contents_of(app.chats), backups.back_up(app.chats)
    encryption.encrypt(home, KEY, key_file, *QUIET)
    with (home / "homespun.db").open("r+b") as file:
        file.write(bytes(100))
    with App(lambda _: None, key=unlocking.unlock(home, KEY.recovery_key)) as app:
        assert (contents_of(app.chats), any(restore(app.chats, backup, CancelToken()))) == (
            before,
            False,
        )


def test_what_opens_it_and_what_does_not(history, home, key_file):
    encryption.encrypt(home, KEY, key_file, *QUIET)
    copied_by_hand = KEY.recovery_key.lower().replace("-", " ").replace("i", "1").replace("o", "0")
    for typed in (unicodedata.normalize("NFD", PASSPHRASE), KEY.recovery_key, copied_by_hand):
        assert unlocking.unlock(home, typed).secret == KEY.secret
    for typed in (PASSPHRASE.upper(), Key().recovery_key):
        with pytest.raises(HomespunError, match="wrong"):
            unlocking.unlock(home, typed)
    with App(pytest.fail) as app, pytest.raises(HomespunError, match="locked"):
        app.chats.create("never in the clear")


def test_a_lost_key_file_loses_nothing(history, home, key_file):
    encryption.encrypt(home, KEY, key_file, *QUIET)
    (home / "key.json").write_text("{")
    assert unlocking.unlock(home, PASSPHRASE).secret == KEY.secret  # by a backup's copy
    for path in list(home.rglob("key.json")):
        path.unlink()
    assert unlocking.is_locked(home)
    with pytest.raises(HomespunError, match="Give the recovery key"):
        unlocking.unlock(home, PASSPHRASE)
    encryption.change_passphrase(home, unlocking.unlock(home, KEY.recovery_key), "another one")
    with App(pytest.fail, key=unlocking.unlock(home, "another one")) as app:
        assert contents_of(app.chats) == history
    assert len({path.read_bytes() for path in home.rglob("key.json")}) == 1


def test_it_is_refused_while_another_has_the_history_open_and_can_be_stopped(
    history, home, key_file
):
    with App(pytest.fail) as other:
        other.chats.recent()
        with pytest.raises(HomespunError, match="Another Homespun"):
            encryption.encrypt(home, KEY, key_file, *QUIET)
    with pytest.raises(Cancelled):
        encryption.encrypt(home, KEY, key_file, lambda _: cancel.cancel(), cancel := CancelToken())
    with App(pytest.fail) as app:
        assert (unlocking.is_locked(home), contents_of(app.chats)) == (False, history)


@settings(max_examples=30)
@given(size=st.integers(0, 300_000), harm=st.floats(0, 1, exclude_max=True), cuts=st.booleans())
def test_a_sealed_file_comes_back_whole_or_not_at_all(size, harm, cuts):
    data = (bytes(range(251)) * 1200)[:size]
    with sealing(file := io.BytesIO(), KEY.files) as write:
        write(data)
    sealed = bytearray(file.getvalue())
    assert unsealing(io.BytesIO(sealed), KEY.files).read() == data
    at = int(harm * len(sealed))
    sealed[at:] = b"" if cuts else bytes([sealed[at] ^ 1]) + sealed[at + 1 :]
    with pytest.raises(ValueError):
        unsealing(io.BytesIO(sealed), KEY.files).read()


@pytest.mark.slow
def test_in_the_terminal_from_locking_to_a_new_computer(home, tmp_path, monkeypatch):
    (note := tmp_path / "note.txt").write_text("The zebrafinch is kept in the loft.\n" * 200)
    run = ("run", WINDOW_GGUF, "Where is the kingfisher?", "--max-len", 2, "--chat", "Birds")
    homespun(*run, "--attach", note)
    assert "HOMESPUN_PASSPHRASE" in homespun("chats", "encrypt", status=1).stderr
    monkeypatch.setenv("HOMESPUN_PASSPHRASE", PASSPHRASE)
    recovery_key = homespun_json("chats", "encrypt")["recovery_key"]
    homespun(*run)
    (cache,) = home.glob("caches/*/*.cache")
    assert b'"tokens"' not in cache.read_bytes()
    assert homespun_json(*run, "--temp", 0)["cached_tokens"] > 0
    assert places_with("zebrafinch", home) == places_with("kingfisher", home) == []
    before = homespun_json("chats", "export", "Birds")
    stick = shutil.copytree(
        homespun_json("chats", "backups", "--now")[0]["path"], tmp_path / "stick"
    )

    monkeypatch.setenv("HOMESPUN_PASSPHRASE", "wrong")
    assert "wrong" in homespun("chats", "decrypt", status=1).stderr
    monkeypatch.delenv("HOMESPUN_PASSPHRASE")
    assert "is locked" in homespun("chats", "list", status=1).stderr

    monkeypatch.setenv("HOMESPUN_PASSPHRASE", recovery_key)
    monkeypatch.setenv("HOMESPUN_HOME", str(new := tmp_path / "new computer"))
    assert "now locked" in homespun("chats", "restore", stick).stderr
    assert places_with("zebrafinch", new) == []
    monkeypatch.setenv("HOMESPUN_PASSPHRASE", PASSPHRASE)
    assert homespun_json("chats", "decrypt") == {"encrypted": False}
    monkeypatch.delenv("HOMESPUN_PASSPHRASE")
    assert homespun_json("chats", "export", "Birds") == before
