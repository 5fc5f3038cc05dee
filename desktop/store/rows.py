"""Between database rows and records. A damaged value costs only itself."""

from typing import Any, TypeVar

import msgspec

from backends.protocol.messages import AttachmentPart, Message, Part, Role
from desktop.store.records import Chat, Project, ReplyDetails, ReplyOptions, SavedMessage, Summary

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
        *(str(chat_id), text_from(title), text_from(system), text_from(draft), leaf),
        *(time_from(created), time_from(updated)),
        pinned=bool(pinned),
        folder=text_from(folder),
        options=decoded(options, ReplyOptions),
        model=text_from(model),
        edits=decoded(edits, dict[str, str]) or {},
    )


def message_from(row: tuple[Any, ...]) -> SavedMessage:
    message_id, parent_id, role, parts, details, created_at = row
    known_role: Role = role if role in ("system", "user") else "assistant"
    whole = decoded(parts, tuple[Part, ...])
    # What is left of a damaged one is shown, since it may be the only copy.
    message = (
        Message.of(known_role, text_from(parts)) if whole is None else Message(known_role, whole)
    )
    reply = decoded(details, ReplyDetails)
    return SavedMessage(message_id, parent_id, message, reply, time_from(created_at), whole is None)


def project_from(row: tuple[Any, ...]) -> Project:
    project_id, name, system_prompt, files, model, options = row
    return Project(
        *(str(project_id), text_from(name), text_from(system_prompt)),
        files=decoded(files, tuple[AttachmentPart, ...]) or (),
        model=text_from(model),
        options=decoded(options, ReplyOptions),
    )


def summary_from(row: tuple[Any, ...]) -> Summary:
    message_id, text, model, edited = row
    return Summary(message_id, text_from(text), text_from(model), bool(edited))


def decoded(value: object, kind: type[T]) -> T | None:
    try:
        return None if value is None else msgspec.json.decode(text_from(value), type=kind)
    except (msgspec.DecodeError, RecursionError):
        return None


def encoded(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()


def text_from(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def time_from(value: object) -> float:
    return float(value) if isinstance(value, int | float) and 0 <= value < LATEST_TIME else 0.0
