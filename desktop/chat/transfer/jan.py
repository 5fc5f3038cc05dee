"""One of Jan's threads: a description, and a message on each line of a second file."""

import base64
import io
import re
from pathlib import PurePosixPath
from typing import Any

from backends.protocol.results import FinishReason
from desktop.chat.transfer.assets import Asset, Assets
from desktop.chat.transfer.builder import ChatBuilder, FoundChat, Picture, field, joined, words
from desktop.store.merge import IMAGE_NOTE

_THOUGHTS = re.compile(r"\s*<think>(.*?)</think>\s*", re.DOTALL)
_DATA_URL = re.compile(r"data:(?:image/(\w{1,8}))?[^,]*;base64,")
_CUTS: dict[str, FinishReason | None] = {"stopped": "cancelled", "pending": None, "error": None}


def read_chat(
    thread: Any, lines: list[dict[str, Any]], folder_name: str, assets: Assets
) -> FoundChat:
    key = field(thread, "id") or (lines and lines[0].get("thread_id")) or folder_name
    builder = ChatBuilder("Jan", key)
    ids: dict[Any, str] = {}
    shown_child: dict[str | None, str] = {}
    previous = last_question = None
    has_branches = any("parentId" in (line.get("metadata") or {}) for line in lines)
    for number, line in enumerate(lines):
        metadata, is_question = line.get("metadata") or {}, line.get("role") == "user"
        # Older threads are a plain list. A past fault left some replies with no parent.
        parent = ids.get(metadata["parentId"]) if "parentId" in metadata else previous
        if has_branches and not is_question and metadata.get("parentId") not in ids:
            parent = last_question
        elif is_question and parent is None and metadata.get("parentId"):
            parent = previous  # its parent's line was damaged
        text, reasoning = _text_of(line)
        previous = ids[line.get("id", number)] = builder.add(
            line.get("id", number),
            parent,
            "user" if is_question else "system" if line.get("role") == "system" else "assistant",
            *(text, reasoning, line.get("created_at"), words(thread, "model", "id")),
            pictures=_pictures_of(line, folder_name, assets),
            finish_reason=_CUTS.get(words(line, "status"), "stop"),
        )
        last_question = previous if is_question else last_question
        shown_child[parent] = previous
    for number, line in enumerate(lines):
        if (active := field(line, "metadata", "activeChildId")) in ids:
            shown_child[ids[line.get("id", number)]] = ids[active]
    leaf = None
    for _ in lines:  # bounded, in case the choices form a loop
        leaf = shown_child.get(leaf, leaf)
    assistant = next(iter(field(thread, "assistants") or ()), None)
    return builder.finish(
        words(thread, "title"),
        leaf,
        *(field(thread, "created"), field(thread, "updated")),
        system=words(assistant, "instructions"),
    )


def _pictures_of(line: dict[str, Any], folder_name: str, assets: Assets) -> list[Picture]:
    parts = line["content"] if isinstance(line.get("content"), list) else ()
    return [
        _picture(words(part, "image_url", "url"), folder_name, assets)
        for part in parts
        if "image" in words(part, "type")
    ]


def _picture(address: str, folder_name: str, assets: Assets) -> Picture:
    """It is in the address itself, or in the thread's folder. Nothing is fetched."""
    if not (head := _DATA_URL.match(address)):
        name = re.split(r"[/\\]", address)[-1]
        return Picture(IMAGE_NOTE, name, assets.named(name, folder_name))
    name = f"Picture.{head[1]}" if head[1] else "Picture"
    file = Asset(PurePosixPath(name), lambda: io.BytesIO(base64.b64decode(address[head.end() :])))
    return Picture(IMAGE_NOTE, name, file)


def _text_of(line: dict[str, Any]) -> tuple[str, str]:
    texts, thoughts = [words(line, "content")], []
    for part in line["content"] if isinstance(line.get("content"), list) else ():
        value = words(part, "text", "value") or words(part, "text")
        if words(part, "type") == "reasoning":
            thoughts.append(value)
        else:
            texts.append(IMAGE_NOTE if "image" in words(part, "type") else value)
    text = joined(*texts)
    if line.get("role") == "assistant" and (inline := _THOUGHTS.match(text)):
        return text[inline.end() :], joined(*thoughts, inline[1].strip())
    return text, joined(*thoughts)
