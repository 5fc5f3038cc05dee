"""One of LM Studio's conversation files: a list of turns, each with its alternatives."""

from typing import Any

from backends.protocol.messages import Role
from backends.protocol.results import FinishReason
from desktop.chat.transfer.assets import Assets
from desktop.chat.transfer.builder import ChatBuilder, FoundChat, Picture, field, joined, words
from desktop.store.merge import file_note

FILES_FOLDER = "user-files"  # beside `conversations`
_NOISE = ("debugInfoBlock", "status")
_ROLES: dict[str, Role] = {"user": "user", "system": "system"}
_CUTS: dict[str, FinishReason] = {
    "userStopped": "cancelled",
    "maxPredictedTokensReached": "length",
    "contextLengthReached": "length",
}


def read_chat(entry: dict[str, Any], file_name: str, folder: str, assets: Assets) -> FoundChat:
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
            pictures = [found for each in (version, *steps) for found in _pictures_of(each, assets)]
            stopped = words(steps[-1], "genInfo", "stats", "stopReason") if steps else ""
            ending = _CUTS.get(stopped, "stop")
            added.append(
                builder.add(key, parent, role, text, reasoning, 0, model, pictures, ending)
            )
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


def _pictures_of(holder: dict[str, Any], assets: Assets) -> list[Picture]:
    return [
        Picture(file_note(key), words(part, "name") or key, assets.named(key, FILES_FOLDER))
        for part in holder.get("content") or ()
        if field(part, "fileType") == "image" and (key := words(part, "fileIdentifier"))
    ]


def _text_of(holder: dict[str, Any]) -> str:
    if text := words(holder, "content"):
        return text
    return joined(
        *(
            file_note(words(part, "fileIdentifier"))
            if field(part, "type") == "file"
            else words(part, "text")
            for part in holder.get("content") or ()
        )
    )
