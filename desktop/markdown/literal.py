"""A person's own text. Only its code is marked up, and a long one is folded in its middle."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_MOST_LINES, _MOST_CHARACTERS = 30, 2400  # that are shown without a fold
_END_LINES, _END_CHARACTERS = 8, 700  # that a fold leaves at each end
_FENCE = re.compile(r"^[ \t]*(`{3,}(?=[^`\n]*$)|~{3,})(.*)$", re.MULTILINE)
_INLINE = re.compile(r"(?<!`)(`{1,3})(?!`).+?(?<!`)\1(?!`)")


class Span(NamedTuple):
    start: int
    end: int
    caption: str | None = None  # what follows the fence, if it is code


def spans_of(text: str) -> list[Span]:
    """Prose and code in turn, without the fences and the blank lines around them."""
    spans: list[Span] = []
    done, opening = 0, None
    for fence in _FENCE.finditer(text):
        if not opening:
            # Tildes also underline headings and compilers' errors, so they need a language.
            opening = fence if fence[1][0] == "`" or fence[2].strip().isalnum() else None
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            if text[opening.end() : fence.start()].strip():
                spans += _prose(text, done, opening.start())
                spans.append(Span(opening.end() + 1, fence.start() - 1, opening[2].strip()))
                done = fence.end()
            opening = None
    if opening and opening[1][0] == "`" and text[opening.end() :].strip():
        code = Span(opening.end() + 1, len(text), opening[2].strip())
        return [*spans, *_prose(text, done, opening.start()), code]
    return [*spans, *_prose(text, done, len(text))] if spans else [Span(0, len(text))]


def _prose(text: str, start: int, end: int) -> list[Span]:
    piece = text[start:end]
    first = end - len(piece.lstrip("\r\n"))
    return [Span(first, start + len(piece.rstrip("\r\n")))] if piece.strip() else []


def inline_code(text: str) -> Iterator[tuple[int, int, int]]:
    """Where each span starts and ends, and how many backticks it has at each end."""
    return ((*found.span(), len(found[1])) for found in _INLINE.finditer(text))


def thirds(text: str) -> list[tuple[int, int]]:
    """The start, the middle to fold away and the end; or all of a text that needs no fold.

    Where a line break parts two, neither has it.
    """
    if len(text) <= _MOST_CHARACTERS and text.count("\n") < _MOST_LINES:
        return [(0, len(text))]
    head, head_gap = _kept(text[:_END_CHARACTERS])
    tail, tail_gap = _kept(text[: -_END_CHARACTERS - 1 : -1])
    last = len(text) - tail
    return [(0, head), (head + head_gap, last - tail_gap), (last, len(text))]


def _kept(text: str) -> tuple[int, int]:
    """How much of a text to keep, and whether a line break follows that."""
    lines = text.split("\n")
    whole = "\n".join(lines[:-1][:_END_LINES])
    if len(lines) > _END_LINES or len(whole) > _END_CHARACTERS // 2:
        return len(whole), 1
    space = text.rfind(" ", _END_CHARACTERS // 2)
    return len(text) if space < 0 else space, 0
