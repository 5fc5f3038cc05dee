"""The Markdown dialect: CommonMark with tables, task lists and maths, but no HTML or images."""

import html
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, paragraph
from markdown_it.token import Token

from desktop.markdown import maths
from desktop.markdown.links import is_safe_link

DEEPEST = 24  # a quote takes one level, and a list two
TASK_MARKS = {"[ ] ": "☐", "[x] ": "☑", "[X] ": "☑"}


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return is_safe_link(url)


def _image_as_link(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    address = str(tokens[index].attrs["src"])
    return f'<a href="{html.escape(address)}">{html.escape(tokens[index].content or address)}</a>'


def _formula(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    return maths.element(tokens[index].content, tokens[index].meta["display"])


def formula_block(token: Token) -> str:
    if token.meta["closed"]:
        return f"<p>{maths.element(token.content[2:-2], True)}</p>"
    return "<p>" + html.escape(token.content).replace("\n", "<br />") + "</p>"


def _flatten_if_too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """At its own limit, the parser would silently drop the rest of the text."""
    return state.level >= DEEPEST and paragraph(state, start, end, silent)


def _new_parser() -> MarkdownIt:
    # Models break lines on purpose, in poems and addresses, so single line breaks are kept.
    parser = _Parser(
        "commonmark", {"html": False, "breaks": True, "maxNesting": DEEPEST + 4}
    ).enable(["table", "strikethrough"])
    parser.inline.ruler.before("escape", "formula", maths.inline_rule)
    parser.block.ruler.before(
        "fence", "formula_block", maths.block_rule, {"alt": ["paragraph", "blockquote", "list"]}
    )
    parser.block.ruler.before("table", "too_deep", _flatten_if_too_deep)
    parser.add_render_rule("image", _image_as_link)
    parser.add_render_rule("formula", _formula)
    parser.add_render_rule("formula_block", lambda _, tokens, at, *__: formula_block(tokens[at]))
    return parser


_whole = _new_parser()
_blocks_only = _new_parser().disable("inline")


def normalised(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text) if "\r" in text else text


def to_html(text: str) -> str:
    markup = str(_whole.render(maths.hide_pipes(normalised(text)))).replace(maths.PIPE, "|")
    return re.sub(r"(<li>\s*(?:<p>)?)(\[[ xX]\] )", lambda m: f"{m[1]}{TASK_MARKS[m[2]]} ", markup)


def block_tokens(text: str, environment: dict[str, Any]) -> list[Token]:
    """Their inline content is not parsed yet. `environment` collects the link definitions."""
    return _blocks_only.parse(maths.hide_pipes(text), environment)


def inline_html(text: str, environment: dict[str, Any]) -> str:
    if environment.get("references") and "[" in text:
        return str(_whole.renderInline(text, environment)).replace(maths.PIPE, "|")
    return _cached_inline(text)


@lru_cache(maxsize=256)  # a streamed list or table is parsed again with mostly the same cells
def _cached_inline(text: str) -> str:
    return str(_whole.renderInline(text)).replace(maths.PIPE, "|")
