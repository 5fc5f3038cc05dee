"""A style sheet's rules for a desktop screen, cut down to what can change a page's meaning."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import tinycss2

Declarations = tuple[tuple[str, str, bool], ...]  # a property, its value, and "!important"

_WINDOW_PX, _DEEPEST = 1280, 8
_WANTED = re.compile(
    r"display|visibility|opacity|color|font(-size|-family|-variant-position)?|list-style-type"
    r"|text-(decoration|indent)|vertical-align|white-space|position|left|top|clip(-path)?"
    r"|(max-)?(height|width)|overflow|padding-(top|bottom)|background(-image)?"
    r"|animation|transition|transform|text-shadow"
)
_ALIASES = {
    "text-decoration-line": "text-decoration",
    "background-color": "background",
    "-webkit-text-stroke": "text-shadow",  # either gives white letters an edge
    "overflow-y": "overflow",
    "animation-name": "animation",
    "transition-property": "transition",
    "list-style": "list-style-type",
}
_PICTURE = re.compile(r"(url|gradient)\(")
_WIDTH = re.compile(
    r"\((min|max)?-?(?:device-)?width *([:<>])=? *(\d{1,9}(?:\.\d{1,9})?)(px|r?em) *\)"
)


class Rule(NamedTuple):
    selector: str
    names: frozenset[str]  # each `.class` and `#id` that the page must have
    subject: str  # one of them that the styled element itself has, if any
    declarations: Declarations


@functools.lru_cache(maxsize=16)  # a book's chapters share their sheets
def sheet(text: str) -> tuple[Rule | str, ...]:
    """A string is the address of a sheet that it imports."""
    return tuple(_rules(tinycss2.parse_stylesheet(text), [], 0))


@functools.lru_cache(maxsize=4096)
def inline(text: str) -> Declarations:
    return _declarations(tinycss2.parse_blocks_contents(text))


def suits_screen(media: str) -> bool:
    def width(found: re.Match[str]) -> str:
        is_reached = float(found[3]) * (1 if found[4] == "px" else 16) <= _WINDOW_PX
        return " all " if is_reached == (found[1] == "min" or found[2] == ">") else " unmet "

    queries = (query.split() for query in _WIDTH.sub(width, media.lower()).split(","))
    return any(
        (set(words) <= {"not", "only", "screen", "all", "and"}) != (words[:1] == ["not"])
        for words in queries
    )


def _rules(nodes: list[Any], selectors: list[Any], depth: int) -> Iterator[Rule | str]:
    if selectors and (declarations := _declarations(nodes)):
        yield from (_rule(tokens, declarations) for tokens in _split(selectors))
    for node in nodes if depth < _DEEPEST else ():
        keyword = getattr(node, "lower_at_keyword", "")
        if node.type == "qualified-rule" and not selectors:
            yield from _rules(tinycss2.parse_blocks_contents(node.content), node.prelude, depth + 1)
        elif keyword == "import":
            found = re.match(r"""(?:url)?[("']++([^()"']+)["')]++(.*)""", _source(node.prelude))
            if found and suits_screen(found[2]):
                yield found[1]
        elif keyword and node.content and _holds(keyword, _source(node.prelude)):
            yield from _rules(tinycss2.parse_blocks_contents(node.content), selectors, depth + 1)


def _holds(keyword: str, condition: str) -> bool:
    if keyword == "media":
        return suits_screen(condition)
    return keyword == "layer" or (keyword == "supports" and not condition.startswith("not"))


def _split(selectors: list[Any]) -> list[list[Any]]:
    groups: list[list[Any]] = [[]]
    for token in selectors:
        if token == ",":
            groups.append([])
        elif token.type != "comment":
            groups[-1].append(token)
    return groups


def _rule(tokens: list[Any], declarations: Declarations) -> Rule:
    names, subject, before = set(), "", None
    for token in tokens:
        if token.type == "whitespace":
            before = token
            continue
        if token in (">", "+", "~") or getattr(before, "type", "") == "whitespace":
            subject = ""
        if token.type == "hash" or (token.type == "ident" and before == "."):
            subject = ("#" if token.type == "hash" else ".") + token.value.lower()
            names.add(subject)
        before = token
    return Rule(_source(tokens), frozenset(names), subject, declarations)


def _declarations(nodes: list[Any]) -> Declarations:
    found = []
    for node in nodes:
        name = _ALIASES.get(node.lower_name, node.lower_name) if node.type == "declaration" else ""
        if _WANTED.fullmatch(name):
            found.append((name, value := _source(node.value).lower(), node.important))
            if name == "background" and _PICTURE.search(value):  # a later colour lies under it
                found.append(("background-image", value, node.important))
    return tuple(found)


def _source(tokens: list[Any]) -> str:
    return str(tinycss2.serialize(each for each in tokens if each.type != "comment")).strip()
