"""Deleting a message from a chat, and undoing that. The caller holds the chat's lock.

A question goes with its replies. What was said later always stays: it follows on from the
message before, or from another version of a deleted reply.
"""

from dataclasses import dataclass
from typing import Any

from backends.protocol.failure import HomespunError
from desktop.store import cache_folders, purging
from desktop.store.chats import Chats, indexing, title_from
from desktop.store.database import Statement
from desktop.store.purge_list import noting, unnoting
from desktop.store.records import Chat, Summary
from desktop.store.rows import AMONG, MESSAGE_COLUMNS, encoded
from desktop.store.summaries import summary_insertion
from desktop.store.tree import Tree

_HANG = "UPDATE messages SET parent_id = ? WHERE id = ?"
_SHOW = "UPDATE chats SET leaf_id = ?, title = ?, edits = ? WHERE id = ?"
_INSERT = f"INSERT INTO messages (rowid, {MESSAGE_COLUMNS}, chat_id) VALUES (?{', ?' * 7})"


@dataclass(frozen=True)
class Removed:
    chat: Chat  # as it was
    ids: tuple[str, ...]  # the message, and a question's replies
    summaries: list[Summary]  # which told of it
    tree: Tree
    places: dict[str, int]  # the rowids of those that went or moved
    followers: dict[str, str | None]  # the parent that each was given
    rows: list[Any]
    traces: list[Any]
    new_title: str


def remove(chats: Chats, chat_id: str, message_id: str) -> Removed:
    """Follow it with `put_back` or `erase`. After a crash, the chores erase it."""
    database, chat, tree = chats.database, chats.require(chat_id), chats.tree(chat_id)
    if message_id not in tree.parents:
        raise HomespunError("not_found", "That message has been deleted already.", "")
    roles = dict(database.read("SELECT id, role FROM messages WHERE chat_id = ?", chat_id))
    ids, parent = [message_id], tree.parents[message_id]
    if roles[message_id] == "user":
        ids += [each for each in tree.children(ids) if roles[each] == "assistant"]
    versions = [each for each in tree.siblings(message_id) if roles[each] == roles[message_id]]
    at = versions.index(message_id)
    neighbour = versions[at - 1 if at else 1] if len(versions) > 1 else None
    heir = neighbour if roles[message_id] == "assistant" else None
    followers = {each: heir or parent for each in tree.children(ids) if each not in ids}
    moved = [heir] if heir and followers and not at else []  # it must come before its children
    sql = f"SELECT id, rowid FROM messages WHERE id {AMONG}"
    places, given = dict(database.read(sql, encoded(ids + moved))), encoded(ids)
    shown = [each for each in tree.branch(chat.leaf_id) if each not in ids]
    leaf = chat.leaf_id
    if tree.branch(leaf)[-1] in ids or leaf in ids:
        leaf = shown[-1] if shown and shown[-1] != parent else neighbour or parent
    removed = Removed(
        *(chat, tuple(ids), chats.summaries.on(tree.below(message_id)), tree, places, followers),
        rows=database.read(f"SELECT {MESSAGE_COLUMNS} FROM messages WHERE id {AMONG}", given),
        traces=database.read(f"SELECT id, trace FROM traces WHERE id {AMONG}", given),
        new_title=_title_without(chats, chat, message_id, [*shown[:1], *versions[:2]]),
    )
    edits = {each: text for each, text in chat.edits.items() if each not in ids}
    database.write(
        *(noting("messages", each) for each in ids),
        *(("DELETE FROM summaries WHERE id = ?", (each.id,)) for each in removed.summaries),
        (f"DELETE FROM messages WHERE id {AMONG}", (given,)),
        *_renumbering(dict.fromkeys(moved, places[message_id])),
        *((_HANG, (up, each)) for each, up in followers.items()),
        (_SHOW, (leaf, removed.new_title, encoded(edits or None), chat_id)),
        durable=True,
    )
    cache_folders.forget(chat_id)
    return removed


