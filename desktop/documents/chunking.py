"""A file's text as passages, each small enough to be found and quoted by itself."""

from collections.abc import Iterable, Iterator

from desktop.store.attachments import Section

LONGEST = 900  # characters: about 200 tokens, which any embedding model takes whole
_SHORTEST = 200
_BREAKS = ("\n\n", ".\n", "\n", ". ", "。", " ")
_WIDE = 2.5  # a Chinese or Japanese character is about a token


def passages(sections: Iterable[Section]) -> Iterator[Section]:
    """Each has a place. Together they hold all of the text but menus and white space."""
    line = 1
    for section in _merged(each for each in sections if not each.is_menu):
        text, start = section.text, 0
        while start < len(text):
            piece = text[start : _end(text, start)]
            first = line + piece[: len(piece) - len(piece.lstrip())].count("\n")
            last = first + piece.strip().count("\n")
            lines = f"lines {first}–{last}" if first < last else f"line {first}"
            if piece.strip():
                yield Section(piece.strip("\n").rstrip(), section.place or lines, section.heading)
            start, line = start + len(piece), line + piece.count("\n")


def _merged(sections: Iterable[Section]) -> Iterator[Section]:
    """A bare heading, or one short term, says too little alone. Pages are never joined."""
    held = None
    for section in sections:
        is_bare = held and held.text.strip().count("\n") == 0
        if held and len(held.text) < _SHORTEST and (held.place == section.place or is_bare):
            held = Section(held.text + section.text, section.place, section.heading)
            continue
        if held:
            yield held
        held = section
    if held:
        yield held


def _end(text: str, start: int) -> int:
    sample = text[start : start + LONGEST]
    longest = int(LONGEST / _WIDE) if len(sample.encode()) > _WIDE * len(sample) else LONGEST
    if len(text) - start <= longest + _SHORTEST:
        return len(text)
    for mark in _BREAKS:
        if (at := text.rfind(mark, start + longest // 3, start + longest)) >= 0:
            return at + len(mark)
    return start + longest
