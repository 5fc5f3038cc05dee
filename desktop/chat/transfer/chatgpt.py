"""A conversation from ChatGPT's export. Its thoughts and tool steps become a reply's reasoning."""

import re
from collections import defaultdict
from typing import Any

from desktop.chat.transfer.builder import ChatBuilder, field, joined, moment, words
from desktop.common.text_input import well_formed
from desktop.store.records import WholeChat

_CITATION = re.compile("\ue200[^\ue201]{0,500}\ue201")


def read_chat(entry: dict[str, Any]) -> WholeChat:
    nodes: dict[str, Any] = entry["mapping"]
    key = entry.get("conversation_id") or entry.get("id") or min(nodes)
    builder, system = ChatBuilder("ChatGPT", key), ""
    # Each link is written at both its ends, so one end may be damaged.
    claimed_by = {child: name for name in nodes for child in field(nodes[name], "children") or ()}
    children: defaultdict[str | None, list[str]] = defaultdict(list)
    for name in sorted(
        nodes, key=lambda name: moment(field(nodes[name], "message", "create_time"))
    ):
        parent = field(nodes[name], "parent")
        children[parent if parent in nodes else claimed_by.get(name)].append(name)

    shown: dict[str, str | None] = {}  # for each node, the last message on the way to it
    pending: list[tuple[str, str | None, str]] = [(name, None, "") for name in children[None][::-1]]
    while pending:
        name, parent, thoughts = pending.pop()
        message = field(nodes[name], "message")
        role, kind = words(message, "author", "role"), words(message, "content", "content_type")
        text = _text_of(message)
        at = field(message, "create_time")
        if kind == "user_editable_context":
            content = message["content"]
            system = joined(words(content, "user_profile"), words(content, "user_instructions"))
        elif field(message, "metadata", "is_visually_hidden_from_conversation") or role == "system":
            pass
        elif role == "user":
            parent, thoughts = builder.add(name, parent, "user", text, at=at), ""
        else:
            is_answer = role == "assistant" and kind in ("text", "multimodal_text", "")
            is_answer &= words(message, "recipient") in ("all", "")
            thoughts = (
                thoughts if is_answer or kind == "reasoning_recap" else joined(thoughts, text)
            )
            if (is_answer and text.strip()) or (thoughts and _ends_turn(nodes, children[name])):
                model = words(message, "metadata", "model_slug") or words(
                    entry, "default_model_slug"
                )
                parent = builder.add(
                    name, parent, "assistant", text * is_answer, thoughts, at, model
                )
                thoughts = ""
        shown[name] = parent
        pending += [(child, parent, thoughts) for child in reversed(children[name])]
    if len(shown) < len(nodes):
        raise ValueError("its messages form a loop")
    return builder.finish(
        words(entry, "title"),
        shown.get(words(entry, "current_node")),
        *(entry.get("create_time"), entry.get("update_time")),
        system=system,
        folder="Archived" if entry.get("is_archived") is True else "",
    )


def _ends_turn(nodes: dict[str, Any], following: list[str]) -> bool:
    return all(words(nodes[name], "message", "author", "role") == "user" for name in following)


def _text_of(message: Any) -> str:
    content = field(message, "content")
    texts = [words(content, "text"), words(content, "content")]
    for thought in field(content, "thoughts") or ():
        texts += [words(thought, "summary"), words(thought, "content")]
    names = [words(file, "name") for file in field(message, "metadata", "attachments") or ()]
    parts = field(content, "parts") or []
    for part in [parts] if isinstance(parts, str) else parts:
        if isinstance(part, str):
            texts.append(well_formed(part))
        elif "image" in words(part, "content_type") and not names:
            texts.append("[Image]")
        else:
            texts.append(words(part, "text"))
    return _CITATION.sub("", joined(*(f"[Attached: {name}]" for name in names), *texts))