def put_back(chats: Chats, removed: Removed) -> None:
    """And show its branch. Whatever has been added since stays."""
    before, database = removed.chat, chats.database
    if not (chat := chats.get(before.id) or chats.get_binned(before.id)):
        raise HomespunError("not_found", "Its chat has been deleted for good.", "")
    now = chats.tree(chat.id).parents
    if any(each in now for each in removed.ids):  # by a restore, or an earlier undo
        return
    path = removed.tree.path_to(removed.ids[0])[:-1]
    hung = {each: removed.tree.parents[each] for each in removed.ids}
    hung[removed.ids[0]] = next((each for each in reversed(path) if each in now), None)
    hung |= {each: removed.tree.parents[each] for each in removed.followers if each in now}
    here = dict(database.read("SELECT id, rowid FROM messages WHERE chat_id = ?", chat.id))
    places = _places(chats, now | hung, here, removed.places)
    tree = Tree((each, (now | hung)[each]) for each in sorted(places, key=places.__getitem__))
    edits = {each: text for each, text in before.edits.items() if each in removed.ids} | chat.edits
    title = before.title if chat.title == removed.new_title else chat.title
    stale = encoded(tree.below(removed.ids[0]))  # written while it was away
    database.write(
        *_renumbering({each: places[each] for each in here if places[each] != here[each]}),
        *((_INSERT, (places[row[0]], *row, chat.id)) for row in removed.rows),
        *(("INSERT INTO traces VALUES (?, ?)", row) for row in removed.traces),
        *((_HANG, (up, each)) for each, up in hung.items()),
        indexing(*removed.ids),
        (f"DELETE FROM summaries WHERE NOT edited AND id {AMONG}", (stale,)),
        *map(summary_insertion, removed.summaries),
        (_SHOW, (before.leaf_id, title, encoded(edits or None), chat.id)),
        unnoting(removed.ids),
        durable=True,
    )


def erase(chats: Chats, removed: Removed) -> None:
    """Once it can no longer be undone. It rewrites the database, so call it from a worker."""
    cache_folders.forget(removed.chat.id)  # an engine may have saved it since
    purging.erase(chats, removed.ids)


def _title_without(chats: Chats, chat: Chat, message_id: str, others: list[str]) -> str:
    """A title that is only the deleted words goes with them."""
    gone, *rest = chats.messages([message_id, *(each for each in others if each != message_id)])
    if chat.title != title_from(gone.message.text) or gone.message.role != "user":
        return chat.title
    return title_from(rest[0].message.text if rest else "")


def _places(
    chats: Chats, parents: dict[str, str | None], here: dict[str, int], old: dict[str, int]
) -> dict[str, int]:
    """Rowids, with each parent before its children: the old ones, unless they have been taken."""
    places = {each: (here | old)[each] for each in parents}
    sql = f"SELECT id FROM messages WHERE rowid {AMONG}"
    holders = {each for (each,) in chats.database.read(sql, encoded(list(old.values())))}
    if holders <= old.keys() and all(places[up] < places[id_] for id_, up in parents.items() if up):
        return places
    order: dict[str, None] = {}
    for message in sorted(places, key=lambda each: (places[each], each not in old)):
        line: list[str] = []
        at: str | None = message
        while at and at not in order and at not in line:
            line.append(at)
            at = parents[at]
        order |= dict.fromkeys(reversed(line))
    last = chats.database.read("SELECT ifnull(max(rowid), 0) FROM messages")[0][0]
    return {each: last + number for number, each in enumerate(order, 1)}


def _renumbering(places: dict[str, int]) -> list[Statement]:
    ids = encoded(list(places))
    return [
        (f"DELETE FROM search WHERE rowid IN (SELECT rowid FROM messages WHERE id {AMONG})", [ids]),
        *(("UPDATE messages SET rowid = ? WHERE id = ?", (n, each)) for each, n in places.items()),
        indexing(*places),
    ]
