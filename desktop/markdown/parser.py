"""The Markdown dialect: CommonMark with tables, task lists and maths, no images, and only `<br>`
of HTML.
"""

import html
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, paragraph
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis, strikethrough
from markdown_it.token import Token

from desktop.markdown import definitions, display_maths, maths, tables
from desktop.markdown.direction import mark_directions
from desktop.markdown.emphasis import beside_cjk
from desktop.markdown.links import is_safe_link

DEEPEST = 24  # a quote takes one level, and a list two
TASK_MARKS = {"[ ] ": "☐", "[x] ": "☑", "[X] ": "☑"}
_TASK = re.compile(r"(<li[^>]*>\s*(?:<p(?: [^>]*)?>)?)(\[[ xX]\] )")
LINE_BREAK = re.compile(r"<br ?/?>(?: *\n)?", re.IGNORECASE)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return is_safe_link(url)


def _image_as_link(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    address = str(tokens[index].attrs["src"])
    return f'<a href="{html.escape(address)}">{html.escape(tokens[index].content or address)}</a>'


def _formula(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    return maths.element(tokens[index].content, tokens[index].meta["display"])


def _link_open(renderer: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    is_empty = tokens[index + 1].type == "link_close"
    words = html.escape(str(tokens[index].attrs["href"])) if is_empty else ""
    return str(renderer.renderToken(tokens, index, *rest)) + words


def _definition(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    return definitions.as_html(tokens[index]) + "\n"


def _fence(renderer: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    info = tokens[index].info.strip()
    caption = f"<p><code>{html.escape(info)}</code></p>\n" if len(info.split()) > 1 else ""
    return caption + str(renderer.fence(tokens, index, *rest))


def formula_block(token: Token, environment: dict[str, Any]) -> str:
    if token.meta["closed"]:
        return f"<p>{inline_html(token.content, environment)}</p>"
    return "<p>" + html.escape(token.content).replace("\n", "<br />") + "</p>"


def _line_break(state: StateInline, silent: bool) -> bool:
    if not (found := LINE_BREAK.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("hardbreak", "br", 0)
    state.pos = found.end()
    return True


def _drop_used_definitions(state: StateCore) -> None:
    if not state.inlineMode:
        state.tokens = definitions.without_used(state.tokens, _whole, state.env)


def _flatten_if_too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """At its own limit, the parser would silently drop the rest of the text."""
    return state.level >= DEEPEST and paragraph(state, start, end, silent)


def _new_parser() -> MarkdownIt:
    # Models break lines on purpose, in poems and addresses, so single line breaks are kept.
    options = {"html": False, "breaks": True, "maxNesting": DEEPEST + 4}
    options |= {"inline_definitions": True, "store_labels": True}
    parser = _Parser("commonmark", options).enable(["table", "strikethrough"])
    blocks, inline = parser.block.ruler, parser.inline.ruler
    blocks.at("table", tables.block_rule, {"alt": ["paragraph", "reference"]})
    blocks.before("table", "too_deep", _flatten_if_too_deep)
    blocks.before(
        "lheading", "formula_block", display_maths.block_rule, {"alt": ["paragraph", "blockquote"]}
    )
    inline.before("escape", "formula", maths.inline_rule)
    inline.before("autolink", "line_break", _line_break)
    inline.at("emphasis", beside_cjk(emphasis.tokenize))
    inline.at("strikethrough", beside_cjk(strikethrough.tokenize))
    parser.core.ruler.after("block", "used_definitions", _drop_used_definitions)
    parser.add_render_rule("image", _image_as_link)
    parser.add_render_rule("link_open", _link_open)
    parser.add_render_rule("fence", _fence)
    parser.add_render_rule("formula", _formula)
    parser.add_render_rule(
        "formula_block", lambda _, tokens, at, __, links: formula_block(tokens[at], links)
    )
    parser.add_render_rule("definition", _definition)
    return parser


_whole = _new_parser()
_blocks_only = _new_parser().disable("inline")


def normalised(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text) if "\r" in text else text


def to_html(text: str) -> str:
    links: dict[str, Any] = {}
    mark_directions(tokens := _whole.parse(normalised(text), links))
    markup = str(_whole.renderer.render(tokens, _whole.options, links))
    return _TASK.sub(lambda m: f"{m[1]}{TASK_MARKS[m[2]]} ", markup)


def block_tokens(text: str, environment: dict[str, Any]) -> list[Token]:
    """Their inline content is not parsed yet. `environment` collects the link definitions."""
    return _blocks_only.parse(text, environment)


def inline_tokens(text: str, environment: dict[str, Any]) -> list[Token]:
    return _whole.parseInline(text, environment)[0].children or []


def inline_html(text: str, environment: dict[str, Any]) -> str:
    if environment.get("references") and "[" in text:
        return str(_whole.renderInline(text, environment))
    return _cached_inline(text)


@lru_cache(maxsize=256)  # a streamed list or table is parsed again with mostly the same cells
def _cached_inline(text: str) -> str:
    return str(_whole.renderInline(text))
