"""The lossless JSON form of a chat, in both directions. docs/data.md describes it."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from backends.protocol.messages import AttachmentPart, Message, Part, Role
from backends.protocol.results import Trace
from desktop.store.records import (
    Chat,
    Project,
    ReplyDetails,
    ReplyOptions,
    SavedMessage,
    Summary,
    WholeChat,
)
from desktop.tools.builtin import WEB, switched

FORMAT, VERSION = "homespun-chat", 1
_EPOCH = datetime.fromtimestamp(0, UTC)


class _Message(msgspec.Struct, kw_only=True):
    id: str
    parent_id: str | None = None
    role: Role
    parts: tuple[Part, ...]
    details: ReplyDetails | None = None
    trace: Trace | None = None
    damaged: bool = False
    created_at: datetime = _EPOCH


class _Document(msgspec.Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    id: str
    title: str
    system_prompt: str = ""
    draft: str = ""
    leaf_id: str | None = None
    created_at: datetime = _EPOCH
    updated_at: datetime = _EPOCH
    pinned: bool = False
    folder: str = ""
    options: ReplyOptions | None = None
    model: str = ""
    edits: dict[str, str] = {}
    project: Project | None = None
    summaries: list[Summary] = []
    messages: list[_Message]
    files: dict[str, bytes] = {}
    missing_attachments: list[str] = []


def as_json(whole: WholeChat, missing: Sequence[AttachmentPart] = ()) -> str:
    messages = [
        _Message(
            id=saved.id,
            parent_id=saved.parent_id,
            role=saved.message.role,
            parts=saved.message.parts,
            details=saved.details,
            trace=whole.traces.get(saved.id),
            damaged=saved.damaged,
            created_at=datetime.fromtimestamp(saved.created_at, UTC),
        )
        for saved in whole.messages
    ]
    fields = msgspec.structs.asdict(whole.chat)
    fields |= {
        key: datetime.fromtimestamp(fields[key], UTC) for key in ("created_at", "updated_at")
    }
    fields["missing_attachments"] = [part.name for part in missing]
    fields |= {"project": whole.project, "summaries": whole.summaries}
    encoded = msgspec.json.encode(_Document(**fields, messages=messages, files=whole.files))
    return msgspec.json.format(encoded).decode() + "\n"


def from_document(entry: dict[str, Any]) -> WholeChat:
    """Raises ValueError, with a reason."""
    if isinstance(version := entry.get("version"), int) and version > VERSION:
        raise ValueError("it is from a newer version of Homespun")
    document = msgspec.convert(entry, _Document, strict=False, str_keys=True)
    msgspec.json.encode(document)  # refuses half a surrogate pair, which the database would
    if len({each.id for each in document.messages}) < len(document.messages):
        raise ValueError("two of its messages have the same id")
    if any(hashlib.sha256(data).hexdigest() != name for name, data in document.files.items()):
        raise ValueError("one of its attachments is damaged")
    fields = {name: getattr(document, name) for name in Chat.__struct_fields__}
    fields |= {key: _seconds(fields[key]) for key in ("created_at", "updated_at")}
    fields["title"] = document.title or "New chat"
    if (project := document.project) and not project.name.strip():
        raise ValueError("its project has no name")
    fields["options"] = _without_web(document.options)
    if project:
        options = _without_web(project.options)
        project = msgspec.structs.replace(project, name=project.name.strip(), options=options)
    return WholeChat(
        Chat(**fields),
        [
            SavedMessage(
                m.id,
                m.parent_id,
                Message(m.role, m.parts),
                m.details,
                _seconds(m.created_at),
                m.damaged,
            )
            for m in _parents_first(document.messages)
        ],
        {each.id: each.trace for each in document.messages if each.trace},
        document.files,
        document.summaries,
        project,
    )


def _without_web(options: ReplyOptions | None) -> ReplyOptions | None:
    """Only the person turns the web on, and never a file."""
    return options and switched(options, WEB, on=False)


def _parents_first(messages: list[_Message]) -> list[_Message]:
    waiting: dict[str | None, list[_Message]] = {}
    missing, ordered = {each.id for each in messages}, []
    for message in messages:
        ready = [] if message.parent_id in missing else [message]
        if not ready:
            waiting.setdefault(message.parent_id, []).append(message)
        for each in ready:
            missing.remove(each.id)
            ordered.append(each)
            ready += waiting.pop(each.id, [])
    if missing:
        raise ValueError("its messages form a loop")
    return ordered


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
