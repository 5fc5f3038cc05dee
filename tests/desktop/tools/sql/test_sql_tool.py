"""The `sql` tool in its helper process: names, limits, and what it leaves on the disk."""

import threading

import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled
from backends.protocol.messages import Message
from desktop.app import App
from desktop.documents import attach, reader
from desktop.documents.library import schemas_of
from desktop.store import encryption, purging
from desktop.store.keys import Key, KeyFile
from desktop.tools.builtin.sql.tool import run_query
from desktop.tools.provider import Attached, ToolContext
from tests.support.history import places_with

PETS = b"kind,kg\nzebrafinch,2\ncat,40\n"
ENDLESS = "WITH n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT count(*) FROM n"


def attached(documents, files):
    parts = (documents.attach_bytes(name, data, CancelToken()) for name, data in files)
    return ToolContext(documents, [Attached(part, documents) for part in parts])


def run(query, chat, cancel=None):
    return run_query(query, chat, cancel or CancelToken())


def test_tables_are_named_after_their_files_and_an_error_lists_them(app):
    name = "My pets-2024.csv"
    chat = attached(app.documents, [(name, PETS), (name, b"kg\n1\n"), ("b.csv", b'a,b\n1,"x\n')])
    sums = 'SELECT (SELECT sum(kg) FROM "My pets-2024") AS a, sum(kg) AS b FROM My_pets_2024_2'
    assert run(sums, chat).text == "a,b\n42,1"
    failed = run("SELECT * FROM pets", chat)
    assert failed.failed and '"My pets-2024"(kind TEXT, kg INTEGER)' in failed.text
    assert "b.csv has a quote that is never closed" in failed.text
    assert "No table is attached" in run("SELECT * FROM pets", ToolContext(app.documents)).text


def test_the_model_gets_the_columns_and_sql_gets_every_row_of_a_large_table(app, monkeypatch):
    monkeypatch.setattr(attach, "MAX_INPUT_BYTES", 1000)
    text = "name;kg\n" + "Ann;1,5\n" * 30_000 + "Zoë Müller, née François;2\n"
    chat = attached(app.documents, [("big.csv", text.encode("cp1252"))])
    (schema,) = schemas_of(chat.attachments, 4096, CancelToken()).values()
    assert "big(name TEXT" in schema and "30,001 rows" in schema and len(schema) < 400
    found = run("SELECT max(name), sum(kg) FROM big", chat).table
    assert found.rows == (("Zoë Müller, née François", 45_002),)


def test_an_endless_query_ends_by_itself_or_with_stop(app, monkeypatch):
    chat = ToolContext(app.documents)
    threading.Timer(0.1, (cancel := CancelToken()).cancel).start()
    with pytest.raises(Cancelled):
        run(ENDLESS, chat, cancel)
    with monkeypatch.context() as patched:
        patched.setattr(reader, "QUERY_S", 0.5)
        assert "took over 0.5 s" in run(ENDLESS, chat).text
    assert run("SELECT 6 * 7 AS x", chat).text == "x\n42"


@pytest.fixture
def queried(app):
    chat = attached(app.documents, [("pets.csv", PETS)])
    chat_id = app.chats.create("Pets").id
    app.chats.add(chat_id, None, Message.of("user", "Go", after=(chat.attachments[0].part,)))
    assert run("SELECT sum(kg) AS kg FROM pets", chat).text == "kg\n42"
    assert places_with("zebrafinch", app.documents.tables.files.folder)
    return chat_id, chat


def test_a_damaged_copy_is_loaded_again(app, queried):
    (copy,) = app.documents.tables.files.folder.iterdir()
    copy.write_bytes(b"damaged" * 1000)
    assert run("SELECT sum(kg) AS kg FROM pets", queried[1]).text == "kg\n42"


def test_the_copy_goes_with_its_chat(app, home, queried):
    app.chats.delete(queried[0])
    purging.empty_bin(app.chats)
    assert places_with("zebrafinch", home) == []


def test_a_locked_history_has_no_copy_in_the_clear(app, home, queried):
    app.close()
    key, part = Key(), queried[1].attachments[0].part
    encryption.encrypt(home, key, KeyFile(key.id, b"", bytes(16)), print, CancelToken())
    with App(pytest.fail, key=key) as locked:
        chat = ToolContext(locked.documents, [Attached(part, locked.documents)])
        assert run("SELECT max(kind) AS kind FROM pets", chat).text == "kind\nzebrafinch"
        assert places_with("zebrafinch", home) == []
