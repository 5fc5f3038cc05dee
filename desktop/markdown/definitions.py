"""Link definitions. Models list their sources in them, so one that no link shows stays in sight."""

import html

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.utils import EnvType


def without_used(tokens: list[Token], parser: MarkdownIt, environment: EnvType) -> list[Token]:
    if not environment.get("references"):
        return tokens
    used = {
        child.meta.get("label")
        for token in tokens
        if token.type in ("inline", "formula_block") and "[" in token.content
        for child in parser.parseInline(token.content, environment)[0].children or ()
    }

    def is_shown_by_a_link(definition: Token) -> bool:
        label = definition.meta["id"]
        is_first = environment["references"][label]["map"] == definition.map
        is_footnote = label.startswith("^")
        return label in used and is_first and not (is_footnote or definition.meta["title"])

    return [each for each in tokens if each.type != "definition" or not is_shown_by_a_link(each)]


def as_html(definition: Token) -> str:
    label, address, title = (html.escape(definition.meta[key]) for key in ("label", "url", "title"))
    return f'<p>[{label}]: <a href="{address}">{address}</a>{f" {title}" if title else ""}</p>'
