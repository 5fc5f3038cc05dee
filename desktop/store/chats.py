"""Saving and finding chats."""

import time
import uuid
from typing import Any

import msgspec

from backends.failure import HomespunError
from backends.messages import Message, Part, Role
from desktop.store.database import Database, Statement, folded
from desktop.store.records import Chat, ReplyDetails, SavedMessage, Tree

_TITLE_LENGTH = 60
_LATEST_TIME = 32_000_000_000  # about the year 3000, where some systems' calendars end
_SELECT_CHATS = (
    "SELECT id, title, system_prompt, draft, leaf_id, created_at, updated_at FROM chats "
    "WHERE deleted_at IS NULL AND {} ORDER BY updated_at DESC, rowid DESC"
)
_MENTIONS = """(instr(folded(title), ?1) OR EXISTS (
    SELECT 1 FROM messages, json_tree(CASE WHEN json_valid(parts) THEN parts ELSE '[]' END) AS part
    WHERE chat_id = chats.id AND part.key = 'text' AND instr(folded(part.value), ?1)))"""


def title_from(text: str) -> str:
    line = " ".join(text[: _TITLE_LENGTH * 10].split())
    if len(line) <= _TITLE_LENGTH:
        return line or "New chat"
    shortened = line[:_TITLE_LENGTH]
    return (shortened.rpartition(" ")[0] if " " in shortened[30:] else shortened) + "…"


class Chats:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, title: str, system_prompt: str = "") -> Chat:
        now = time.time()
        chat = Chat(_new_id(), title, system_prompt, "", None, now, now)
        columns = "id, title, system_prompt, created_at, updated_at"
        sql = f"INSERT INTO chats ({columns}) VALUES (?, ?, ?, ?, ?)"
        self._database.write((sql, (chat.id, title, system_prompt, now, now)))
        return chat

    def recent(self, mentioning: str = "") -> list[Chat]:
        return self._select(_MENTIONS, folded(mentioning)) if mentioning else self._select("1")

    def get(self, chat_id: str) -> Chat | None:
        return next(iter(self._select("id = ?", chat_id)), None)

    def find(self, id_or_title: str) -> Chat | None:
        """By id, else the most recent chat with that title."""
        return self.get(id_or_title) or next(iter(self._select("title = ?", id_or_title)), None)

    def require(self, id_or_title: str) -> Chat:
        if chat := self.find(id_or_title):
            return chat
        message = f"There is no chat with the id or title “{id_or_title}”."
        raise HomespunError("not_found", message, "`homespun chats list` shows them all.")

    def rename(self, chat_id: str, title: str) -> None:
        self._set(chat_id, "title", title)

    def set_system_prompt(self, chat_id: str, text: str) -> None:
        self._set(chat_id, "system_prompt", text)

    def set_draft(self, chat_id: str, text: str) -> None:
        self._set(chat_id, "draft", text)

    def show_branch(self, chat_id: str, leaf_id: str) -> None:
        self._set(chat_id, "leaf_id", leaf_id)

    def delete(self, chat_id: str) -> None:
        """Hide a chat. `restore` brings it back until `purge` is called."""
        self._set(chat_id, "deleted_at", time.time())

    def restore(self, chat_id: str) -> None:
        self._set(chat_id, "deleted_at", None)

    def purge(self) -> None:
        self._database.write(("DELETE FROM chats WHERE deleted_at IS NOT NULL", ()))

    def tree(self, chat_id: str) -> Tree:
        rows = self._database.read(
            "SELECT id, parent_id, role, parts, details, created_at FROM messages "
            "WHERE chat_id = ? ORDER BY rowid",
            chat_id,
        )
        return Tree([_saved_message(*row) for row in rows])

    def branch(self, chat: Chat) -> list[SavedMessage]:
        return self.tree(chat.id).branch(chat.leaf_id)

    def add(self, chat_id: str, parent_id: str | None, *messages: Message) -> list[SavedMessage]:
        """Append a run of messages at once, and show their branch."""
        now, added = time.time(), []
        statements: list[Statement] = []
        for message in messages:
            added.append(SavedMessage(_new_id(), parent_id, message, None, now))
            values = (added[-1].id, chat_id, parent_id, message.role, _json(message.parts), now)
            statements.append(("INSERT INTO messages VALUES (?, ?, ?, ?, ?, NULL, ?)", values))
            parent_id = added[-1].id
        shown = "UPDATE chats SET leaf_id = ?, updated_at = ? WHERE id = ?"
        self._database.write(*statements, (shown, (parent_id, now, chat_id)), durable=True)
        return added

    def update_reply(self, reply_id: str, message: Message, details: ReplyDetails) -> None:
        """An update, never an insert, so a late write cannot bring a deleted chat back."""
        sql = "UPDATE messages SET parts = ?, details = ? WHERE id = ?"
        values = (_json(message.parts), _json(details), reply_id)
        self._database.write((sql, values), durable=details.finish_reason is not None)

    def withdraw(self, chat_id: str, question: SavedMessage) -> None:
        """Take back a message that could not be answered, and the chat if nothing is left."""
        self._database.write(
            ("DELETE FROM messages WHERE ?1 IN (id, parent_id)", (question.id,)),
            ("UPDATE chats SET leaf_id = ? WHERE id = ?", (question.parent_id, chat_id)),
            (
                "DELETE FROM chats WHERE id = ?1 "
                "AND NOT EXISTS (SELECT 1 FROM messages WHERE chat_id = ?1)",
                (chat_id,),
            ),
        )

    def _set(self, chat_id: str, column: str, value: object) -> None:
        self._database.write((f"UPDATE chats SET {column} = ? WHERE id = ?", (value, chat_id)))

    def _select(self, condition: str, *values: object) -> list[Chat]:
        rows = self._database.read(_SELECT_CHATS.format(condition), *values)
        return [
            Chat(
                str(chat_id), _text(title), _text(system), _text(draft), leaf, _time(at), _time(to)
            )
            for chat_id, title, system, draft, leaf, at, to in rows
        ]


def _saved_message(
    message_id: str, parent_id: str | None, role: Any, parts: Any, details: Any, created_at: Any
) -> SavedMessage:
    known_role: Role = role if role in ("system", "user") else "assistant"
    try:
        message = Message(known_role, msgspec.json.decode(_text(parts), type=tuple[Part, ...]))
    except (msgspec.DecodeError, RecursionError):
        # What is left of it is shown, since it may be the only copy.
        message = Message.of(known_role, _text(parts))
        return SavedMessage(message_id, parent_id, message, None, _time(created_at), damaged=True)
    try:
        reply = None if details is None else msgspec.json.decode(_text(details), type=ReplyDetails)
    except (msgspec.DecodeError, RecursionError):
        reply = None
    return SavedMessage(message_id, parent_id, message, reply, _time(created_at))


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _time(value: object) -> float:
    return float(value) if isinstance(value, int | float) and 0 <= value < _LATEST_TIME else 0.0


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _new_id() -> str:
    return uuid.uuid4().hex[:16]
