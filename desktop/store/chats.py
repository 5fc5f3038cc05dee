"""Saving and finding chats."""

import time
import uuid
from collections.abc import Mapping, Sequence

import msgspec

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from backends.protocol.results import Trace
from desktop.store import cache_folders, layout
from desktop.store.blobs import Blobs
from desktop.store.database import Database, Statement
from desktop.store.migrations import INDEX_EVERYTHING
from desktop.store.projects import Projects
from desktop.store.records import Chat, ReplyDetails, ReplyOptions, SavedMessage, WholeChat
from desktop.store.rows import (
    AMONG,
    CHAT_COLUMNS,
    MESSAGE_COLUMNS,
    chat_from,
    decoded,
    encoded,
    message_from,
)
from desktop.store.summaries import Summaries
from desktop.store.tree import Tree

_TITLE_LENGTH = 60


def title_from(text: str) -> str:
    line = " ".join(text[: _TITLE_LENGTH * 10].split())
    if len(line) <= _TITLE_LENGTH:
        return line or "New chat"
    shortened = line[:_TITLE_LENGTH]
    return (shortened.rpartition(" ")[0] if " " in shortened[30:] else shortened) + "…"


class Chats:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.blobs = Blobs(database.home / layout.ATTACHMENTS, database.key, self._claim)
        self.projects, self.summaries = Projects(database), Summaries(database)

    def _claim(self, digest: str) -> None:
        self.database.write(("INSERT OR IGNORE INTO own_files (digest) VALUES (?)", (digest,)))

    def create(
        self,
        title: str,
        system_prompt: str = "",
        options: ReplyOptions | None = None,
        project: str = "",
        model: str = "",
    ) -> Chat:
        now = time.time()
        chat = Chat(
            new_id(), title, system_prompt, "", None, now, now, False, project, options, model
        )
        self.database.write(chat_insertion(chat))
        return chat

    def recent(self, most: int = -1) -> list[Chat]:
        return self.select("deleted_at IS NULL", most=most)

    def binned(self, most: int = -1) -> list[Chat]:
        return self.select("deleted_at IS NOT NULL", most=most)

    def get(self, chat_id: str) -> Chat | None:
        return next(iter(self.select("deleted_at IS NULL AND id = ?", chat_id)), None)

    def get_binned(self, chat_id: str) -> Chat | None:
        return next(iter(self.select("deleted_at IS NOT NULL AND id = ?", chat_id)), None)

    def require(self, id_or_title: str, binned: bool = False) -> Chat:
        if chat := self.find(id_or_title, binned):
            return chat
        message = f"There is no chat with the id or title “{id_or_title}”{' in the bin' * binned}."
        raise HomespunError(
            "not_found", message, f"`homespun chats list{' --bin' * binned}` shows them all."
        )

    def find(self, id_or_title: str, binned: bool = False) -> Chat | None:
        """By id, else the most recent chat with that title."""
        found = self.select(
            "(deleted_at IS NOT NULL) = ?2 AND ?1 IN (id, title)", id_or_title, binned
        )
        return min(found, key=lambda chat: chat.id != id_or_title, default=None)

    def select(self, condition: str, *values: object, most: int = -1) -> list[Chat]:
        order = f"ORDER BY updated_at DESC, rowid DESC LIMIT {int(most)}"
        sql = f"SELECT {CHAT_COLUMNS} FROM chats WHERE {condition} {order}"
        return list(map(chat_from, self.database.read(sql, *values)))

    def rename(self, chat_id: str, title: str) -> None:
        self._set(chat_id, "title", title)

    def pin(self, chat_id: str, pinned: bool) -> None:
        self.pin_all([chat_id], pinned)

    def pin_all(self, ids: Sequence[str], pinned: bool) -> None:
        self._set_all(ids, "pinned = ?", pinned)

    def move(self, chat_id: str, folder: str) -> None:
        self.move_all({chat_id: folder})

    def move_all(self, projects: Mapping[str, str]) -> None:
        """By chat id. A project that does not exist is made, and an empty name means none."""
        sql = "UPDATE chats SET folder = ? WHERE id = ?"
        self.database.write(*((sql, (name.strip(), each)) for each, name in projects.items()))

    def set_system_prompt(self, chat_id: str, text: str) -> None:
        self._set(chat_id, "system_prompt", text)

    def set_options(self, chat_id: str, options: ReplyOptions) -> None:
        self._set(chat_id, "options", encoded(options))

    def set_draft(self, chat_id: str, text: str) -> None:
        self._set(chat_id, "draft", text)

    def set_model(self, chat_id: str, model: str) -> None:
        self._set(chat_id, "model", model)

    def set_edits(self, chat_id: str, edits: dict[str, str]) -> None:
        self._set(chat_id, "edits", encoded(edits or None))

    def show_branch(self, chat_id: str, leaf_id: str) -> None:
        self._set(chat_id, "leaf_id", leaf_id)

    def delete(self, chat_id: str) -> None:
        self.delete_all([chat_id])

    def delete_all(self, ids: Sequence[str]) -> None:
        """Move them to the bin."""
        self._set_all(ids, "deleted_at = ?, days_in_bin = 0", time.time())
        for chat_id in ids:
            cache_folders.forget(chat_id)

    def restore(self, chat_id: str) -> None:
        self.restore_all([chat_id])

    def restore_all(self, ids: Sequence[str]) -> None:
        self._set_all(ids, "deleted_at = ?", None)

    def tree(self, chat_id: str) -> Tree:
        # One long string is several times quicker to fetch than a row for each message.
        links = "SELECT id, parent_id FROM messages WHERE chat_id = ? ORDER BY rowid"
        sql = f"SELECT group_concat(id || ' ' || ifnull(parent_id, ''), ' ') FROM ({links})"
        joined = self.database.read(sql, chat_id)[0][0]
        words = joined.split(" ") if joined else []
        return Tree(zip(words[::2], words[1::2], strict=False))

    def messages(self, ids: Sequence[str]) -> list[SavedMessage]:
        sql = f"SELECT {MESSAGE_COLUMNS} FROM messages WHERE id IN (SELECT value FROM json_each(?))"
        found = {row[0]: message_from(row) for row in self.database.read(sql, encoded(ids))}
        return [found[each] for each in ids if each in found]

    def with_attachments(self, ids: Sequence[str]) -> list[SavedMessage]:
        among = "message_id IN (SELECT value FROM json_each(?))"
        sql = f"SELECT DISTINCT message_id FROM file_references WHERE {among}"
        found = {each for (each,) in self.database.read(sql, encoded(ids))}
        return self.messages([each for each in ids if each in found])

    def branch(self, chat: Chat) -> list[SavedMessage]:
        return self.messages(self.tree(chat.id).branch(chat.leaf_id))

    def trace(self, reply_id: str) -> Trace | None:
        rows = self.database.read("SELECT trace FROM traces WHERE id = ?", reply_id)
        return decoded(rows[0][0], Trace) if rows else None

    def traced(self, ids: Sequence[str]) -> set[str]:
        sql = "SELECT id FROM traces WHERE id IN (SELECT value FROM json_each(?))"
        return {each for (each,) in self.database.read(sql, encoded(ids))}

    def whole(self, chat: Chat) -> WholeChat:
        tree = self.tree(chat.id)
        messages = [
            msgspec.structs.replace(saved, parent_id=tree.parents[saved.id])
            for saved in self.messages(list(tree.parents))
        ]
        traces = {
            saved.id: trace
            for saved in messages
            if saved.details and (trace := self.trace(saved.id))
        }
        leaf_id = next(reversed(tree.branch(chat.leaf_id)), None)
        chat = msgspec.structs.replace(chat, leaf_id=leaf_id)
        return WholeChat(chat, messages, traces, summaries=self.summaries.on(list(tree.parents)))

    def add(
        self,
        chat_id: str,
        parent_id: str | None,
        *messages: Message,
        details: ReplyDetails | None = None,
    ) -> list[SavedMessage]:
        """Append a run of messages at once, and show their branch."""
        now, added = time.time(), []
        statements: list[Statement] = []
        for message in messages:
            added.append(SavedMessage(new_id(), parent_id, message, details, now))
            statements += [insertion(chat_id, added[-1]), indexing(added[-1].id)]
            parent_id = added[-1].id
        shown = "UPDATE chats SET leaf_id = ?, updated_at = ? WHERE id = ?"
        self.database.write(*statements, (shown, (parent_id, now, chat_id)), durable=True)
        return added

    def update_reply(
        self, reply_id: str, message: Message, details: ReplyDetails, trace: Trace | None = None
    ) -> None:
        """An update, never an insert, so a late write cannot bring a deleted chat back."""
        values = (encoded(message.parts), encoded(details), reply_id)
        self.database.write(
            ("UPDATE messages SET parts = ?, details = ? WHERE id = ?", values),
            indexing(reply_id),
            ("DELETE FROM traces WHERE id = ?", (reply_id,)),  # it must always match the text
            *([trace_insertion(reply_id, trace)] if trace else []),
            durable=details.finish_reason is not None,
        )

    def update_attachments(self, message_id: str, message: Message) -> None:
        """For files that have been read again. The message's own words stay as they are."""
        sql = "UPDATE messages SET parts = ? WHERE id = ?"
        self.database.write((sql, (encoded(message.parts), message_id)), durable=True)

    def withdraw(self, before: Chat, ids: Sequence[str]) -> None:
        """Take back messages that could not be answered, and the chat if nothing is left."""
        chat_id, given = before.id, "(SELECT value FROM json_each(?2))"
        self.database.write(
            (
                "DELETE FROM messages WHERE chat_id = ?1 "
                f"AND (id IN {given} OR parent_id IN {given})",
                (chat_id, encoded(ids)),
            ),
            (
                "UPDATE chats SET leaf_id = ?, updated_at = ? WHERE id = ?",
                (before.leaf_id, before.updated_at, chat_id),
            ),
            (
                "DELETE FROM chats WHERE id = ?1 "
                "AND NOT EXISTS (SELECT 1 FROM messages WHERE chat_id = ?1)",
                (chat_id,),
            ),
        )
        if not self.get(chat_id):
            cache_folders.forget(chat_id)

    def _set(self, chat_id: str, column: str, value: object) -> None:
        self.database.write((f"UPDATE chats SET {column} = ? WHERE id = ?", (value, chat_id)))

    def _set_all(self, ids: Sequence[str], change: str, value: object) -> None:
        self.database.write((f"UPDATE chats SET {change} WHERE id {AMONG}", (value, encoded(ids))))


