"""A model's Markdown, made fit to stand among other text in a file that any renderer may show."""

import re
from collections.abc import Iterator
from itertools import count

from markdown_it import MarkdownIt
from markdown_it.token import Token

from desktop.markdown.fences import fenced
from desktop.markdown.parser import normalised

# What acts beyond its own place, unless it is in code. The named group takes the backslash.
_HAZARD = re.compile(
    r"\\[\\<!]"  # escaped already
    r"|(?:(?<=[\w}])|(?<=[\w}] ))<[A-Za-z][\w +\\^{}-]*\$"  # an inequality that ends a formula
    r"|(?P<html><(?=[!?]|/?[A-Za-z][A-Za-z0-9-]*+(?:[\s/>]|$)))"
    r"|(?P<image>!(?=\[))"  # a viewer would fetch it
    r"|^[ \t>*+\d.)-]*(?P<definition>\[(?=(?:[^\[\]\\]|\\.)*+\]:))",
    re.MULTILINE | re.DOTALL,
)
_MOST_PASSES = 4
# With tables and without, since a bar in a table's row ends a code span.
_RENDERERS = (MarkdownIt("commonmark"), MarkdownIt("commonmark").enable("table"))
_AS_IF_ESCAPED = tuple(
    MarkdownIt("commonmark", {"html": False}).enable(rules).disable(["reference", "image"])
    for rules in ([], ["table"])
)
_SEQUEL = "\n\n# end"


def contained(text: str) -> str:
    """Its last fence is closed, and its HTML, images and link definitions become text."""
    markdown = text = normalised(text)
    if (last := _AS_IF_ESCAPED[0].parse(text + _SEQUEL)[-1]).type == "fence":
        markdown = text.removesuffix("\n") + "\n" + last.markup
    for _ in range(_MOST_PASSES):  # an escape can change where a code span starts
        if not (places := _hazards(markdown)):
            return markdown if _leaves_the_rest_alone(markdown) else fenced(text)
        markdown = "\\".join(_cut(markdown, places))
    return fenced(text)


def _hazards(text: str) -> list[int]:
    """The parser gives no positions within a line, so each is tagged, and looked for in code."""
    places = [found.start(found.lastgroup) for found in _HAZARD.finditer(text) if found.lastgroup]
    if not places:
        return []
    tag = next(each for number in count() if (each := f"q{number}z") not in text)
    first, *rest = _cut(text, [place + 1 for place in places])
    tagged = first + "".join(f"{tag}{number}z{piece}" for number, piece in enumerate(rest))
    in_code = set.intersection(
        *(set(re.findall(rf"{tag}(\d+)z", _code_in(tagged, parser))) for parser in _AS_IF_ESCAPED)
    )
    return [place for number, place in enumerate(places) if str(number) not in in_code]


def _cut(text: str, places: list[int]) -> list[str]:
    return [text[start:end] for start, end in zip([0, *places], [*places, None], strict=True)]


def _code_in(text: str, parser: MarkdownIt) -> str:
    kinds = ("fence", "code_block", "code_inline")
    return "\n".join(each.content for each in _flat(parser.parse(text)) if each.type in kinds)


def _flat(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from token.children or ()


def _leaves_the_rest_alone(text: str) -> bool:
    """Escaping is not always enough: a renderer drops all that follows a list nested too deeply."""
    for renderer in _RENDERERS:
        links: dict[str, object] = {}
        tokens = renderer.parse(text + _SEQUEL, links)
        has_html = any(token.type.startswith("html") for token in _flat(tokens))
        if has_html or links.get("references") or tokens[-1].type != "heading_close":
            return False
    return True
