import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.failure import HomespunError
from backends.messages import Message
from desktop import paths, settings
from desktop.conversation import ReplyOptions
from desktop.store import database as database_module
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.migrations import MIGRATIONS
from desktop.store.records import ReplyDetails
from desktop.store.settings import Settings
from tests.support.rig import chat as turns


@pytest.fixture
def reports():
    return []


@pytest.fixture
def database(reports):
    with closing(Database(paths.database(), reports.append)) as opened:
        yield opened


@pytest.fixture
def chats(database):
    return Chats(database)


def texts(chats, chat):
    return [saved.message.text for saved in chats.branch(chats.get(chat.id))]


def tamper(sql, *values):
    with closing(sqlite3.connect(paths.database())) as connection, connection:
        connection.execute(sql, values)


@given(title=st.text(), text=st.text(), reasoning=st.text())
def test_any_text_comes_back_as_it_went_in(chats, title, text, reasoning):
    chat, message = chats.create(title, text), Message.of("assistant", text, reasoning)
    chats.add(chat.id, None, message)
    assert (chats.get(chat.id).title, chats.get(chat.id).system_prompt) == (title, text)
    assert chats.branch(chat)[0].message == message


def test_branches_are_all_kept(chats):
    chat = chats.create("t")
    question, first, _ = chats.add(chat.id, None, *turns("q", "a1", "more"))
    chats.add(chat.id, question.id, Message.of("assistant", "a2"))
    assert texts(chats, chat) == ["q", "a2"]
    chats.show_branch(chat.id, first.id)
    assert texts(chats, chat) == ["q", "a1", "more"]


def test_a_deleted_chat_stays_deleted_when_its_reply_lands(chats):
    chat = chats.create("t")
    _, reply = chats.add(chat.id, None, *turns("q", ""))
    chats.delete(chat.id)
    chats.update_reply(reply.id, Message.of("assistant", "late"), ReplyDetails())
    assert chats.recent() == []
    chats.purge()
    chats.update_reply(reply.id, Message.of("assistant", "later"), ReplyDetails())
    assert chats.tree(chat.id).messages == {}


def test_search_takes_text_literally_and_ignores_case_and_accents(chats):
    for title, text in (("one", "Un CAFÉ à 東京"), ("two", "100% it's"), ("three", "plain")):
        chats.add(chats.create(title).id, None, *turns(text))
    found = {
        query: [c.title for c in chats.recent(query)] for query in ("cafe", "東", "%", "'", "text")
    }
    assert found == {"cafe": ["one"], "東": ["one"], "%": ["two"], "'": ["two"], "text": []}


def test_one_damaged_record_is_marked_and_hides_nothing_else(chats):
    chat = chats.create("t")
    saved = chats.add(chat.id, None, *turns("one", "two", "three", "four", "five"))
    tamper("UPDATE messages SET parts = ? WHERE id = ?", b'[{"text":"tw\xff', saved[1].id)
    tamper("UPDATE messages SET details = '{', created_at = 'x' WHERE id = ?", saved[2].id)
    tamper("DELETE FROM messages WHERE id = ?", saved[3].id)
    assert texts(chats, chat) == ["one", '[{"text":"tw\ufffd', "three", "five"]
    assert [each.damaged for each in chats.branch(chat)] == [False, True, False, False]
    assert chats.recent("five") == [chats.get(chat.id)]


def test_zero_is_kept_and_a_garbled_setting_costs_only_itself(database, reports):
    stored = Settings(database)
    options = ReplyOptions({"temperature": 0, "min_p": 0}, seed=0)
    stored.set(settings.REPLY_OPTIONS, options)
    stored.set(settings.SYSTEM_PROMPT, "Be brief.")
    database.close()
    tamper("UPDATE settings SET value = '{oops' WHERE key = 'chat.system_prompt'")
    assert (stored.get(settings.SYSTEM_PROMPT), stored.get(settings.REPLY_OPTIONS)) == ("", options)
    assert reports == ["The setting “chat.system_prompt” was damaged, and has been reset."]


def test_a_damaged_page_loses_only_what_was_on_it(database, chats, reports):
    chat = chats.create("t")
    chats.add(chat.id, None, *turns(*(f"message {n:03} " + "x" * 300 for n in range(200))))
    database.close()
    content = bytearray(paths.database().read_bytes())
    page = content.index(b"message 100") // 4096 * 4096
    content[page : page + 4096] = b"\xff" * 4096
    paths.database().write_bytes(content)
    assert 185 <= len(texts(chats, chat)) < 200
    assert "damaged" in reports[0]
    assert next(paths.home().glob("*.damaged-*.db")).read_bytes() == content


def test_a_file_that_is_no_database_is_set_aside(chats, reports):
    paths.home().mkdir()
    paths.database().write_bytes(b"garbled" * 999)
    assert chats.get(chats.create("t").id).title == "t"
    assert "is kept as" in reports[0]


def test_a_migration_keeps_the_data_and_a_backup_and_cannot_be_undone(database, chats, monkeypatch):
    chat = chats.create("t")
    database.close()
    with monkeypatch.context() as patch:
        later = (*MIGRATIONS, ("ALTER TABLE chats ADD COLUMN extra",))
        patch.setattr(database_module, "MIGRATIONS", later)
        assert database.read("SELECT id, extra FROM chats") == [(chat.id, None)]
    assert paths.database().with_suffix(f".v{len(MIGRATIONS)}.db").exists()
    database.close()
    with pytest.raises(HomespunError, match="newer version"):
        chats.recent()


def test_first_launches_at_once_all_save(chats):
    script = (
        "from desktop import paths; from desktop.store.chats import *\n"
        "Chats(Database(paths.database(), print)).create('t')"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert len(chats.recent()) == 4
