"""A conversation from Claude's export: a list of messages, which in newer exports name a parent."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from backends.protocol.messages import Role
from backends.protocol.results import FinishReason
from desktop.chat.transfer import claude_projects
from desktop.chat.transfer.builder import (
    ChatBuilder,
    Extract,
    FoundChat,
    field,
    items,
    joined,
    moment,
    words,
)
from desktop.chat.transfer.claude_artifacts import Artifacts
from desktop.chat.transfer.claude_content import Content
from desktop.store.merge import IMAGE_NOTE, file_note

KEY = "chat_messages"
_NO_PARENT = "00000000-0000-4000-8000-000000000000"
_ROLES: dict[str, Role] = {"human": "user", "user": "user", "system": "system"}
_CUTS: dict[str, FinishReason] = {"user_canceled": "cancelled", "max_tokens": "length"}


def read_chat(entry: dict[str, Any]) -> FoundChat:
    if not isinstance(entry[KEY], list):
        raise TypeError(KEY)
    messages = {
        words(each, "uuid") or str(at): each if isinstance(each, dict) else {}
        for at, each in enumerate(entry[KEY])
    }
    key = words(entry, "uuid") or (words(entry, "created_at"), next(iter(messages), ""))
    builder, children = ChatBuilder("Claude", key), _children(messages)
    model = words(entry, "model") or "Claude"

    shown: dict[str, str | None] = {}  # for each of Claude's messages, the last on the way to it
    start = Artifacts()
    pending: list[tuple[str, str | None, Artifacts]] = [
        (name, None, start) for name in reversed(children[None])
    ]
    while pending:
        name, parent, artifacts = pending.pop()
        message = messages[name]
        role = _ROLES.get(words(message, "sender"), "assistant")
        content = Content(message, role == "assistant", artifacts)
        extracts, notes = _files(message)
        text = joined(*notes, content.text)
        if text or content.reasoning or content.steps or extracts:
            parent = builder.add(
                *(name, parent, role, text, content.reasoning, field(message, "created_at"), model),
                finish_reason=_CUTS.get(words(message, "stop_reason"), "stop"),
                steps=content.steps,
                extracts=extracts,
            )
        shown[name] = parent
        pending += [(child, parent, content.artifacts) for child in reversed(children[name])]
    if len(shown) < len(messages):
        raise ValueError("its messages form a loop")
    if messages and not any(shown.values()):
        raise ValueError("the export has none of its text")

    # An export does not say which branch was shown, so it is the one that was added to last.
    ends = [name for name in reversed(messages) if not children[name]]
    newest = max(ends, key=lambda name: moment(field(messages[name], "created_at")), default="")
    return builder.finish(
        words(entry, "name"),
        shown.get(words(entry, "current_leaf_message_uuid")) or shown.get(newest),
        *(entry.get("created_at"), entry.get("updated_at")),
        pinned=entry.get("is_starred") is True,
        project=claude_projects.named(entry["project"])
        if words(entry, "project", "name")
        else None,
    )


def _children(messages: dict[str, Any]) -> defaultdict[str | None, list[str]]:
    parents = {name: words(each, "parent_message_uuid") for name, each in messages.items()}
    has_branches = any(parent in messages for parent in parents.values())
    order = list(messages)
    if has_branches:
        order.sort(key=lambda name: moment(field(messages[name], "created_at")))
    children = defaultdict[str | None, list[str]](list)
    previous = None
    for name in order:
        parent = parents[name]
        is_null = messages[name].get("parent_message_uuid", "") is None
        is_first = has_branches and (parent == _NO_PARENT or is_null)
        # With no parent given, or one that is lost, it follows the message before.
        children[parent if parent in messages else None if is_first else previous].append(name)
        previous = name
    return children


def _files(message: Any) -> tuple[list[Extract], list[str]]:
    """The export has the text of some uploads, and only the names of the rest."""
    extracts, names = [], []
    for file in items(message, "attachments"):
        name = words(file, "file_name")
        if (text := words(file, "extracted_content")).strip():
            extracts.append(Extract(name or "Pasted text", text))
        elif name:
            names.append(name)
    listed = {words(file, "file_name") for file in items(message, "attachments")} - {""}
    others = items(message, "files") or items(message, "files_v2")
    names += [name for file in others if (name := words(file, "file_name")) not in listed]
    return extracts, [file_note(name) if name else IMAGE_NOTE for name in names]


def is_memory(entry: Any) -> bool:
    keys = ("conversations_memory", "project_memories", "memory_files")
    return isinstance(entry, dict) and any(key in entry for key in keys)


def left_out(entry: dict[str, Any]) -> Iterator[str]:
    if any(value for key, value in entry.items() if "memor" in key):
        yield "Claude's memory was left out."
