"""The headings that a PDF's bookmarks give its pages."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from desktop.documents.formats.outline import Outline


def headings(document: Any) -> Iterator[str]:
    """For each page, the part of its bookmarks' paths that holds for the whole page."""
    outline, marks = Outline(), defaultdict[int, list[str]](list)
    for mark in document.get_toc():
        outline.enter(mark.level, mark.get_title())
        if (place := mark.get_dest()) and (index := place.get_index()) is not None:
            marks[index].append(outline.path)
    last = ""
    for index in range(len(document)):
        yield _shared([last, *marks[index]]) or _shared(marks[index])
        last = marks[index][-1] if marks[index] else last


def _shared(paths: list[str]) -> str:
    levels = zip(*(path.split(" > ") for path in paths), strict=False)
    return " > ".join(level[0] for level in takewhile(lambda each: len(set(each)) == 1, levels))
