"""One of Jan's threads: a description, and a message on each line of a second file."""

import re
from typing import Any

from desktop.chat.transfer.builder import ChatBuilder, field, joined, words
from desktop.store.records import WholeChat

_THOUGHTS = re.compile(r"\s*<think>(.*?)</think>\s*", re.DOTALL)


def read_chat(thread: Any, lines: list[dict[str, Any]], folder_name: str) -> WholeChat:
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


def _text_of(line: dict[str, Any]) -> tuple[str, str]:
    texts, thoughts = [words(line, "content")], []
    for part in line["content"] if isinstance(line.get("content"), list) else ():
        value = words(part, "text", "value") or words(part, "text")
        if words(part, "type") == "reasoning":
            thoughts.append(value)
        else:
            texts.append("[Image]" if "image" in words(part, "type") else value)
    text = joined(*texts)
    if line.get("role") == "assistant" and (inline := _THOUGHTS.match(text)):
        return text[inline.end() :], joined(*thoughts, inline[1].strip())
    return text, joined(*thoughts)
