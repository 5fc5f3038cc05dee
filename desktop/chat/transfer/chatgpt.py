"""A conversation from ChatGPT's export. Its thoughts and tool steps become a reply's reasoning."""

from collections import defaultdict
from typing import Any

from backends.protocol.results import FinishReason
from desktop.chat.transfer.assets import Asset, Assets
from desktop.chat.transfer.builder import (
    ChatBuilder,
    FoundChat,
    Picture,
    field,
    joined,
    moment,
    words,
)
from desktop.chat.transfer.chatgpt_markers import in_words
from desktop.common.text_input import well_formed
from desktop.store.merge import IMAGE_NOTE, derived_id, file_note
from desktop.store.records import Project

_CUTS: dict[str, FinishReason] = {"interrupted": "cancelled", "max_tokens": "length"}
_FILE_NAMES = "conversation_asset_file_names.json"


def read_chat(entry: dict[str, Any], assets: Assets) -> FoundChat:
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
    # With each node go its parent message, and the thoughts and pictures of the reply so far.
    pending: list[tuple[str, str | None, str, tuple[Picture, ...]]] = [
        (name, None, "", ()) for name in children[None][::-1]
    ]
    while pending:
        name, parent, thoughts, made = pending.pop()
        message = field(nodes[name], "message")
        role, kind = words(message, "author", "role"), words(message, "content", "content_type")
        text, pictures = _text_of(message), _pictures_of(message, assets)
        at = field(message, "create_time")
        if kind == "user_editable_context":
            content = message["content"]
            system = joined(words(content, "user_profile"), words(content, "user_instructions"))
        elif field(message, "metadata", "is_visually_hidden_from_conversation") or role == "system":
            pass
        elif role == "user":
            parent = builder.add(name, parent, "user", text, at=at, pictures=pictures)
            thoughts, made = "", ()
        else:
            made += pictures
            is_answer = role == "assistant" and kind in ("text", "multimodal_text", "")
            is_answer &= words(message, "recipient") in ("all", "")
            thoughts = (
                thoughts if is_answer or kind == "reasoning_recap" else joined(thoughts, text)
            )
            if (is_answer and text.strip()) or (thoughts and _ends_turn(nodes, children[name])):
                model = words(message, "metadata", "model_slug") or words(
                    entry, "default_model_slug"
                )
                ending = _finish_reason(message)
                parent = builder.add(
                    name, parent, "assistant", text * is_answer, thoughts, at, model, made, ending
                )
                thoughts, made = "", ()
        shown[name] = parent
        pending += [(child, parent, thoughts, made) for child in reversed(children[name])]
    if len(shown) < len(nodes):
        raise ValueError("its messages form a loop")
    return builder.finish(
        words(entry, "title"),
        shown.get(words(entry, "current_node")),
        *(entry.get("create_time"), entry.get("update_time")),
        system=system,
        folder="Archived" if entry.get("is_archived") is True else "",
        project=_project_of(entry),
    )


def _project_of(entry: dict[str, Any]) -> Project | None:
    """The export has only its id, which the project's address at ChatGPT shows too."""
    key = words(entry, "gizmo_id") or words(entry, "conversation_template_id")
    if not key.startswith("g-p-"):  # other ids are those of custom GPTs
        return None
    return Project(derived_id("ChatGPT", key), f"ChatGPT project {key[4:12].strip()}".strip())


def _ends_turn(nodes: dict[str, Any], following: list[str]) -> bool:
    return all(words(nodes[name], "message", "author", "role") == "user" for name in following)


def _finish_reason(message: Any) -> FinishReason | None:
    if cut := _CUTS.get(words(message, "metadata", "finish_details", "type")):
        return cut
    return None if words(message, "status") == "in_progress" else "stop"


def _pictures_of(message: Any, assets: Assets) -> tuple[Picture, ...]:
    """An upload is usually listed twice: as an attachment with a name, and as a part."""
    pointed, pictures = _pointers(message), []
    for file in field(message, "metadata", "attachments") or ():
        key, name = words(file, "id"), words(file, "name")
        if key in pointed or words(file, "mime_type").startswith("image/"):
            pictures.append(Picture(file_note(name), name or key, _file(key, assets)))
    for key in _unlisted(message):
        if file := _file(key, assets):
            name = words(assets.table(_FILE_NAMES), file.path.name) or well_formed(file.path.name)
            pictures.append(Picture(IMAGE_NOTE, name, file))
    return tuple(pictures)


def _pointers(message: Any) -> list[str]:
    parts = field(message, "content", "parts") or ()
    return [_pointer(part) for part in parts if "image" in words(part, "content_type")]


def _pointer(part: Any) -> str:
    return words(part, "asset_pointer").rpartition("://")[2]


def _unlisted(message: Any) -> list[str]:
    listed = {words(file, "id") for file in field(message, "metadata", "attachments") or ()}
    return [key for key in _pointers(message) if key not in listed]


def _file(key: str, assets: Assets) -> Asset | None:
    """Its name is the id, with a suffix or the name that it was uploaded under."""
    starts = (f"{key}.", f"{key}-", f"file-{key}.")
    return next((file for start in starts if key for file in assets.starting(start)), None)


def _text_of(message: Any) -> str:
    content = field(message, "content")
    texts = [words(content, "text"), words(content, "content")]
    for thought in field(content, "thoughts") or ():
        texts += [words(thought, "summary"), words(thought, "content")]
    names = [words(file, "name") for file in field(message, "metadata", "attachments") or ()]
    parts, unlisted = field(content, "parts") or [], _unlisted(message)
    for part in [parts] if isinstance(parts, str) else parts:
        if isinstance(part, str):
            texts.append(well_formed(part))
        elif "image" in words(part, "content_type") and _pointer(part) in unlisted:
            texts.append(IMAGE_NOTE)
        else:
            texts.append(words(part, "text"))
    references = field(message, "metadata", "content_references")
    return in_words(joined(*map(file_note, names), *texts), references)