def chat_insertion(chat: Chat) -> Statement:
    """It leaves a chat that is here as it is."""
    *plain, options, model, edits = msgspec.structs.astuple(chat)
    values = (*plain, encoded(options), model, encoded(edits or None))
    places = ", ".join("?" * len(values))
    return f"INSERT OR IGNORE INTO chats ({CHAT_COLUMNS}) VALUES ({places})", values


def insertion(chat_id: str, saved: SavedMessage) -> Statement:
    parts = saved.message.text if saved.damaged else encoded(saved.message.parts)
    values = (
        saved.id,
        saved.parent_id,
        saved.message.role,
        parts,
        encoded(saved.details),
        saved.created_at,
        chat_id,
    )
    return f"INSERT INTO messages ({MESSAGE_COLUMNS}, chat_id) VALUES (?, ?, ?, ?, ?, ?, ?)", values


def indexing(*ids: str) -> Statement:
    """Give it many at once: the index writes a new segment for each statement."""
    chosen = "WHERE rowid IN (SELECT m.rowid FROM json_each(?) JOIN messages AS m ON m.id = value)"
    return f"{INDEX_EVERYTHING} {chosen}", (encoded(ids),)


def trace_insertion(reply_id: str, trace: Trace) -> Statement:
    return "REPLACE INTO traces SELECT id, ? FROM messages WHERE id = ?", (encoded(trace), reply_id)


def new_id() -> str:
    return uuid.uuid4().hex[:16]
