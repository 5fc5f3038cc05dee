"""A message's content blocks, and the history that they make."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec
from pydantic import BaseModel, BeforeValidator, Field

from backends.protocol.messages import Part, ReasoningPart, Role, TextPart
from desktop.api import images, request
from desktop.api.dialects.fields import OpenModel
from desktop.api.files import Files, Piece, not_inline, tagged, unsupported_part
from desktop.api.history import HistoryBuilder, history_call
from desktop.api.readings import base64_bytes
from desktop.api.request import Many
from desktop.api.tools import ToolSet

_SILENT = ("tool_addition", "tool_removal", "mcp_tool_listing", "fallback", "redacted_thinking")


def _listed(value: object) -> object:
    """A server tool's result is one block, and a tool's own may be any JSON."""
    if isinstance(value, str | None):
        return value
    return [
        each
        if isinstance(each, dict) and isinstance(each.get("type"), str)
        else {"type": "text", "text": each if isinstance(each, str) else _json(each)}
        for each in (value if isinstance(value, list) else [value])
    ]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


Blocks = Annotated[Many["ContentBlock"], request.as_parts("text"), BeforeValidator(_listed)]


class BlockSource(BaseModel):
    type: str
    data: str | None = None
    media_type: str | None = None
    content: Blocks = Field(default_factory=list)


class ContentBlock(OpenModel):
    type: str
    text: str = ""
    thinking: str = ""
    id: str | None = None
    name: str = ""
    toolset_name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    tool_name: str = ""
    content: Blocks = Field(default_factory=list)
    is_error: bool | None = None
    source: BlockSource | str | None = None
    title: str | None = None
    context: str | None = None

    def pieces(self, files: Files) -> Iterable[Piece]:
        source = self.source if isinstance(self.source, BlockSource) else BlockSource(type="")
        match self.type:
            case "text":
                return [self.text]
            case "image" if source.type == "base64":
                return [images.from_base64(source.data)]
            case "image":
                return [images.from_url(None)]
            case "document" if source.type == "base64":
                name = self.title or "document" + ".pdf" * (source.media_type == "application/pdf")
                return files.document(name, base64_bytes(source.data or ""), self.context)
            case "document" if source.type in ("text", "content"):
                inner = [source.data] if source.data else _pieces(source.content, files)
                return _within("file", inner, name=self.title, context=self.context)
            case "document":
                raise not_inline("document.source")
            case "search_result":
                address = self.source if isinstance(self.source, str) else None
                inner = _pieces(self.content, files)
                return _within("search_result", inner, title=self.title, source=address)
            case "tool_reference":
                return [f"The tool {self.tool_name} can now be called."]
            case "web_fetch_result":
                return _pieces(self.content, files)
            case kind if kind.endswith(("_result", "_error", "_state")):  # of a defined tool
                shown = {
                    k: v for k, v in self.raw.items() if not k.startswith(("encrypted", "cache"))
                }
                return [_json(shown)]
            case kind:
                raise unsupported_part(kind)

    def referenced_tools(self) -> Iterator[str]:
        if self.type == "tool_reference" or self.type.endswith("tool_use"):
            yield self.tool_name or self.name
        if isinstance(found := self.raw.get("tool_references"), list):
            yield from (str(each.get("tool_name")) for each in found if isinstance(each, dict))
        for block in self.content:
            yield from block.referenced_tools()


def _pieces(blocks: list[ContentBlock], files: Files) -> list[Piece]:
    return [piece for block in blocks for piece in block.pieces(files)]


def _within(tag: str, pieces: Iterable[Piece], **attributes: str | None) -> list[Piece]:
    pieces = list(pieces)
    text = "\n".join(each for each in pieces if isinstance(each, str))
    return [tagged(tag, text, **attributes), *(p for p in pieces if not isinstance(p, str))]


def add_turn(
    history: HistoryBuilder,
    role: Role,
    blocks: list[ContentBlock],
    tools: ToolSet,
    files: Files,
    is_last: bool,
) -> None:
    """An assistant's turn may hold a server tool's calls and results, which split it in rounds."""
    words: list[ContentBlock] = []
    thoughts: list[Part] = []
    calls: list[Part] = []

    def end_round() -> None:
        if words or thoughts or calls:
            parts = files.parts(words, is_last and role == "user")
            history.add(role, [*thoughts, *parts, *calls])
        for each in (words, thoughts, calls):
            each.clear()

    for block in blocks:
        if block.type.endswith("tool_result"):
            if role == "assistant":
                end_round()
            failed = [TextPart("Error: ")] if block.is_error else []
            history.add_result(block.tool_use_id, [*failed, *files.parts(block.content)])
        elif block.type.endswith("tool_use") and role == "assistant":
            name = tools.name_of(block.name, block.toolset_name)
            calls.append(history_call(block.id, name, block.input))
        elif block.type == "thinking":
            thoughts += [ReasoningPart(block.thinking)] * (role == "assistant")
        elif block.type not in (*_SILENT, "compaction"):
            words.append(block)
    end_round()
