"""A file's text as passages, each small enough to be found and quoted by itself.

A passage stays within one page or heading, and ends with a paragraph or a sentence where it can.
"""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import PurePath

from desktop.store.attachments import Section

LONGEST = 900  # characters: about 200 tokens, which any embedding model takes whole
_SHORTEST = 200
_WIDE = 2.5  # a Chinese or Japanese character is about a token
_ALPHABETIC = re.compile("[\u0900-\u17ff]{3}")  # as many bytes, in Indic scripts, Thai and the like
# Where to cut, best first, each with the share of a full passage that must come before it.
_BREAKS = (
    (re.compile(r"(?<![:：])\n[ \t]*\n\s*"), 0.5),  # a colon leads into what follows
    (re.compile(r"[.!?。！？؟।][\"'”’»)]?[ \t]*\n\s*"), 0.6),
    (re.compile(r"[.!?؟।][\"'”’»)]? +(?![a-zа-я\d(\[])|[。！？][”」]?"), 0.5),
    (re.compile(r"(?<!-)\n"), 0.5),
    (re.compile(r"[.;,，；،] *"), 0.6),
    (re.compile(" +"), 0.3),
)
_PROSE_SUFFIXES = ("", ".txt", ".text", ".rst")
_TITLE = re.compile(r"\s*(\w[^\n]{0,299})\n(?:[=\-~*#]{3,}\n|[ \t]*\n)")
# A short line that stands apart, and does not end as a sentence does.
_HEADING = re.compile(r"(?<=\n\n)(?![a-z])(\w[^\n|\t]{0,78}[^\W_])\n(?:[=\-~^]{3,}\n|\n)(?=\s*\S)")
_CELLS = " | "
_LONGEST_HEADER = 200


def passages(name: str, sections: Iterable[Section]) -> Iterator[Section]:
    """Each has a place. Together they hold all of the text but menus and white space."""
    line, kept = 1, [each for each in sections if not each.is_menu]
    is_bare = len(kept) == 1 and not (kept[0].place or kept[0].heading)
    if is_bare and PurePath(name).suffix.lower() in _PROSE_SUFFIXES:
        kept = list(_by_apparent_headings(kept[0].text))
    for section in _merged(kept):
        text, start, header = section.text, 0, ""
        while start < len(text):
            piece = text[start : _end(text, start)]
            first = line + piece[: len(piece) - len(piece.lstrip())].count("\n")
            last = first + piece.strip().count("\n")
            lines = f"lines {first}–{last}" if first < last else f"line {first}"
            if piece.strip():
                goes_on = header and _CELLS in piece.partition("\n")[0]
                heading = _under(section.heading, header if goes_on else "")
                yield Section(piece.strip("\n").rstrip(), section.place or lines, heading)
            start, line = start + len(piece), line + piece.count("\n")
            header = _open_table_header(piece, header)


def _under(*headings: str) -> str:
    return " > ".join(dict.fromkeys(filter(None, headings)))


def _shared(first: str, second: str) -> str:
    levels = zip(first.split(" > "), second.split(" > "), strict=False)
    return _under(*(one for one, _ in takewhile(lambda pair: pair[0] == pair[1], levels)))


def _by_apparent_headings(text: str) -> Iterator[Section]:
    """Plain text has no markup, but a reader still sees its title and its headings."""
    title = found[1].strip() if (found := _TITLE.match(text)) else ""
    start, heading = 0, ""
    for each in _HEADING.finditer(text):
        yield Section(text[start : each.start()], heading=_under(title, heading))
        start, heading = each.start(), each[1]
    yield Section(text[start:], heading=_under(title, heading))


def _merged(sections: Iterable[Section]) -> Iterator[Section]:
    """A bare heading, or one short term, says too little alone. Pages are never joined."""
    held = None
    for section in sections:
        is_short = held is not None and len(held.text) < _SHORTEST
        if held and is_short and _is_one_line(held.text):
            held = Section(held.text + section.text, section.place, section.heading)
        elif held and is_short and held.place == section.place and _fit(held, section):
            heading = _shared(held.heading, section.heading)
            held = Section(held.text + section.text, section.place, heading)
        else:
            yield from [held] if held else []
            held = section
    if held:
        yield held


def _is_one_line(text: str) -> bool:
    return "\n" not in text.strip()


def _fit(first: Section, second: Section) -> bool:
    return first.heading == second.heading or len(first.text) + len(second.text) <= LONGEST


def _open_table_header(piece: str, before: str) -> str:
    """The first row of the table that a piece ends in. Later rows mean little without it."""
    if piece.endswith("\n\n") or _CELLS not in piece:
        return ""
    header = ""
    for row in reversed(piece.rstrip("\n").split("\n")):
        if _CELLS not in row:
            return header
        header = row[:_LONGEST_HEADER]
    return before or header


def size(text: str) -> int:
    """In characters of English that would say as much."""
    return int(len(text) * _width(text))


def _width(text: str) -> float:
    is_wide = len(text.encode()) > _WIDE * len(text) and not _ALPHABETIC.search(text)
    return _WIDE if is_wide else 1


def _end(text: str, start: int) -> int:
    longest = int(LONGEST / _width(text[start : start + LONGEST]))
    left = len(text) - start
    if left <= longest + 2 and len(text[start:].rstrip()) <= longest:
        return len(text)
    # The last two share what is left, so that neither is a scrap.
    most = min(longest, math.ceil(left * 0.75))
    for pattern, share in _BREAKS:
        if found := list(pattern.finditer(text, start + int(most * share), start + most)):
            return found[-1].end()
    return start + most
