import random
import subprocess
import sys
from contextlib import closing

import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.common import paths
from desktop.store import backups, encryption
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.keys import Key, KeyFile
from desktop.store.search import search
from tests.support.history import add_chat, add_presets, contents_of
from tests.support.rig import chat as turns

PAGE = 4096


def overwrite(database, at, data):
    database.close()
    with database.path.open("r+b") as file:
        file.seek(at)
        file.write(data)


def long_chat(chats):
    chat = chats.create("long")
    chats.add(chat.id, None, *turns(*(f"message {n:03} " + "x" * 300 for n in range(200))))
    return chat


def root_of(database, table):
    return database.read("SELECT rootpage FROM sqlite_master WHERE name = ?", table)[0][0]


@pytest.mark.parametrize("harm", ["header", "first page", "noise", "messages' root"])
def test_everything_comes_back_when_only_the_way_in_is_lost(both_ways, chats, reports, harm):
    add_chat(chats, "otter"), add_presets(chats, "otter"), long_chat(chats)
    before, database = contents_of(chats), chats.database
    at, data = {
        "header": (0, bytes(100)),
        "first page": (0, bytes(PAGE)),
        "noise": (0, random.Random(0).randbytes(PAGE)),
        "messages' root": ((root_of(database, "messages") - 1) * PAGE, bytes(PAGE)),
    }[harm]
    overwrite(database, at, data)
    damaged = database.path.read_bytes()
    assert contents_of(chats) == before
    assert [found.chat.title for found in search(chats, "message 199")] == ["long"]
    (aside,) = paths.home().glob("*.damaged-*")
    assert aside.read_bytes() == damaged
    assert [
        f"Messages recovered: 202. The damaged file is kept beside it, as {aside.name}" in r
        for r in reports
    ] == [True]


def test_a_history_that_was_once_locked_is_salvaged_too(chats, home):
    add_chat(chats, "otter")
    before, key, quiet = contents_of(chats), Key(), (lambda _: None, CancelToken())
    chats.database.close()
    encryption.encrypt(home, key, KeyFile(key.id, b"", bytes(16)), *quiet)
    encryption.decrypt(home, key, *quiet)
    overwrite(chats.database, 0, bytes(100))
    assert contents_of(chats) == before


def test_what_was_still_in_the_log_survives_a_lost_header(chats, tmp_path, reports):
    add_chat(chats, "otter")
    chats.database.scrub()
    chats.rename(chats.recent()[0].id, "Only in the log")
    subprocess.check_call([sys.executable, "-c", _COPY, paths.home(), tmp_path / "crashed"])
    with closing(Database(tmp_path / "crashed/homespun.db", reports.append)) as crashed:
        overwrite(crashed, 0, bytes(100))
        assert contents_of(Chats(crashed)) == contents_of(chats)


_COPY = "import shutil, sys; shutil.copytree(*sys.argv[1:])"


def test_every_table_is_known_by_the_shape_of_its_rows(chats):
    """One that is added needs a case in `salvage._table_of`, and a row in the test history."""
    known = ["chats", "messages", "settings", "traces", "projects", "summaries"]
    assert chats.database.tables() == known


def test_a_damaged_page_loses_only_what_was_on_it(chats, reports):
    chat = long_chat(chats)
    chats.database.close()
    at = paths.database().read_bytes().index(b'"message 100') // PAGE * PAGE
    overwrite(chats.database, at, b"\xff" * PAGE)
    assert 185 <= len(chats.branch(chat)) < 200
    assert "damaged" in reports[0]


def test_a_byte_that_is_no_longer_text_costs_one_letter(chats):
    chat = long_chat(chats)
    chats.database.close()
    overwrite(chats.database, paths.database().read_bytes().index(b'"message 100') + 1, b"\xff")
    assert [each.message.text[:11] for each in chats.branch(chat)][99:102] == [
        "message 099",
        "\ufffdessage 100",
        "message 101",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_damage_never_stops_the_history_from_opening(both_ways, chats, seed):
    chat, chance = long_chat(chats), random.Random(seed)
    chats.database.close()
    size = paths.database().stat().st_size
    for _ in range(3):
        overwrite(chats.database, chance.randrange(size - 500), chance.randbytes(500))
    chats.database.verify()
    assert len(chats.branch(chat)) >= 160
    assert chats.get(chats.create("new").id).title == "new"


@pytest.mark.parametrize("left", [b"", b"garbled" * 999], ids=["emptied", "garbled"])
def test_with_nothing_left_the_newest_backup_is_offered(chats, reports, left):
    add_chat(chats, "otter")
    backup = backups.back_up(chats)
    chats.database.close()
    paths.database().write_bytes(left)
    assert chats.recent() == []
    assert (f"restore {backup}" in reports[0], chats.database.offered_backup) == (True, backup)


def test_another_process_goes_on_with_the_repaired_file(chats, reports):
    chat = long_chat(chats)
    root = root_of(chats.database, "messages")
    overwrite(chats.database, (root - 1) * PAGE, bytes(PAGE))
    with closing(Database(paths.database(), reports.append)) as database:
        (other := Chats(database)).recent()
        assert len(chats.branch(chat)) == 200
        other.rename(chat.id, "Written afterwards")
    chats.database.close()
    assert (chats.get(chat.id).title, len(reports)) == ("Written afterwards", 1)


@pytest.mark.parametrize("other", [None, Key()], ids=["plain", "another key"])
def test_a_database_that_is_not_this_keys_is_left_as_it_is(tmp_path, other):
    with closing(Database(path := tmp_path / "homespun.db", pytest.fail, other)) as database:
        Chats(database).create("t")
    before = path.read_bytes()
    with (
        closing(Database(path, pytest.fail, Key())) as database,
        pytest.raises(HomespunError, match="does not go with"),
    ):
        Chats(database).recent()
    assert (path.read_bytes(), list(tmp_path.glob("*damaged*"))) == (before, [])
