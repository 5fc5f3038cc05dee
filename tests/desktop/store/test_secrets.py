import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from backends.protocol.failure import HomespunError
from desktop.store import keychain as system
from desktop.store import secrets

API, SERVERS = secrets.SETTINGS_WITH_SECRETS
LAUNCH = {"url": "https://x.example/mcp?key=otter", "headers": {"Accept": "text/plain"}}
ROWS = {API: '{"port": 1, "key": "otter"}', SERVERS: json.dumps({"a": {"launch": LAUNCH}})}


class Killed(BaseException):
    pass


def id_in(row):
    found = json.loads(row)
    return found.get("secret") or found["a"]["launch"]["secret"]


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_the_keychain_takes_any_length_and_leaves_no_piece_behind(keychain):
    assert system.is_available() and system.get("a") is None
    for value in ("", "+1 2", "🦦" * 2000, "x" * 601, "short", "y" * 3000):
        system.put("a", value)
        assert system.get("a") == value
    system.remove("a")
    system.remove("a")
    assert keychain.text == ""


def test_a_keychain_that_is_locked_silent_or_forgetful_raises(keychain, monkeypatch):
    system.put("a", "otter")
    keychain.state = "forgetful"
    with pytest.raises(HomespunError):
        system.put("a", "lamp" * 1000)
    assert system.get("a") == "otter"
    keychain.state = "locked"
    for call in (system.get, system.remove):
        with pytest.raises(HomespunError, match="locked"):
            call("a")
    assert system.is_available()
    keychain.state = "prompting"
    for patience in (0.05, 1000):  # the second does not wait behind the first
        monkeypatch.setattr(system, "PATIENCE_S", patience)
        with pytest.raises(HomespunError, match="not answered"):
            system.get("a")


@pytest.mark.parametrize("backend", ["null.Keyring", "chainer.ChainerBackend", "missing.Keyring"])
def test_any_other_backend_is_no_keychain(monkeypatch, backend):
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", f"keyring.backends.{backend}")
    assert (system.is_available(), system.get("a"), system.remove("a")) == (False, None, None)
    with pytest.raises(HomespunError, match="no keychain"):
        system.put("a", "otter")


@pytest.mark.parametrize("key", ROWS)
def test_a_row_moves_once_and_a_stripped_backup_finds_the_same_keys(keychain, home, key):
    backed_up = secrets.without_secrets(key, ROWS[key])
    assert keychain.uses == 0 and not home.exists()
    assert backed_up == secrets.without_secrets(key, ROWS[key].replace("otter", "lamp"))
    assert secrets.moved_out(key, ROWS[key]) == secrets.moved_out(key, ROWS[key]) == backed_up
    assert secrets.moved_out(key, backed_up) == backed_up
    assert "otter" not in backed_up and b"otter" not in on_disk(home)
    other = secrets.moved_out(key, ROWS[key].replace("otter", "lamp"))
    assert "lamp" in secrets.read(id_in(other))
    shutil.rmtree(home)
    assert "otter" in secrets.read(id_in(backed_up))


@pytest.mark.parametrize(
    "row",
    ["", "[]", '{"key": ', '{"key":  ""}', '{"key": 1}', '{"a": {"launch": {"command": [1]}}}'],
)
def test_a_row_with_no_secret_touches_nothing(keychain, home, row):
    assert [secrets.moved_out(key, row) for key in ROWS] == [row, row]
    assert keychain.uses == 0 and not home.exists()


@pytest.mark.parametrize("state", ["absent", "locked", "forgetful"])
def test_the_file_holds_a_key_until_a_keychain_takes_it(keychain, home, state):
    keychain.state = state
    id_ = id_in(secrets.moved_out(API, ROWS[API]))
    assert secrets.read(id_) == "otter"
    (file,) = [path for path in home.iterdir() if b"otter" in path.read_bytes()]
    assert file.name == "secrets.json"
    assert sys.platform == "win32" or file.stat().st_mode & 0o777 == 0o600
    keychain.state = "open"
    assert secrets.read(id_) == "otter"
    assert "otter" in keychain.text and b"otter" not in on_disk(home)


