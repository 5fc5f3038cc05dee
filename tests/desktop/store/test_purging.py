import random
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import AttachmentPart, Message
from desktop.documents.search.scope import entries_of
from desktop.store import backups, cache_folders, layout, purging
from desktop.store.attachments import Section
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.passages import PassageIndex
from desktop.store.records import ReplyDetails
from desktop.store.restore import restore
from desktop.store.search import search
from tests.support.cli import homespun, homespun_json
from tests.support.history import add_chat, contents_of, places_with


def test_a_chat_leaves_every_file_at_once_while_the_app_is_open(chats, home):
    doomed, _ = add_chat(chats, "zebrafinch"), add_chat(chats, "otter")
    chats.database.copy_to(home / "homespun.v3.db")
    chats.database.copy_to(home / "homespun.damaged-1.db")
    (home / "tmpabcd1234").mkdir()
    chats.database.copy_to(home / "tmpabcd1234/2026-01-01-000000.db")
    cache = cache_folders.cache_for(doomed.id, 1, None)
    (home / cache.folder / "model.cache").write_text("zebrafinch")
    assert len(places_with("zebrafinch", home)) > 10
    chats.delete(doomed.id)
    kept = contents_of(chats)
    with closing(Database(chats.database.path, pytest.fail)) as window:
        Chats(window).recent()
        assert purging.empty_bin(chats) == (1, [])
        assert places_with("zebrafinch", home) == []
    assert contents_of(chats) == kept
    assert "homespun.v3.db" in places_with("otter", home)


@pytest.mark.parametrize("seed", range(2))
def test_no_scrap_of_it_stays_where_sqlite_once_moved_a_row_from(chats, home, seed):
    chance, words = random.Random(seed), ("zebrafinch", "otter", "heron")
    made = {word: chats.create(word) for word in words}
    saved = [
        (word, chats.add(made[word].id, None, Message.of("assistant", word))[0])
        for word in chance.choices(words, k=150)
    ]
    for word, reply in chance.choices(saved, k=200):  # as replies grow, rows move between pages
        text = " ".join(f"{word}{n}" for n in range(chance.randrange(60)))
        chats.update_reply(reply.id, Message.of("assistant", text), ReplyDetails())
    with closing(PassageIndex(home / "index")) as index:
        for number, word in enumerate(chance.choices(words, k=40)):
            digest = chats.blobs.put(f"{word} {number}".encode())
            chats.add(
                made[word].id,
                None,
                Message.of("user", "", after=(AttachmentPart("", "document", digest),)),
            )
            sections = [Section(f"{word} " * chance.randrange(300))] * 9
            index.add([(f"{number}", digest, list(entries_of("", sections, CancelToken())))])
    backups.back_up(chats)
    for word in words[:2]:
        chats.delete(made[word].id)
        purging.empty_bin(chats)
        purging.purge_backups(chats)
        assert places_with(word, home) == []
    newest = max(
        (each for word, each in saved if word == "heron"), key=lambda each: each.created_at
    )
    assert [found.message_id for found in search(chats, "heron")] == [newest.id]


def test_a_file_that_another_chat_has_stays(chats):
    doomed, other = add_chat(chats, "otter"), chats.create("other")
    chats.add(
        other.id, None, Message.of("user", "", after=chats.branch(doomed)[0].message.attachments)
    )
    chats.delete(doomed.id)
    kept = contents_of(chats)
    purging.empty_bin(chats)
    assert (contents_of(chats), len(chats.blobs.files())) == (kept, 3)


@pytest.mark.parametrize("removed", range(6))
def test_it_goes_on_after_a_stop_between_any_two_files(chats, home, monkeypatch, removed):
    def unlink_some(path, **how):
        if path.parent.parent == chats.blobs.root and len(chats.blobs.files()) == 6 - removed:
            raise KeyboardInterrupt
        unlink(path, **how)

    chats.delete(add_chat(chats, "zebrafinch").id)
    unlink = Path.unlink
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "unlink", unlink_some)
        purging.empty_bin(chats)
    purging.empty_bin(chats)
    assert places_with("zebrafinch", home) == []


def test_a_damaged_file_from_before_the_chat_is_kept(chats, home):
    chats.database.copy_to(older := home / "homespun.damaged-1.db")
    chats.delete(add_chat(chats, "zebrafinch").id)
    purging.empty_bin(chats)
    assert older.exists()


def test_backups_that_hold_it_are_named_and_can_be_rid_of_it_later(both_ways, chats, home):
    add_chat(chats, "otter")
    backups.back_up(chats)
    doomed = add_chat(chats, "zebrafinch")
    backups.back_up(chats), backups.back_up(chats)
    holding = layout.backups_in(home)[:2]
    with holding[0].database.open("r+b") as file:
        file.write(bytes(100))
    chats.delete(doomed.id)
    kept = contents_of(chats)
    assert (purging.empty_bin(chats), purging.empty_bin(chats)) == ((1, holding), (0, holding))
    assert purging.purge_backups(chats) == holding
    assert (places_with("zebrafinch", home), purging.empty_bin(chats)) == ([], (0, []))
    for *_, backup in holding:
        assert len(list(backup.glob("attachments/*/*"))) == 6
        chats.delete(chats.recent()[0].id)
        purging.empty_bin(chats)
        restore(chats, backup, CancelToken())
        assert contents_of(chats) == kept


def test_the_bin_counts_days_of_use_and_not_the_clock(chats):
    def titles():
        return [chat.title for chat in chats.binned()]

    today = date(2026, 1, 1)
    chats.delete(chats.create("first").id)
    for jump in (0, 0, 365, 365, -365):
        purging.expire(chats, today + timedelta(jump))
    chats.delete(chats.create("second").id)
    for day in range(1, 28):
        purging.expire(chats, today + timedelta(day))
    assert titles() == ["second", "first"]
    assert (purging.expire(chats, today + timedelta(28)).chats, titles()) == (1, ["second"])


@pytest.mark.slow
def test_the_terminal_says_which_backups_hold_it_and_removes_it_there(chats, home):
    chats.delete(add_chat(chats, "zebrafinch").id)
    backup = backups.back_up(chats)
    done = homespun("chats", "empty-bin")
    assert (str(backup) in done.stderr, "--from-backups" in done.stderr) == (True, True)
    assert all(place.startswith("backups/") for place in places_with("zebrafinch", home))
    assert homespun_json("chats", "empty-bin", "--from-backups") == {"deleted": 0, "backups": []}
    assert places_with("zebrafinch", home) == []
