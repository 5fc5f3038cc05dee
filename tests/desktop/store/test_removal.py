import random
import time

import pytest
from msgspec.structs import replace

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from desktop.documents.settings import DRAFTS
from desktop.store import backups, cache_folders, copying, purging, removal, upkeep
from desktop.store.chats import Chats, title_from
from desktop.store.memory import MemoryDatabase
from desktop.store.records import ReplyOptions, Summary
from desktop.store.restore import restore
from desktop.store.settings import Settings
from tests.support.history import add_chat, places_with


def grow(chats, *lines, title="A chat"):
    """Each line is a path of names. Those that begin with q are questions."""
    chat, ids = chats.create(title), {}
    for line in lines:
        parent = None
        for name in line.split():
            if name not in ids:
                message = Message.of("user" if name[0] == "q" else "assistant", name)
                ids[name] = chats.add(chat.id, parent, message)[0].id
            parent = ids[name]
    return chat.id, ids


def shown(chats, chat_id):
    return " ".join(saved.message.text for saved in chats.branch(chats.get(chat_id)))


def paths(chats, chat_id):
    tree = chats.tree(chat_id)
    leaves = [each for each in tree.parents if not tree.children([each])]
    return sorted(
        " ".join(saved.message.text for saved in chats.messages(tree.path_to(leaf)))
        for leaf in leaves
    )


def dump(chats):
    tables = ["chats", "summaries", "traces", "file_references", "purged_chats"]
    rows = {name: sorted(chats.database.read(f"SELECT * FROM {name}"), key=str) for name in tables}
    numbered = ("messages", "search")
    return rows | {name: chats.database.read(f"SELECT rowid, * FROM {name}") for name in numbered}


@pytest.mark.parametrize(
    ("lines", "doomed", "left", "now_shown"),
    [
        (["q1 a1 q2 a2 q3 a3"], "q2", ["q1 a1 q3 a3"], "q1 a1 q3 a3"),
        (["q1 a1 q2 a2"], "q1", ["q2 a2"], "q2 a2"),
        (["q1 a1 q2 a2"], "a1", ["q1 q2 a2"], "q1 q2 a2"),
        (["q1 a1 q2 a2"], "a2", ["q1 a1 q2"], "q1 a1 q2"),
        (["q1 a1", "q1 a2"], "q1", [], ""),
        (["q1 a1", "q1 a2", "q1 a3"], "a3", ["q1 a1", "q1 a2"], "q1 a2"),
        (["q1 a1", "q1 a2 q2 a3"], "a2", ["q1 a1 q2 a3"], "q1 a1 q2 a3"),
        (["q1 a1 q2 a3", "q1 a2"], "a1", ["q1 a2 q2 a3"], "q1 a2 q2 a3"),
        (["q1 a1 q3 a3", "q2 a2"], "q2", ["q1 a1 q3 a3"], "q1 a1 q3 a3"),
        (["q1 a1 q2 a3", "q1 a2 q3 a4"], "q1", ["q2 a3", "q3 a4"], "q3 a4"),
    ],
)
def test_what_was_said_later_stays_and_undo_restores_every_row(
    chats, lines, doomed, left, now_shown
):
    chat_id, ids = grow(chats, *lines)
    chats.set_edits(chat_id, {ids[doomed]: "half an edit"})
    for name, each in ids.items():
        chats.summaries.save(Summary(each, f"up to {name}"))
    before = dump(chats)
    removed = removal.remove(chats, chat_id, ids[doomed])
    assert (paths(chats, chat_id), shown(chats, chat_id)) == (left, now_shown)
    assert chats.get(chat_id).edits == {}
    assert not chats.summaries.on(removed.tree.below(ids[doomed]))
    removal.put_back(chats, removed)
    assert dump(chats) == before


@pytest.mark.parametrize("seed", range(10))
def test_undoing_in_any_order_amid_new_messages_loses_none(seed):
    chance, chats = random.Random(seed), Chats(MemoryDatabase())
    chat_id, _ = grow(chats, "q1 a1 q2 a2 q3 a3", "q1 a4 q4 a5", "q5 a6")
    everything, undoable = set(chats.tree(chat_id).parents), []
    for _ in range(20):
        here, step = list(chats.tree(chat_id).parents), chance.randrange(5)
        if step < 2 and here:
            undoable.append(removal.remove(chats, chat_id, chance.choice(here)))
        elif step == 2 and undoable:
            removal.put_back(chats, undoable.pop(chance.randrange(len(undoable))))
        elif step == 3:
            grow(chats, "q1 a1")  # which takes the rowids that are free
        else:
            message = Message.of(chance.choice(["user", "assistant"]), "new")
            everything.add(chats.add(chat_id, chance.choice([None, *here]), message)[0].id)
        sql = "SELECT id, parent_id FROM messages WHERE chat_id = ?"
        assert dict(chats.database.read(sql, chat_id)) == chats.tree(chat_id).parents
    for removed in undoable:
        removal.put_back(chats, removed)
    assert set(chats.tree(chat_id).parents) == everything
    indexed = chats.database.read("SELECT rowid FROM search ORDER BY rowid")
    assert indexed == chats.database.read("SELECT rowid FROM messages ORDER BY rowid")


def own_files(chats):
    return [digest for (digest,) in chats.database.read("SELECT digest FROM own_files")]


