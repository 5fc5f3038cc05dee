"""New chats made from one that is here. They share its stored files, and nothing else."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from backends.protocol.failure import HomespunError
from desktop.store.chats import Chats, chat_insertion, indexing, new_id
from desktop.store.records import Chat
from desktop.store.rows import encoded

# Rows are copied as they are, so a damaged message keeps what is left of it.
_COPY_MESSAGE = """INSERT INTO messages (id, chat_id, parent_id, role, parts, details, created_at)
    SELECT ?, ?, ?, role, parts, details, created_at FROM messages WHERE id = ?"""
_PAIRS = "json_each(?) AS pair JOIN {} AS old ON old.id = pair.key"
_COPY_TRACES = f"INSERT INTO traces SELECT pair.value, trace FROM {_PAIRS.format('traces')}"
_COPY_SUMMARIES = f"""INSERT INTO summaries
    SELECT pair.value, text, model, edited FROM {_PAIRS.format("summaries")}"""


def duplicate(chats: Chats, chat_id: str) -> Chat:
    """With every branch, and what is being typed."""
    chat, parents = _stored(chats, chat_id), chats.tree(chat_id).parents
    return _copy(chats, chat, "copy", list(parents.items()))


def fork(chats: Chats, chat_id: str, message_id: str) -> Chat:
    """With that message and those that lead to it."""
    chat, tree = _stored(chats, chat_id), chats.tree(chat_id)
    if not (path := tree.path_to(message_id)):
        raise HomespunError("not_found", "That message has been deleted.", "Choose another.")
    chat = replace(chat, draft="", edits={}, leaf_id=message_id)
    return _copy(chats, chat, "fork", [(each, tree.parents[each]) for each in path])


def _stored(chats: Chats, chat_id: str) -> Chat:
    return chats.get(chat_id) or chats.get_binned(chat_id) or chats.require(chat_id)


def _copy(chats: Chats, chat: Chat, kind: str, links: Sequence[tuple[str, str | None]]) -> Chat:
    ids, now = {old: new_id() for old, _ in links}, time.time()
    copy = replace(
        chat,
        id=new_id(),
        title=_free_title(chats, chat.title, kind),
        leaf_id=ids.get(chat.leaf_id or ""),
        created_at=now,
        updated_at=now,
        pinned=False,
        edits={ids[old]: text for old, text in chat.edits.items() if old in ids},
    )
    chats.database.write(
        chat_insertion(copy),
        *((_COPY_MESSAGE, (ids[old], copy.id, ids.get(up or ""), old)) for old, up in links),
        (_COPY_TRACES, (encoded(ids),)),
        (_COPY_SUMMARIES, (encoded(ids),)),
        indexing(*ids.values()),
        durable=True,
    )
    return copy


def _free_title(chats: Chats, title: str, kind: str) -> str:
    """The terminal finds a chat by its title."""
    free, number = f"{title} ({kind})", 1
    while chats.find(free):
        free = f"{title} ({kind} {(number := number + 1)})"
    return free
