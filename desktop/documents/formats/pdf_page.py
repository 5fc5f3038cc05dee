"""A page of a PDF as a picture, with the place of a passage on it."""

import ctypes
import io
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from pypdfium2 import raw

from desktop.documents.formats import pdf, refusal
from desktop.documents.formats.pdf import bidi
from desktop.documents.formats.pdf.aligned_tables import AlignedTables
from desktop.documents.formats.pdf.geometry import UPRIGHT, Box, around, moved
from desktop.documents.formats.pdf.layout import Layout, lay_out
from desktop.documents.formats.pdf.words import Line, Word
from desktop.store.attachments import RenderedPage

LONGEST_SIDE = 3000  # pixels
_LONGEST_PASSAGE = 20_000  # letters that are looked for
_SHORTEST_MATCH = 8  # letters, unless it follows on from the last
_NOT_ON_THE_PAGE = re.compile(r"\[Page \d+\]|\[x\]")


def render(data: bytes, page: int, passage: str, width: int) -> RenderedPage:
    with pdf.opened("This PDF", data) as document:
        if not 1 <= page <= len(document):
            raise refusal("This PDF", f"has no page {page}", "Attach it again.")
        sheet = document[page - 1]
        scale = min(max(1, width) / sheet.get_width(), LONGEST_SIDE / max(sheet.get_size()))
        image = sheet.render(scale * (1 - 1e-9)).to_pil()  # which rounds its size up
        image.save(file := io.BytesIO(), "PNG", compress_level=3)
        boxes = []
        if wanted := _letters(_NOT_ON_THE_PAGE.sub("", passage))[:_LONGEST_PASSAGE]:
            layout = lay_out(sheet, AlignedTables(), document.is_tagged())
            lines = _lines(_found(layout, wanted))
            boxes = [_pixels(sheet, layout.rotation, image.size, line) for line in lines]
        return RenderedPage(file.getvalue(), len(document), boxes)


def _letters(text: str) -> str:
    """What is left is the same however the text was marked up, spaced or hyphenated."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text)))


def _spellings(layout: Layout) -> Iterator[tuple[Word, str]]:
    for line in (line for row in layout.rows for cell in row for line in cell):
        for word in bidi.as_read(line, layout.is_leftward):
            yield word, _letters(word.text)
    yield from ((comment, _letters(comment.text)) for comment in layout.annotations.comments)


def _found(layout: Layout, wanted: str) -> Line:
    """In stretches, as a passage that was stored earlier may have its words in another order."""
    spellings = list(_spellings(layout))
    letters = "".join(spelling for _, spelling in spellings)
    owners = [n for n, (_, spelling) in enumerate(spellings) for _ in spelling]
    found: list[int] = []
    done = place = matched = 0
    while done < len(wanted):
        start, length = _longest_match(letters, wanted[done:], place)
        if length >= min(_SHORTEST_MATCH, len(wanted)) or (length > 1 and found and start == place):
            found += range(owners[start], owners[start + length - 1] + 1)
            done, place, matched = done + length, start + length, matched + length
        else:
            done += 1
    is_there = matched > 0.6 * min(len(wanted), len(letters))
    return [spellings[n][0] for n in sorted(set(found))] if is_there else []


def _longest_match(letters: str, wanted: str, place: int) -> tuple[int, int]:
    """For the start of what is wanted: the first from `place` on, or else the first of all."""
    low, high = 0, min(len(wanted), len(letters))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if wanted[:middle] in letters else (low, middle - 1)
    start = letters.find(wanted[:low], place)
    return start if start >= 0 else letters.find(wanted[:low]), low


def _lines(words: Line) -> list[Box]:
    lines: list[Box] = []
    for word in words:
        if (
            lines
            and min(lines[-1].top, word.top) - max(lines[-1].bottom, word.bottom)
            > 0.4 * word.height
        ):
            lines[-1] = around([lines[-1], word])
        else:
            lines.append(word)
    return lines


def _pixels(
    sheet: Any, rotation: int, size: tuple[int, int], box: Box
) -> tuple[int, int, int, int]:
    x, y, corners = ctypes.c_int(), ctypes.c_int(), []
    for corner in (box.edges[:2], box.edges[2:]):
        raw.FPDF_PageToDevice(
            sheet, 0, 0, *size, 0, *moved(UPRIGHT[-rotation % 360], *corner), x, y
        )
        corners.append((min(max(0, x.value), size[0]), min(max(0, y.value), size[1])))
    xs, ys = zip(*corners, strict=True)
    return min(xs), min(ys), max(xs), max(ys)