def with_a_secret(chats):
    """A question with a file, a title and a summary that repeat it, and a turn after it."""
    chat = add_chat(chats, "zebrafinch")
    question = chats.branch(chats.get(chat.id))[0]
    chats.rename(chat.id, title_from(question.message.text))
    chats.set_system_prompt(chat.id, "")
    chats.set_draft(chat.id, "")
    Settings(chats.database).set(DRAFTS, {})
    upkeep.remove_replaced(chats, set(own_files(chats)))
    last = chats.add(chat.id, chats.get(chat.id).leaf_id, Message.of("user", "otter"))[0]
    chats.summaries.save(Summary(last.id, "They spoke of a zebrafinch."))
    return chat.id, question.id


def test_once_undo_has_passed_its_words_are_in_no_file(chats, home):
    chat_id, question = with_a_secret(chats)
    chats.database.copy_to(home / "homespun.v4.db")
    backup = backups.back_up(chats)
    removed = removal.remove(chats, chat_id, question)
    cache = cache_folders.cache_for(chat_id, 1, None)
    (home / cache.folder / "model.cache").write_text("zebrafinch")
    removal.erase(chats, removed)
    assert {place.split("/")[0] for place in places_with("zebrafinch", home)} == {"backups"}
    assert [each.path for each in purging.purge_backups(chats)] == [backup]
    assert places_with("zebrafinch", home) == []
    assert restore(chats, backup, CancelToken()).messages == 0
    assert (chats.get(chat_id).title, shown(chats, chat_id)) == ("otter", "otter")


def test_chores_spare_what_can_be_undone_and_erase_it_after_a_kill(chats, home, monkeypatch):
    monkeypatch.setattr("desktop.store.blobs._GRACE_S", -1)
    monkeypatch.setattr(backups, "back_up_if_due", lambda _: None)
    chat_id, question = with_a_secret(chats)
    removed = removal.remove(chats, chat_id, question)
    upkeep.do_chores(chats)
    removal.put_back(chats, removed)
    files = chats.messages([question])[0].message.attachments
    assert files and chats.blobs.missing(files) == []
    removal.remove(chats, chat_id, question)
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    upkeep.do_chores(chats)
    assert places_with("zebrafinch", home) == []


def test_a_chat_in_memory_is_erased_without_touching_the_disk(tmp_path, monkeypatch):
    monkeypatch.chdir(folder := tmp_path)
    before, chats = list(folder.rglob("*")), Chats(MemoryDatabase())
    chat_id, ids = grow(chats, "q1 a1")
    removal.erase(chats, removal.remove(chats, chat_id, ids["q1"]))
    assert list(folder.rglob("*")) == before
    with pytest.raises(HomespunError, match="deleted already"):
        removal.remove(chats, chat_id, ids["q1"])


def test_a_summary_that_was_edited_is_not_written_over(chats):
    _, ids = grow(chats, "q1 a1 q2 a2")
    assert chats.summaries.save(Summary(ids["a2"], "late"))
    assert chats.summaries.save(Summary(ids["a1"], "first", "m"))
    assert chats.summaries.save(Summary(ids["a1"], "again", "m"))
    chats.summaries.edit(ids["a1"], "mine")
    assert not chats.summaries.save(Summary(ids["a1"], "the model's"))
    assert not chats.summaries.save(Summary("gone", "of a deleted message"))
    assert chats.summaries.on(list(ids.values())) == [
        Summary(ids["a1"], "mine", "m", edited=True),
        Summary(ids["a2"], "late"),
    ]
    chats.summaries.remove(ids["a1"])
    assert chats.summaries.on([ids["a1"]]) == []


def test_a_duplicate_has_every_branch_and_a_fork_only_the_way_there(chats):
    chat_id, ids = grow(chats, "q1 a1 q2 a2", "q1 a3")
    chats.move(chat_id, "Birds")
    chats.set_model(chat_id, "org/model")
    chats.set_options(chat_id, ReplyOptions(seed=3))
    chats.set_system_prompt(chat_id, "Be brief.")
    chats.set_edits(chat_id, {ids["q2"]: "q2, edited"})
    chats.summaries.save(Summary(ids["a1"], "so far"))
    original = chats.whole(chats.get(chat_id))
    copy, fork = copying.duplicate(chats, chat_id), copying.fork(chats, chat_id, ids["q2"])
    assert (paths(chats, copy.id), shown(chats, copy.id)) == (paths(chats, chat_id), "q1 a3")
    assert paths(chats, fork.id) == ["q1 a1 q2"]
    assert [each.message.text for each in chats.messages(list(copy.edits))] == ["q2"]
    for made in (copy, fork):
        assert made == chats.get(made.id)
        assert (made.folder, made.model, made.options.seed) == ("Birds", "org/model", 3)
        assert made.system_prompt == "Be brief."
        assert [each.text for each in chats.whole(made).summaries] == ["so far"]
    assert chats.whole(chats.get(chat_id)) == original
    titles = [copy.title, fork.title, copying.duplicate(chats, chat_id).title]
    assert titles == ["A chat (copy)", "A chat (fork)", "A chat (copy 2)"]


def test_a_duplicate_keeps_its_files_and_odds_when_the_original_is_purged(chats):
    chat = add_chat(chats, "heron")
    before, copy = chats.whole(chats.get(chat.id)), copying.duplicate(chats, chat.id)
    chats.delete(chat.id)
    purging.empty_bin(chats)
    after = chats.whole(copy)
    assert [replace(each, id="", parent_id="") for each in after.messages] == [
        replace(each, id="", parent_id="") for each in before.messages
    ]
    assert list(after.traces.values()) == list(before.traces.values())
    files = after.messages[0].message.attachments
    assert files and chats.blobs.missing(files) == []
