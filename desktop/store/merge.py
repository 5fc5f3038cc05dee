"""Adds chats from elsewhere. What is here is never changed, so doing it twice adds nothing."""

import hashlib

import msgspec

from desktop.store.chats import Chats, indexing, insertion, trace_insertion
from desktop.store.database import Statement
from desktop.store.records import WholeChat
from desktop.store.rows import CHAT_COLUMNS, encoded


def derived_id(*sources: object) -> str:
    return hashlib.sha256(ascii(sources).encode()).hexdigest()[:16]


def merge(chats: Chats, whole: WholeChat) -> tuple[bool, int]:
    """Whether the chat is new or back from the bin, and how many messages were added or mended."""
    database, ids = chats.database, encoded([saved.id for saved in whole.messages])
    owners = database.read(
        "SELECT DISTINCT chat_id FROM messages WHERE id IN (SELECT value FROM json_each(?))", ids
    )
    is_odd = any(not saved.id.isalnum() for saved in whole.messages)
    if is_odd or any(owner != whole.chat.id for (owner,) in owners):
        whole = _with_ids_of_its_own(whole)
    chat, is_new = whole.chat, chats.get(whole.chat.id) is None
    here = {saved.id: saved for saved in chats.messages([saved.id for saved in whole.messages])}
    fields = (*msgspec.structs.astuple(chat)[:-1], encoded(chat.options))
    statements: list[Statement] = [
        (
            f"INSERT OR IGNORE INTO chats ({CHAT_COLUMNS}) VALUES ({', '.join('?' * len(fields))})",
            fields,
        ),
        ("UPDATE chats SET deleted_at = NULL WHERE id = ?", (chat.id,)),
        (
            "UPDATE chats SET leaf_id = ?, updated_at = ?2 WHERE id = ?3 AND updated_at < ?2",
            (chat.leaf_id, chat.updated_at, chat.id),
        ),
    ]
    changed = []
    for saved in whole.messages:
        if saved.id not in here:
            statements.append(insertion(chat.id, saved))
        elif here[saved.id].damaged and not saved.damaged:
            mended = (encoded(saved.message.parts), saved.id)
            statements.append(("UPDATE messages SET parts = ? WHERE id = ?", mended))
        else:
            continue
        changed.append(saved.id)
        if saved.id in whole.traces:
            statements.append(trace_insertion(saved.id, whole.traces[saved.id]))
    if is_new or changed:
        database.write(*statements, indexing(*changed))
    return is_new, len(changed)


def _with_ids_of_its_own(whole: WholeChat) -> WholeChat:
    """For a file that was edited by hand, such as a copy of a chat under another id."""

    def own(old: str | None) -> str | None:
        return old and derived_id(whole.chat.id, old)

    replace = msgspec.structs.replace
    return WholeChat(
        replace(whole.chat, leaf_id=own(whole.chat.leaf_id)),
        [
            replace(saved, id=own(saved.id), parent_id=own(saved.parent_id))
            for saved in whole.messages
        ],
        {derived_id(whole.chat.id, old): trace for old, trace in whole.traces.items()},
    )
