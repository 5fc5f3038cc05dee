"""One of LM Studio's conversation files: a list of turns, each with its alternatives."""

from typing import Any

from backends.protocol.messages import Role
from desktop.chat.transfer.builder import ChatBuilder, field, joined, words
from desktop.store.records import WholeChat

_NOISE = ("debugInfoBlock", "status")
_ROLES: dict[str, Role] = {"user": "user", "system": "system"}


def read_chat(entry: dict[str, Any], file_name: str, folder: str) -> WholeChat:
    builder = ChatBuilder("LM Studio", entry.get("createdAt") or file_name)
    parent = None
    for turn in entry["messages"]:
        added: list[str] = []
        for version in turn["versions"]:
            steps = [
                step for step in version.get("steps") or () if field(step, "type") not in _NOISE
            ]
            thinking = [step for step in steps if field(step, "style", "type") == "thinking"]
            text = joined(*(_text_of(each) for each in (version, *steps) if each not in thinking))
            reasoning = joined(*map(_text_of, thinking))
            default: Role = "user" if version.get("type") == "singleStep" else "assistant"
            role = (
                "assistant"
                if version.get("role") == "assistant"
                else _ROLES.get(words(version, "role"), default)
            )
            model = words(version, "senderInfo", "senderName")
            # A turn has no id, and may be edited in place, so its words are its identity.
            key = (parent, len(added), text, reasoning)
            added.append(builder.add(key, parent, role, text, reasoning, model=model))
        chosen = str(turn.get("currentlySelected")).removesuffix(".0")
        if added:
            parent = (
                added[int(chosen)] if chosen.isdecimal() and int(chosen) < len(added) else added[-1]
            )
    return builder.finish(
        words(entry, "name"),
        parent,
        entry.get("createdAt") or file_name.partition(".")[0],
        entry.get("assistantLastMessagedAt"),
        system=words(entry, "systemPrompt"),
        pinned=entry.get("pinned") is True,
        folder=folder,
    )


def _text_of(holder: dict[str, Any]) -> str:
    if text := words(holder, "content"):
        return text
    return joined(
        *(
            f"[Attached: {words(part, 'fileIdentifier')}]"
            if field(part, "type") == "file"
            else words(part, "text")
            for part in holder.get("content") or ()
        )
    )
