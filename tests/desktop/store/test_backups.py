import os
import shutil
import sys
from contextlib import closing
from datetime import datetime, timedelta

import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.api.access import SWITCHED_ON
from desktop.chat.presets import Preset
from desktop.chat.settings import PRESETS
from desktop.common import paths
from desktop.models.settings import FOLDER, UNLOAD_AFTER_MINUTES
from desktop.store import backups, layout
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.restore import restore
from desktop.store.settings import Settings
from desktop.ui.preferences import ZOOM
from tests.support.cli import homespun, homespun_json
from tests.support.history import add_chat, add_presets, contents_of
from tests.support.rig import chat as turns

NEVER = CancelToken()


def listed():
    return [each.path for each in layout.backups_in(paths.home())]


@pytest.fixture
def elsewhere(tmp_path, reports):
    with closing(Database(tmp_path / "not/made/yet/homespun.db", reports.append)) as database:
        yield Chats(database)


def test_a_backup_copied_by_itself_brings_everything_back(both_ways, chats, elsewhere, tmp_path):
    add_chat(chats, "otter"), add_presets(chats, "otter")
    before = contents_of(chats)
    copy = shutil.copytree(backups.back_up(chats), tmp_path / "stick" / "renamed")
    chats.database.close()
    shutil.rmtree(paths.home())
    assert restore(elsewhere, copy, NEVER, chats.database.key) == (1, 2, 6, 3, 0, 0)
    assert contents_of(elsewhere) == before
    again = restore(elsewhere, copy, NEVER, chats.database.key)
    assert str(again) == "Everything in that backup is here already."


def test_only_settings_that_are_unset_come_back_and_no_port_opens(chats, elsewhere, tmp_path):
    old, new = Settings(chats.database), Settings(elsewhere.database)
    for setting, value in [(ZOOM, 150), (UNLOAD_AFTER_MINUTES, 5), (SWITCHED_ON, True)]:
        old.set(setting, value)
    old.set(FOLDER, str(tmp_path / "a disk that is not here"))
    old.set(PRESETS, {"both": Preset(seed=1, think=True), "old": Preset(seed=2)})
    new.set(ZOOM, 90)
    new.set(PRESETS, {"both": Preset(seed=3)})
    restore(elsewhere, backups.back_up(chats), NEVER)
    got = [new.get(each) for each in (ZOOM, UNLOAD_AFTER_MINUTES, SWITCHED_ON, FOLDER)]
    assert got == [90, 5, False, None]
    assert new.get(PRESETS) == {"both": Preset(seed=3), "old": Preset(seed=2)}


def test_restoring_mends_messages_and_files_and_takes_nothing(chats):
    chat = add_chat(chats, "otter")
    backup, first = backups.back_up(chats), chats.branch(chat)[0]
    chats.add(chat.id, chats.branch(chat)[-1].id, *turns("three"))
    before = contents_of(chats)
    chats.database.write(("UPDATE messages SET parts = 'oops' WHERE id = ?", (first.id,)))
    shutil.rmtree(chats.blobs.root)
    assert str(restore(chats, backup, NEVER)) == "Restored 1 message and 6 stored files."
    assert contents_of(chats) == before


def test_a_backup_that_lacks_its_files_says_so(chats, elsewhere, tmp_path):
    add_chat(chats, "otter")
    bare = shutil.copy(backups.back_up(chats) / "homespun.db", tmp_path / "bare.db")
    assert "It lacks 4 stored files" in str(restore(elsewhere, bare, NEVER))


def test_a_damaged_backup_gives_what_it_has(chats, elsewhere, reports):
    add_chat(chats, "otter")
    with ((backup := backups.back_up(chats)) / "homespun.db").open("r+b") as file:
        file.write(bytes(100))
    restore(elsewhere, backup, NEVER)
    assert (contents_of(elsewhere), "is damaged" in reports[0]) == (contents_of(chats), True)


@pytest.mark.parametrize("name", ["absent", "folder", "notes.txt", "noise.db", "index"])
def test_what_is_no_backup_is_refused(chats, tmp_path, name):
    add_chat(chats, "otter")
    (tmp_path / "folder").mkdir()
    (tmp_path / "notes.txt").write_text("SQLite is a database.")
    (tmp_path / "noise.db").write_bytes(b"noise" * 5000)
    shutil.copy(paths.home() / "index/passages-2.db", tmp_path / "index")
    with pytest.raises(HomespunError, match=r"not a Homespun backup|does not exist"):
        restore(chats, tmp_path / name, NEVER)


@pytest.mark.parametrize("has_links", [True, False])
def test_backups_share_files_where_the_disk_can(chats, monkeypatch, has_links):
    def refuse(*_):
        raise PermissionError

    add_chat(chats, "otter")
    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    made = [backups.back_up(chats) for _ in range(2)]
    links = [path.stat().st_nlink for each in made for path in each.glob("attachments/*/*")]
    assert links == [3 if has_links else 1] * 12


def test_rotation_keeps_the_last_made_whatever_the_clock_said(chats):
    chat, now = add_chat(chats, "otter"), datetime.now()
    made = [backups.back_up(chats, now + timedelta(days=365 + day)) for day in range(7)]
    backups.back_up_if_due(chats)
    assert listed() == made[::-1]  # nothing is new
    chats.add(chat.id, None, *turns("new"))
    backups.back_up_if_due(chats)
    made.append(listed()[0])
    chats.add(chat.id, None, *turns("newer, on the same day"))
    backups.back_up_if_due(chats)
    made += [backups.back_up(chats) for _ in range(2)]
    assert (listed(), len(set(made))) == (made[:2:-1], 10)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("room", [0, 40_000])
def test_a_backup_on_a_full_disk_fails_at_once_and_costs_no_other(chats, room):
    import resource

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    add_chat(chats, "otter")
    made = [backups.back_up(chats) for _ in range(7)]
    chats.database.close()
    done = homespun("chats", "backups", "--now", status=1, preexec_fn=fill, timeout=60)
    assert "disk" in done.stderr
    assert sorted(made[0].parent.iterdir()) == made


@pytest.mark.slow
def test_the_terminal_alone_makes_backups_that_restore_on_a_new_computer(
    dummy, tmp_path, monkeypatch
):
    (note := tmp_path / "note.txt").write_text("the code is 263")
    homespun("run", dummy(), "hi", "--chat", "c", "--attach", note)
    (backup,) = homespun_json("chats", "backups")
    before = homespun_json("chats", "export", "c")
    copy = shutil.copytree(backup["path"], tmp_path / "stick")
    monkeypatch.setenv("HOMESPUN_HOME", str(tmp_path / "new/home"))
    assert homespun_json("chats", "restore", copy)["files"] == 3
    assert homespun_json("chats", "export", "c") == before
