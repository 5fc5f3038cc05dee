"""Commands on a folder that cannot be written, and commands that are ended from outside."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.released.stored import RELEASED, recorded, trimmed
from tests.support.cli import COMMAND, homespun, homespun_json, start
from tests.support.data import files_of
from tests.support.history import add_chat, places_with

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name == "nt", reason="POSIX modes and signals"),
]


def unprivileged(*arguments, status=0):
    """Modes do not bind root, unless it gives up the power to override them."""
    lesser = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    command = [*(lesser if os.geteuid() == 0 else []), *COMMAND, *map(str, arguments)]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture
def make_read_only(home):
    yield lambda: subprocess.check_call(["chmod", "-R", "a-w", home])
    subprocess.check_call(["chmod", "-R", "u+w", home])


def test_a_read_only_folder_from_the_first_release_is_read(home, dummy, make_read_only):
    shutil.copytree(RELEASED / "home", home)
    make_read_only()
    before, export = files_of(home), recorded("export")
    assert trimmed(json.loads(unprivileged("chats", "export", "--all").stdout), export) == export
    assert unprivileged("run", dummy(reply="Hello"), "hi").stdout == "Hello\n"
    unprivileged("models")
    for writing in (("chats", "rm", "The code"), ("run", dummy(), "hi", "--chat", "new")):
        assert "read-only" in unprivileged(*writing, status=1).stderr.lower()
    assert files_of(home) == before


@pytest.mark.parametrize("log", ["none", "-wal", "-wal and -shm"])
def test_a_read_only_copy_is_read_with_what_its_log_holds(app, home, tmp_path, make_read_only, log):
    add_chat(app.chats, "otter")
    if log == "none":
        app.close()
    subprocess.check_call(["cp", "-a", home, tmp_path / "copy"])
    app.close()
    shutil.rmtree(home)
    (tmp_path / "copy").rename(home)
    if log == "-wal":
        (home / "homespun.db-shm").unlink()
    make_read_only()
    assert "otter answer" in unprivileged("chats", "search", "answer").stdout


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_an_attachment_of_an_unsaved_chat_does_not_outlast_it(dummy, tmp_path, monkeypatch, ending):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    (note := tmp_path / "note.txt").write_text("The zebrafinch is in the loft.\n" * 2000)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case the tests run under nohup
    with start("run", dummy(reply="x" * 900, step_s=0.05), "Where?", "--attach", note) as run:
        run.stdout.read(1)
        homespun("chats", "list")  # which must leave a running command's files alone
        assert len(list(temporary.glob("*/attachments/*/*"))) == 3
        assert places_with("zebrafinch", temporary) == []
        run.send_signal(number := getattr(signal, ending))
        assert "Traceback" not in run.communicate()[1].decode()
    if ending == "SIGKILL":
        homespun("chats", "list")
    assert (run.returncode % 128 in (number, 128 - number), list(temporary.iterdir())) == (True, [])


def test_a_reply_that_is_ended_from_outside_is_kept(dummy):
    with start("run", dummy(reply="x" * 900, step_s=0.02), "hi", "--chat", "c") as run:
        shown = run.stdout.read(3)
        run.terminate()
        shown += run.communicate()[0]
    reply = homespun_json("chats", "export", "c")["messages"][-1]
    assert reply["parts"][0]["text"].startswith(shown.decode().strip())
    assert (run.returncode, reply["details"]["failure"]) == (143, None)
