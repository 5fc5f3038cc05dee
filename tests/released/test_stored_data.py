"""A data folder and an export that the first release wrote open whole. Never make them again."""

import base64
import json
import os
import re
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from desktop.api.access import ACCESS
from desktop.store import secrets
from desktop.tools.mcp.servers import SERVERS, with_keys
from tests.released.stored import RELEASED, declared_settings, recorded, settings_in, trimmed
from tests.support.cli import homespun, homespun_json, start, wait_until
from tests.support.data import WINDOW_GGUF

MODEL = "example/tiny-window:F16"
EXPORT, ANSWERS = recorded("export"), recorded("answers")
SETTINGS = settings_in(RELEASED / "home")
for use in SETTINGS["models.uses"].values():
    del use["unplanned_bytes"]  # dropped on purpose: it counted repacked weights twice


@pytest.fixture
def stored(home):
    shutil.copytree(RELEASED / "home", home)
    shutil.copy(WINDOW_GGUF, home / "models/example/tiny-window/F16")
    return home


def assert_prints(expected, *arguments):
    assert trimmed(homespun_json(*arguments), expected) == expected


def assert_settings_are_read_whole(folder, expected):
    """Through each setting's own type, which would silently drop a field that was renamed."""
    rows, declared = settings_in(folder), declared_settings(expected)
    values = {
        key: msgspec.json.decode(json.dumps(rows[key]), type=declared[key].type) for key in expected
    }
    if (access := values.get(ACCESS.key)) and access.secret:
        values[ACCESS.key] = replace(access, key=secrets.read(access.secret))
    for name, server in values.get(SERVERS.key, {}).items():
        values[SERVERS.key][name] = replace(server, launch=with_keys(name, server.launch))
    read = json.loads(msgspec.json.encode(values))
    assert trimmed(read, expected) == expected


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_every_chat_branch_and_part_is_there(stored):
    assert_prints(ANSWERS["chats"], "chats", "list")
    assert_prints(EXPORT, "chats", "export", "--all")
    assert_prints(ANSWERS["search"], "chats", "search", "cafe")


def test_an_attachment_keeps_its_bytes(stored):
    chat = homespun_json("chats", "export", "Attachments")
    note, picture = (
        base64.b64decode(chat["files"][part["original"]])
        for part in chat["messages"][0]["parts"][:2]
    )
    assert note.decode() == "The lamp is green.\r\nGrüße aus 東京.\r\n"
    assert picture.startswith(b"\x89PNG")


def test_a_chat_comes_back_from_the_bin(stored):
    assert_prints(ANSWERS["bin"], "chats", "list", "--bin")
    homespun("chats", "undelete", "In the bin")
    assert_prints(ANSWERS["binned_chat"], "chats", "export", "In the bin")


def test_the_backup_restores(stored):
    (backup,) = homespun_json("chats", "backups")
    assert_prints({"chats": 2, "messages": 2}, "chats", "restore", backup["path"])
    assert_prints(ANSWERS["backed_up_chat"], "chats", "export", "Only in the backup")


def test_every_setting_preset_and_server_is_there(stored):
    assert_prints(ANSWERS["config"], "config")
    assert_prints(ANSWERS["models"], "models")
    assert_prints(ANSWERS["model_settings"], "settings", MODEL)
    assert_settings_are_read_whole(stored, SETTINGS)


def test_the_keys_move_to_the_keychain_and_every_setting_is_still_whole(stored, keychain):
    with closing(sqlite3.connect(stored / "homespun.db")) as database, database:
        for key in secrets.SETTINGS_WITH_SECRETS:
            row = secrets.moved_out(key, json.dumps(SETTINGS[key]))
            database.execute("UPDATE settings SET value = ? WHERE key = ?", [row, key])
    rows = json.dumps(settings_in(stored))
    assert all(key in keychain.text and key not in rows for key in ("hs-example", "Bearer example"))
    assert '"PRECISION": "2"' in rows
    assert_settings_are_read_whole(stored, SETTINGS)


def test_a_chat_goes_on_with_its_model_and_that_models_settings(stored):
    reply = homespun_json("run", MODEL, "code?", "--temp", 0, "--chat", "The code")
    assert (reply["text"], reply["context"]) == ("It is 263.", 1024)


def test_the_collection_is_searched_though_its_folder_has_gone(stored):
    question = "When is the pond cleared of leaves?"
    reply = homespun_json("run", MODEL, question, "--max-len", 1, "--chat", "Collection")
    best = reply["sources"]["passages"][0]
    assert best["file"] == "pond.md" and "in November" in best["text"]


def test_the_export_imports_and_round_trips():
    everything = {"imported": len(EXPORT), "problems": []}
    assert_prints(everything, "chats", "import", RELEASED / "export.json")
    assert_prints(EXPORT, "chats", "export", "--all")


def test_the_export_adds_nothing_to_the_folder_that_it_came_from(stored):
    nothing = {"imported": 0, "updated": 0, "unchanged": len(EXPORT), "problems": []}
    assert_prints(nothing, "chats", "import", RELEASED / "export.json")


@pytest.mark.slow
def test_the_window_and_its_clean_up_lose_nothing(stored):
    with closing(sqlite3.connect(stored / "homespun.db")) as database, database:
        # The bin is emptied by age, and this folder only gets older.
        database.execute("UPDATE chats SET deleted_at = ? WHERE deleted_at", [time.time()])
    # A backup changes its layout, so it is checked by restoring it.
    before = {path for path in files_in(stored) if path.parts[0] != "backups"}
    (backup,) = (stored / "backups").glob("*.db")
    # What a crash leaves of an attachment. It goes once the clean-up has run.
    unwanted = stored / "attachments/00/tmp0123abcd"
    unwanted.parent.mkdir()
    unwanted.write_bytes(b"unwanted")
    for path in files_in(stored):  # new files are spared whether they are wanted or not
        os.utime(stored / path, (1e9, 1e9))

    with start() as window:
        try:
            wait_until(lambda: not unwanted.exists() or window.poll() is not None, seconds=120)
        finally:
            window.terminate()
        errors = window.communicate()[1].decode()
    assert not unwanted.exists() and "Traceback" not in errors, errors

    assert before <= files_in(stored)
    assert_prints(EXPORT, "chats", "export", "--all")
    assert_prints(ANSWERS["bin"], "chats", "list", "--bin")
    rewritten = ("window.geometry", "model.suspect", "models.uses", "models.calibration")
    assert_settings_are_read_whole(
        stored, {k: v for k, v in SETTINGS.items() if k not in rewritten}
    )
    (path,) = [b["path"] for b in homespun_json("chats", "backups") if backup.stem in b["path"]]
    homespun("chats", "restore", path)
    assert_prints(ANSWERS["backed_up_chat"], "chats", "export", "Only in the backup")
    for path in files_in(stored) - {Path(secrets.FILE_NAME)}:
        assert not re.search(b"hs-example|Bearer example", (stored / path).read_bytes()), path
