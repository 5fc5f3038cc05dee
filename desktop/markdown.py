"""Markdown from a model, made safe: it never becomes HTML of its own, and never loads anything."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token


def is_safe_link(address: str) -> bool:
    return bool(re.match(r"(https?://|mailto:)", address.strip(), re.IGNORECASE))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return is_safe_link(url)


def _image_as_link(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    address = str(tokens[index].attrs["src"])
    return f'<a href="{html.escape(address)}">{html.escape(tokens[index].content or address)}</a>'


def _cell_open(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    # Qt drops a table's borders when a cell has a style, so alignment goes in the old attribute.
    side = str(tokens[index].attrs.get("style", "left")).rpartition(":")[2]
    return f'<{tokens[index].tag} align="{side}">'


# Models break lines on purpose, in poems and addresses, so single line breaks are kept.
_parser = _Parser("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
_parser.add_render_rule("image", _image_as_link)
_parser.add_render_rule("th_open", _cell_open)
_parser.add_render_rule("td_open", _cell_open)
_parser.add_render_rule("table_open", lambda *_: '<table width="100%" cellspacing="0">')


def to_html(text: str) -> str:
    return str(_parser.render(text))


@dataclass(frozen=True)
class Block:
    """One top-level block. `content` is source code if `language` is set, and else HTML."""

    line: int
    content: str
    language: str | None = None


def split_blocks(text: str, first_line: int = 0) -> list[Block]:
    environment: dict[str, Any] = {}
    blocks, pending = [], []
    for token in _parser.parse(text, environment):
        pending.append(token)
        if token.level or token.nesting == 1:
            continue
        line = first_line + (pending[0].map or [0])[0]
        if token.type in ("fence", "code_block"):
            language = next(iter(token.info.split()), "")
            blocks.append(Block(line, token.content.removesuffix("\n"), language))
        else:
            rendered = _parser.renderer.render(pending, _parser.options, environment)
            blocks.append(
                Block(line, rendered.replace("\n</code></pre>", "</code></pre>").rstrip())
            )
        pending = []
    return blocks


class GrowingMarkdown:
    """The blocks of a text that grows at its end. Only the last two are parsed again."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []

    def update(self, text: str) -> list[Block]:
        # The last block may yet turn out to continue the one before it, as a list's next item does.
        settled = self.blocks[:-2]
        line = self.blocks[-2].line if settled else 0
        tail = re.sub(r"\r\n?", "\n", text).split("\n", line)[-1]
        self.blocks = settled + split_blocks(tail, line)
        return self.blocks
