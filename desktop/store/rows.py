"""Between database rows and records. A damaged value costs only itself."""

from typing import Any, TypeVar

import msgspec

from backends.protocol.messages import Message, Part, Role
from desktop.store.records import Chat, ReplyDetails, ReplyOptions, SavedMessage, Summary

T = TypeVar("T")
CHAT_COLUMNS = (
    "id, title, system_prompt, draft, leaf_id, created_at, updated_at, pinned, folder, options, "
    "model, edits"
)
MESSAGE_COLUMNS = "id, parent_id, role, parts, details, created_at"
AMONG = "IN (SELECT value FROM json_each(?))"  # takes an `encoded` list
LATEST_TIME = 32_000_000_000  # about the year 3000, where some systems' calendars end


def chat_from(row: tuple[Any, ...]) -> Chat:
    chat_id, title, system, draft, leaf, created, updated, pinned, folder, options = row[:-2]
    model, edits = row[-2:]
    return Chat(
        *(str(chat_id), _text(title), _text(system), _text(draft), leaf),
        *(_time(created), _time(updated)),
        pinned=bool(pinned),
        folder=_text(folder),
        options=decoded(options, ReplyOptions),
        model=_text(model),
        edits=decoded(edits, dict[str, str]) or {},
    )


def message_from(row: tuple[Any, ...]) -> SavedMessage:
    message_id, parent_id, role, parts, details, created_at = row
    known_role: Role = role if role in ("system", "user") else "assistant"
    whole = decoded(parts, tuple[Part, ...])
    # What is left of a damaged one is shown, since it may be the only copy.
    message = Message.of(known_role, _text(parts)) if whole is None else Message(known_role, whole)
    reply = decoded(details, ReplyDetails)
    return SavedMessage(message_id, parent_id, message, reply, _time(created_at), whole is None)


def summary_from(row: tuple[Any, ...]) -> Summary:
    message_id, text, model, edited = row
    return Summary(message_id, _text(text), _text(model), bool(edited))


def decoded(value: object, kind: type[T]) -> T | None:
    try:
        return None if value is None else msgspec.json.decode(_text(value), type=kind)
    except (msgspec.DecodeError, RecursionError):
        return None


def encoded(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _time(value: object) -> float:
    return float(value) if isinstance(value, int | float) and 0 <= value < LATEST_TIME else 0.0
