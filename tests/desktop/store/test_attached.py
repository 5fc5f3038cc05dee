import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Message
from backends.protocol.results import Trace
from desktop.common import paths
from desktop.documents.settings import DRAFTS
from desktop.store import attached, purging, schema
from desktop.store.blobs import Blobs
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.migrations import MIGRATIONS
from desktop.store.records import ReplyDetails, ReplyOptions
from desktop.store.restore import restore
from desktop.store.rows import encoded
from desktop.store.settings import Settings
from tests.support.cli import homespun
from tests.support.history import attach

NEVER = CancelToken()


@pytest.fixture
def chats():
    with closing(Database(paths.database(), lambda _: None)) as database:
        yield Chats(database)


def stored(text, owner=None):
    blobs = Chats(owner).blobs if owner else Blobs(paths.home() / "attachments")
    return attach(blobs, f"{text}.txt", text)


def files():
    return list(paths.home().glob("attachments/*/*"))


def send(chats, part):
    chat = chats.create(part.name)
    chats.add(chat.id, None, Message.of("user", "hi " * 900, after=(part,)))
    return chat


def tidied(chats):
    """How many files are left, once they are all old enough to go. An attachment has three."""
    for path in files():
        os.utime(path, (0, 0))
    attached.remove_unwanted(chats)
    return len(files())


def delete_all(chats):
    for chat in chats.recent():
        chats.delete(chat.id)
    purging.empty_bin(chats)


def move_aside(chats):
    chats.database.close()
    return paths.database().rename(paths.home() / "aside")


def test_a_new_database_leaves_the_files_of_the_old_one(chats):
    send(chats, stored("old"))
    move_aside(chats)
    assert tidied(chats) == 3


def test_a_database_removes_only_files_that_it_stored(chats):
    send(chats, stored("shared", owner=chats.database))
    aside = move_aside(chats)
    send(chats, stored("shared", owner=chats.database))
    stored("never sent", owner=chats.database)
    delete_all(chats)
    assert tidied(chats) == 3
    send(chats, stored("newer", owner=chats.database))
    chats.database.close()
    aside.replace(paths.database())
    assert tidied(chats) == 6
    delete_all(chats)
    assert tidied(chats) == 3


def test_a_rescued_database_leaves_the_files_of_messages_that_it_lost(chats):
    for name in ("first", "second", "lost", "last"):
        send(chats, stored(name))
    chats.database.close()
    content = bytearray(paths.database().read_bytes())
    page = content.index(b'"name":"lost.txt"') // 4096 * 4096
    content[page : page + 4096] = b"\xff" * 4096
    paths.database().write_bytes(content)
    assert sum(len(chats.branch(chat)) for chat in chats.recent()) == 3
    for damaged in paths.home().glob("*.damaged-*"):
        damaged.unlink()
    assert tidied(chats) == 12
    delete_all(chats)
    assert tidied(chats) == 3


@pytest.mark.parametrize("version", [1, 2])
def test_each_older_schema_and_its_backup_keep_their_files(chats, version):
    sent, drafted, _stranger = stored("sent"), stored("drafted"), stored("stranger")
    with closing(apsw.Connection(str(paths.database()))) as old:
        old.create_scalar_function("searchable", str)
        for statement in (each for step in MIGRATIONS[:version] for each in step):
            old.execute(statement)
        old.execute("INSERT INTO chats (id, title, created_at, updated_at) VALUES ('c', 't', 1, 1)")
        for row in (("m", None, encoded([sent])), ("n", "m", '[{"type":"attachment","con')):
            old.execute("INSERT INTO messages VALUES (?, 'c', ?, 'user', ?, NULL, 1)", row)
        old.execute("INSERT INTO settings VALUES (?, ?)", (DRAFTS.key, encoded({"": [drafted]})))
        old.execute(f"PRAGMA user_version = {version}")
    (paths.home() / "backups").mkdir()
    backup = shutil.copy(paths.database(), paths.home() / "backups/2026-01-01-000000.db")
    assert tidied(chats) == 9
    delete_all(chats)
    assert tidied(chats) == 9
    assert restore(chats, backup, NEVER)[:2] == (1, 2)
    backup.unlink()
    assert tidied(chats) == 9
    Settings(chats.database).set(DRAFTS, {})
    assert tidied(chats) == 6
    delete_all(chats)
    assert tidied(chats) == 3


@pytest.mark.parametrize("way", ["rescue", "restore"])
def test_every_table_comes_back_even_one_that_is_added_later(chats, monkeypatch, way):
    def rows():
        names = ("chats", "messages", "traces", "file_references", "notes")
        return {name: chats.database.read(f"SELECT * FROM {name}") for name in names}

    notes = "CREATE TABLE notes (id PRIMARY KEY REFERENCES chats (id) ON DELETE CASCADE, text)"
    monkeypatch.setattr(schema, "MIGRATIONS", (*MIGRATIONS, (notes,)))
    chat = send(chats, stored("file"))
    chats.set_options(chat.id, ReplyOptions(seed=1))
    (reply,) = chats.add(chat.id, chats.get(chat.id).leaf_id, Message.of("assistant", ""))
    details = ReplyDetails(first_token_s=0.5, reasoning_s=0.5, tokens_per_s=0.5)
    chats.update_reply(reply.id, reply.message, details, Trace((1,), ("a",), (0.5,)))
    chats.database.write(("INSERT INTO notes VALUES (?, 'kept')", (chat.id,)))
    before = rows()
    if way == "rescue":
        chats.database.close()
        with paths.database().open("r+b") as file:
            file.truncate(paths.database().stat().st_size - 1)
            file.seek(28)
            file.write(b"\x7f")  # the number of pages
    else:
        chats.delete((binned := chats.create("binned")).id)
        chats.database.write(("INSERT INTO notes VALUES (?, 'stays out')", (binned.id,)))
        restore(chats, move_aside(chats), NEVER)
    assert all(before.values())
    assert rows() == before


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["everything", "its text"])
def test_the_terminal_and_exports_name_a_missing_attachment(dummy, tmp_path, lost):
    (note := tmp_path / "note.txt").write_text("the code is 263")
    run = ("run", dummy(), "hi", "--chat", "c")
    homespun(*run, "--attach", note)
    assert "missing" not in homespun("chats", "export", "c").stdout
    for path in files():
        if lost == "everything" or path.read_bytes().startswith(b"["):
            path.unlink()
    said = "Missing or damaged in the attachments folder: note.txt."
    assert said in homespun(*run).stderr
    for form in ("md", "html"):
        done = homespun("chats", "export", "c", "--format", form)
        assert ("note.txt (missing)" in done.stdout, said in done.stderr) == (True, True)
    done = homespun("chats", "export", "--all")
    assert json.loads(done.stdout)[0]["missing_attachments"] == ["note.txt"]
    assert said in done.stderr


def test_writers_of_the_same_file_at_once_all_get_it_whole_and_private():
    blobs, files = (
        Blobs(paths.home() / "attachments"),
        [bytes([number]) * 500_000 for number in range(8)],
    )
    at_once = [data for data in files for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda data: blobs.get(blobs.put(data, False)) == data, at_once))
    modes = [path.stat().st_mode & 0o077 for path in blobs.root.glob("*/*")]
    assert modes == [0] * len(files) or sys.platform == "win32"
