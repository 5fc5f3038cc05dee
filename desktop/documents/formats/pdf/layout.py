"""A page's text as a person reads it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from desktop.documents.formats.pdf import marks, phrases, ruled_tables, symbols, tagged_tables
from desktop.documents.formats.pdf.aligned_tables import AlignedTables
from desktop.documents.formats.pdf.annotations import Annotations
from desktop.documents.formats.pdf.bidi import has_right_to_left, is_right_to_left
from desktop.documents.formats.pdf.drawing import Drawing
from desktop.documents.formats.pdf.geometry import Matrix, placed
from desktop.documents.formats.pdf.hyphens import CELL_BREAK
from desktop.documents.formats.pdf.lines import WordIndex, mended, with_words
from desktop.documents.formats.pdf.tables import Cell, Claims, Table
from desktop.documents.formats.pdf.visibility import Visibility
from desktop.documents.formats.pdf.words import Line, PageText, Word, words_of


@dataclass
class Layout:
    rows: Table
    annotations: Annotations
    upright: Matrix  # from the page's coordinates to those of the words
    is_leftward: bool
    is_blank: bool
    has_hidden_text: bool
    share_under_images: float

    @property
    def text(self) -> str:
        rows = [" | ".join(map(self._cell_text, row)) for row in self.rows]
        return "\n".join(rows + self.annotations.comments).translate(symbols.BOXES)

    def _cell_text(self, cell: Cell) -> str:
        lines = (phrases.text_of(line, self.is_leftward) for line in cell)
        ended = (
            line + (CELL_BREAK if line.endswith(("-", "\xad")) and line[-2:-1].isalpha() else " ")
            for line in lines
        )
        return "".join(ended).rstrip()


def lay_out(page: Any, aligned: AlignedTables, is_tagged: bool) -> Layout:
    shown = page.get_rotation()
    text = PageText(page)
    drawing, paper = Drawing(page, text.upright), placed(text.upright, *page.get_bbox())
    covered = sum(image.width * image.height for image in drawing.images)
    share = covered / max(1, paper.width * paper.height)
    lines = text.lines()
    hidden = Visibility(page, paper, drawing, share > 0.5).hidden(list(words_of(lines)))
    if page.get_rotation() != shown:
        page.set_rotation(shown)
    if hidden:
        lines = [[word for word in line if word not in hidden] for line in lines]
    lines = mended(lines)
    added = Annotations(page, text.upright, lines)
    lines = marks.with_fractions(lines, drawing.across)
    lines = marks.struck(lines, drawing.across + added.strikes, text)
    lines = marks.with_boxes(with_words(lines, added.words), drawing.small, added.words)
    parts: list[tuple[list[Line], Table]] = [(lines, [])]
    if is_tagged or drawing.down:
        claims = Claims(lines)
        if is_tagged:
            tagged_tables.claim(claims, page, lines)
        ruled_tables.claim(claims, drawing, WordIndex(lines))
        parts = claims.parts()
    breaks = _unspaced_gaps(lines, text)
    rows = [row for loose, table in parts for row in aligned.rows(loose, breaks) + table]
    words = list(words_of(lines))
    is_leftward = has_right_to_left(words) and is_right_to_left(words)
    has_hidden = added.has_hidden or any(word.text.strip() for word in hidden)
    is_blank = not (words or drawing.has_graphics)
    return Layout(rows, added, text.upright, is_leftward, is_blank, has_hidden, share)


def _unspaced_gaps(lines: list[Line], text: PageText) -> frozenset[Word]:
    """Where a file types its spaces, a gap with none is between cells, however narrow it is."""
    gaps = [(a, b) for line in lines for a, b in pairwise(line) if b.is_spaced and b.source]
    typed = {word for _, word in gaps if text.is_typed_before(word)}
    if len(typed) < len(gaps) / 4:
        return frozenset()
    return frozenset(
        b
        for a, b in gaps
        if b not in typed
        and b.left - a.right > 0.2 * b.style.size
        and not has_right_to_left([a, b])
    )