@pytest.mark.parametrize("state", ["absent", "locked"])
def test_a_keychain_out_of_reach_loses_nothing_and_is_told_of_removals_later(keychain, state):
    kept, removed = secrets.store("otter"), secrets.store("lamp")
    keychain.state = state
    with pytest.raises(HomespunError, match="keychain"):
        secrets.read(kept)
    secrets.remove(kept)()
    secrets.remove(removed)
    keychain.state = "open"
    assert (secrets.read(kept), secrets.read(removed)) == ("otter", None)
    secrets.store("stone")
    assert "lamp" not in keychain.text


def test_data_folders_that_are_separate_copied_or_moved(keychain, home, tmp_path, monkeypatch):
    def use(name):
        monkeypatch.setenv("HOMESPUN_HOME", str(tmp_path / name))

    id_ = id_in(secrets.moved_out(API, ROWS[API]))
    use("separate")
    assert secrets.read(id_) is None
    assert id_in(secrets.moved_out(API, ROWS[API].replace("otter", "lamp"))) == id_
    for name in ("first copy", "second copy"):
        shutil.copytree(home, tmp_path / name)
        use(name)
        assert secrets.read(id_) == "otter"
    secrets.remove(id_)
    home.rename(tmp_path / "moved")
    use("moved")
    assert secrets.read(id_) == "otter"
    secrets.remove(id_)
    use("first copy")
    assert secrets.read(id_) == "otter"
    secrets.remove(id_)
    assert keychain.text == "=lamp"


def test_a_damaged_file_is_set_aside_and_not_written_over(home):
    secrets.store("otter")
    file = home / "secrets.json"
    file.write_bytes(file.read_bytes()[:-1])
    assert secrets.read(secrets.store("lamp")) == "lamp"
    assert b"otter" in on_disk(home)


@pytest.mark.parametrize("fault", [Killed(), OSError(errno.ENOSPC, "full")], ids=["kill", "full"])
@pytest.mark.parametrize("state", ["open", "absent"])
def test_a_fault_at_each_write_of_the_move_loses_nothing(
    keychain, monkeypatch, tmp_path, state, fault
):
    def faulty(write):
        def call(*arguments):
            if threading.current_thread() is threading.main_thread() and next(writes) >= at:
                raise fault
            return write(*arguments)

        return call

    for at in itertools.count():
        monkeypatch.setenv("HOMESPUN_HOME", str(tmp_path / str(at)))
        keychain.state = "absent"
        earlier, row, writes = secrets.store("lamp"), ROWS[SERVERS], itertools.count()
        keychain.state = state
        with monkeypatch.context() as patch:
            for owner, name in ((os, "fsync"), (os, "replace"), (system, "put")):
                patch.setattr(owner, name, faulty(getattr(owner, name)))
            try:
                row = secrets.moved_out(SERVERS, row)
                assert secrets.read(earlier) == "lamp"
            except (Killed, HomespunError):
                pass
        assert secrets.read(earlier) == "lamp"
        row = secrets.moved_out(SERVERS, row)
        assert row == secrets.without_secrets(SERVERS, ROWS[SERVERS])
        assert "otter" in secrets.read(id_in(row))
        if next(writes) <= at:
            break
    assert at >= 2


@pytest.mark.slow
def test_writers_at_once_keep_every_key(keychain):
    script = "from desktop.store import secrets\nfor n in range(8): print(secrets.store(f'p{n}'))"
    with ThreadPoolExecutor(8) as pool:
        command = [sys.executable, "-c", script]
        children = [pool.submit(subprocess.check_output, command, text=True) for _ in range(2)]
        values = [f"t{number}" for number in range(24)]
        ids = list(pool.map(secrets.store, values))
    for child in children:
        ids += child.result().split()
        values += [f"p{number}" for number in range(8)]
    assert list(map(secrets.read, ids)) == values
    assert keychain.text.count("=") == len(values)
