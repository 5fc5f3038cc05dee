import subprocess
import sys
from contextlib import closing

import apsw
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from desktop.chat import settings
from desktop.common import paths
from desktop.store import purging, schema
from desktop.store.migrations import INDEX_EVERYTHING, MIGRATIONS
from desktop.store.records import ReplyDetails, ReplyOptions
from desktop.store.search import search
from desktop.store.settings import Settings
from tests.support.rig import chat as turns


def texts(chats, chat):
    return [saved.message.text for saved in chats.branch(chats.get(chat.id))]


def tamper(sql, *values):
    with closing(apsw.Connection(str(paths.database()))) as connection:
        connection.execute(sql, values)


@pytest.mark.slow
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
    purging.empty_bin(chats)
    chats.update_reply(reply.id, Message.of("assistant", "later"), ReplyDetails())
    assert chats.tree(chat.id).parents == {}


@pytest.mark.parametrize(
    ("query", "titles"),
    [
        *[
            (query, ["one"])
            for query in ("cafe", "CAF", "café un", "東", "京都", "strasse", "sore", "🦦")
        ],
        *[
            (query, ["two"])
            for query in ("it's", '"100% it"', "हिन्दी", "ภาษา", "한국", "OR", "مرحبا")
        ],
        *[
            (query, [])
            for query in ("都京", '"un à"', "text", "secret", "cafe 100", '"', "*", "a:b", "\0")
        ],
        ("%", ["50% off"]),
    ],
)
def test_search_takes_text_literally_and_ignores_case_and_accents(chats, query, titles):
    texts = {
        "one": "Un CAFÉ à 東京都, Straße søre 🦦",
        "two": "100% it's हिन्दी OR พูดภาษาไทย 한국어를 مَرْحَبًا",
        "50% off": "plain",
    }
    for title, text in texts.items():
        chats.add(chats.create(title).id, None, Message.of("assistant", text, "secret"))
    assert [found.chat.title for found in search(chats, query)] == titles


def test_a_snippet_marks_the_match_and_follows_the_latest_text(chats):
    chat = chats.create("t")
    _, reply = chats.add(chat.id, None, *turns("q", "stale"))
    chats.update_reply(
        reply.id, Message.of("assistant", "Maß " * 50 + "Genève " + "x " * 99), ReplyDetails()
    )
    (found,) = search(chats, "geneve")
    assert (found.message_id, found.snippet[slice(*found.match)]) == (reply.id, "Genève")
    assert (found.snippet[0], found.snippet[-1], search(chats, "stale")) == ("…", "…", [])
    chats.delete(chat.id)
    assert search(chats, "geneve") == []


def test_search_looks_past_any_number_of_newer_matches_and_at_every_word(chats):
    old, long = chats.create("old"), chats.create("long")
    words = [f"word{number}" for number in range(30)]
    (wanted,) = chats.add(old.id, None, Message.of("user", " ".join(["common", *words])))
    chats.database.write(
        (
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10050) "
            "INSERT INTO messages SELECT i, ?, NULL, 'user', 'common', NULL, 1 FROM n",
            (long.id,),
        ),
        (INDEX_EVERYTHING, ()),
    )
    assert {each.message_id for each in search(chats, "common")} == {"10050", wanted.id}
    assert [each.chat.id for each in search(chats, " ".join(words))] == [old.id]
    assert search(chats, " ".join([*words, "absent"])) == []
    assert search(chats, " ".join(map(str, range(200)))) == []
    with pytest.raises(HomespunError, match="at most 200"):
        search(chats, " ".join(map(str, range(201))))


def test_the_first_schema_opens_whole_and_searchable(chats):
    paths.home().mkdir()
    for statement in (
        *MIGRATIONS[0],
        "INSERT INTO chats VALUES ('c', 'Old', 'sys', 'draft', 'm', 1, 2, NULL)",
        "INSERT INTO messages VALUES ('m', 'c', NULL, 'user', "
        """'[{"type":"text","text":"Café"}]', NULL, 1)""",
        "PRAGMA user_version = 1",
    ):
        tamper(statement)
    (found,) = search(chats, "cafe")
    assert (found.chat.draft, found.chat.pinned, texts(chats, found.chat)) == (
        "draft",
        False,
        ["Café"],
    )


def test_a_newer_database_is_refused_untouched(chats):
    paths.home().mkdir()
    tamper("CREATE TABLE future (x)")
    tamper("PRAGMA user_version = 99")
    before = paths.database().read_bytes()
    with pytest.raises(HomespunError, match="newer version"):
        chats.create("t")
    assert (paths.database().read_bytes(), list(paths.home().glob("homespun*"))) == (
        before,
        [paths.database()],
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_chats_open_on_a_disk_with_no_room_at_all(database, chats):
    chats.create("kept")
    database.close()
    script = (
        "import resource; from desktop.common import paths; from desktop.store.chats import *\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n"
        "print(Chats(Database(paths.database(), print)).recent()[0].title)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "kept\n"


def test_one_damaged_record_is_marked_and_hides_nothing_else(chats):
    chat = chats.create("t")
    saved = chats.add(chat.id, None, *turns("one", "two", "three", "four", "five"))
    tamper("UPDATE messages SET parts = ? WHERE id = ?", b'[{"text":"tw\xff', saved[1].id)
    tamper("UPDATE messages SET details = '{', created_at = 'x' WHERE id = ?", saved[2].id)
    tamper("DELETE FROM messages WHERE id = ?", saved[3].id)
    assert texts(chats, chat) == ["one", '[{"text":"tw\ufffd', "three", "five"]
    assert [each.damaged for each in chats.branch(chat)] == [False, True, False, False]
    assert [found.chat.id for found in search(chats, "five")] == [chat.id]


def test_zero_is_kept_and_a_garbled_setting_costs_only_itself(database, reports):
    stored = Settings(database)
    options = ReplyOptions({"temperature": 0, "min_p": 0}, seed=0)
    stored.set(settings.REPLY_OPTIONS, options)
    stored.set(settings.SYSTEM_PROMPT, "Be brief.")
    database.close()
    tamper("UPDATE settings SET value = '{oops' WHERE key = 'chat.system_prompt'")
    assert (stored.get(settings.SYSTEM_PROMPT), stored.get(settings.REPLY_OPTIONS)) == ("", options)
    assert reports == ["The setting “chat.system_prompt” was damaged, and has been reset."]


def test_a_migration_keeps_the_data_and_a_backup_and_cannot_be_undone(database, chats, monkeypatch):
    chat = chats.create("t")
    database.close()
    with monkeypatch.context() as patch:
        later = (*MIGRATIONS, ("ALTER TABLE chats ADD COLUMN extra",))
        patch.setattr(schema, "MIGRATIONS", later)
        assert database.read("SELECT id, extra FROM chats") == [(chat.id, None)]
    assert paths.database().with_suffix(f".v{len(MIGRATIONS)}.db").exists()
    database.close()
    with pytest.raises(HomespunError, match="newer version"):
        chats.recent()


@pytest.mark.slow
def test_first_launches_at_once_all_save(chats):
    script = (
        "from desktop.common import paths; from desktop.store.chats import *\n"
        "Chats(Database(paths.database(), print)).create('t')"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert len(chats.recent()) == 4
