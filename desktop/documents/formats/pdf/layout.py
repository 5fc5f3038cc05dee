"""A page's text as a person reads it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from desktop.documents.formats.pdf import (
    hyphens,
    marks,
    phrases,
    ruled_tables,
    signs,
    tagged_tables,
)
from desktop.documents.formats.pdf.aligned_tables import AlignedTables
from desktop.documents.formats.pdf.annotations import Annotations
from desktop.documents.formats.pdf.bidi import has_right_to_left, is_right_to_left
from desktop.documents.formats.pdf.drawing import Drawing
from desktop.documents.formats.pdf.geometry import placed
from desktop.documents.formats.pdf.lines import WordIndex, mended, with_words
from desktop.documents.formats.pdf.tables import Cell, Claims, Row, Table
from desktop.documents.formats.pdf.visibility import Visibility
from desktop.documents.formats.pdf.words import Line, PageText, Word, is_wide, words_of


@dataclass
class Layout:
    rows: Table
    annotations: Annotations
    rotation: int  # at which the words are upright
    is_leftward: bool
    length: int  # of its own text, without what annotations add
    has_graphics: bool
    has_hidden_text: bool
    share_under_images: float

    @property
    def text(self) -> str:
        rows = [self._row_text(row) for row in self.rows]
        rows += [comment.text for comment in self.annotations.comments]
        return signs.with_plain_boxes("\n".join(rows))

    def _row_text(self, row: Row) -> str:
        cells = [self._cell_text(cell) for cell in row]
        if len(cells) == 1:
            return cells[0]
        return " | ".join(cell.replace("|", "\\|") for cell in cells).rstrip()

    def _cell_text(self, cell: Cell) -> str:
        lines = [phrases.text_of(line, self.is_leftward) for line in cell]
        return "".join(a + _joint(a, b) for a, b in pairwise(lines)) + "".join(lines[-1:])


def _joint(line: str, following: str) -> str:
    if line.endswith(("-", "‐", "\xad")) and line[-2:-1].isalpha():
        return hyphens.CELL_BREAK
    return "" if is_wide(line[-1:]) and is_wide(following[:1]) else " "


def lay_out(page: Any, aligned: AlignedTables, is_tagged: bool) -> Layout:
    shown = page.get_rotation()
    text = PageText(page)
    drawing, paper = Drawing(page, text.upright), placed(text.upright, *page.get_bbox())
    covered = sum(image.width * image.height for image in drawing.images)
    share = covered / max(1, paper.width * paper.height)
    lines = text.lines()
    hidden = Visibility(page, paper, drawing, share > 0.5).hidden(lines)
    if page.get_rotation() != shown:
        page.set_rotation(shown)
    if hidden:
        lines = [[word for word in line if word not in hidden] for line in lines]
    lines = mended(lines)
    own = list(words_of(lines))
    hyphens.mark_soft(page, own, drawing.texts)
    added = Annotations(page, text.upright, lines)
    lines, bars = marks.with_fractions(lines, drawing.across)
    rules = [rule for rule in drawing.across if rule not in bars]
    lines = marks.struck(lines, rules + added.strikes, text)
    lines = marks.with_boxes(with_words(lines, added.words), drawing.small, added.words)
    parts: list[tuple[list[Line], Table]] = [(lines, [])]
    if is_tagged or drawing.down:
        claims = Claims(lines)
        if is_tagged:
            tagged_tables.claim(claims, page, lines, aligned.open_columns)
        ruled_tables.claim(claims, drawing, WordIndex(lines))
        parts = claims.parts()
    breaks = _unspaced_gaps(lines, text, drawing)
    rows = [row for loose, table in parts for row in aligned.rows(loose, breaks) + table]
    return Layout(
        rows,
        added,
        text.rotation,
        is_leftward=has_right_to_left(own) and is_right_to_left(own),
        length=sum(len(word.text) + word.is_spaced for word in own),
        has_graphics=drawing.has_graphics,
        has_hidden_text=added.has_hidden or any(word.text.strip() for word in hidden),
        share_under_images=share,
    )


def _unspaced_gaps(lines: list[Line], text: PageText, drawing: Drawing) -> frozenset[Word]:
    """Where a file types its spaces, a gap with none is between cells, however narrow it is."""
    pairs = (pair for line in lines if not has_right_to_left(line) for pair in pairwise(line))
    narrow = [
        b for a, b in pairs if b.source and 0.2 * b.style.size < b.left - a.right < b.style.size
    ]
    untyped = frozenset(word for word in narrow if not text.is_typed_before(word, drawing.order))
    return untyped if len(untyped) < 0.75 * len(narrow) else frozenset()
