"""A person's message, as rows that join into one bubble."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QResizeEvent, QTextCharFormat, QTextDocument
from PySide6.QtWidgets import QWidget

from backends.common.units import count_text
from desktop.markdown.literal import Span, inline_code, spans_of, thirds
from desktop.ui.chat.message_views import FoldView
from desktop.ui.text.documents import plain_pieces, span_of
from desktop.ui.text.rows import Row, RowView, passive_text
from desktop.ui.text_view import TextView
from desktop.ui.theme import code_font, colours, zoom
from desktop.ui.widgets import STRETCH, Frame, row

_SHARE = 0.8  # of the column
_PADDING = 16


class Piece(NamedTuple):
    text: str
    joined: bool = False  # to the row above, in the same bubble
    goes_on: bool = False
    code: Span | None = None  # all of the code that it was cut from
    start: int = 0
    source: str = ""  # the whole message


class PieceRow(Row):
    has_text = True

    def fill(self, document: QTextDocument) -> None:
        document.setPlainText(self.data.text)


class BubbleRows:
    """The middle of a long message gets its rows only when it is unfolded."""

    def __init__(self, name: str, text: str, toggle: Callable[[Row], None]) -> None:
        self._name, self._text = name, text
        self._spans, self._thirds = spans_of(text), thirds(text)
        self._made: dict[tuple[int, int], list[Row]] = {}
        self._fold: Row = Row(partial(_FoldView, lambda: toggle(self._fold)), ("", False), 0)

    def rows(self, is_unfolded: bool) -> list[Row]:
        if len(self._thirds) == 1:
            return self._rows_of(self._thirds[0])
        head, middle, tail = self._thirds
        lines = self._text.count("\n", *middle) + 1
        hidden = (lines, "more line") if lines > 9 else (middle[1] - middle[0], "more character")
        self._fold.set_data(("Show less" if is_unfolded else count_text(*hidden), is_unfolded))
        unfolded = self._rows_of(middle) if is_unfolded else []
        return [*self._rows_of(head), self._fold, *unfolded, *self._rows_of(tail)]

    def _rows_of(self, third: tuple[int, int]) -> list[Row]:
        if third not in self._made:
            self._made[third] = list(self._make_rows(*third))
        return self._made[third]

    def _make_rows(self, first: int, last: int) -> Iterator[Row]:
        text, is_folded = self._text, len(self._thirds) > 1
        for span in self._spans:
            low, high = max(first, span.start), min(last, span.end)
            for cut in plain_pieces(text[low:high]) if low <= high else ():
                start, end = low + cut[0], low + cut[1]
                joined = start > self._spans[0].start or first > 0
                goes_on = end < self._spans[-1].end or (is_folded and last < len(text))
                code = None if span.caption is None else span
                piece = Piece(text[start:end], joined, goes_on, code, start, text)
                made = PieceRow(_CodeView if code else partial(_ProseView, self._name), piece, 0)
                made.kind = _CodeView if code else (_ProseView, self._name)
                made.lead = "\n\n" if start == span.start else "\n" * (text[start - 1] == "\n")
                made.guess_height(piece.text)
                yield made


class _BubbleView(RowView):
    def __init__(self, content: QWidget) -> None:
        super().__init__()
        self._inside = row(content)
        self._bubble = Frame("bubble", self._inside)
        self._natural: float | None = None  # the width of a bubble that is one row
        self._shape = False, False
        self.setLayout(row(STRETCH, self._bubble))

    def _join(self, joined: bool, goes_on: bool, top: int = 0, bottom: int = 0) -> None:
        if (joined, goes_on) != self._shape:
            self._shape = joined, goes_on
            self._bubble.setProperty("joined", joined)
            self._bubble.setProperty("goes_on", goes_on)
            self._bubble.style().polish(self._bubble)
        self._inside.setContentsMargins(
            _PADDING, top if joined else 12, _PADDING, bottom if goes_on else 8 + bottom
        )
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        width = int(self.width() * _SHARE)
        if self._natural is not None:
            width = min(width, math.ceil(self._natural) + 2 * _PADDING + 4)
        self._bubble.setFixedWidth(width)


class _ProseView(_BubbleView):
    text: TextView

    def __init__(self, name: str) -> None:
        super().__init__(text := passive_text(name, "prose"))
        self.text = text

    def show_data(self, data: Piece) -> None:
        self.text.show_plain("")  # or the last text's code would keep its look
        self.text.show_plain(data.text)
        has_code, self._natural = _mark_code(self.text.document(), data.text), None
        if has_code and not (data.joined or data.goes_on):
            unwrapped = self.text.document().clone()
            unwrapped.setTextWidth(-1)
            self._natural = unwrapped.idealWidth()
        elif not (data.joined or data.goes_on):
            lines, metrics = data.text.expandtabs(12).split("\n"), self.text.fontMetrics()
            self._natural = max(metrics.horizontalAdvance(line[:400]) for line in lines)
        self._join(data.joined, data.goes_on)


def _mark_code(document: QTextDocument, text: str) -> bool:
    """Backticks turn into padding, so a copy and a search still have them."""
    text = text.replace("\r\n", "\n")  # which Qt counts as one
    if not (spans := list(inline_code(text))):
        return False
    code, font = QTextCharFormat(), code_font()
    font.setPixelSize(round(13 * zoom()))
    code.setFont(font)
    code.setBackground(QColor(colours().background))
    ticks = QTextCharFormat(code)
    ticks.setForeground(QColor(Qt.GlobalColor.transparent))
    ticks.setFontLetterSpacing(50)
    for start, end, count in spans:
        edges = (start, start + count, end - count, end)
        places = (len(text[:edge].encode("utf-16-le")) // 2 for edge in edges)
        for (left, right), style in zip(pairwise(places), (ticks, code, ticks), strict=True):
            span_of(document, left, right).setCharFormat(style)
    return True


class _CodeView(_BubbleView):
    def __init__(self) -> None:
        from desktop.ui.text.block_views import CodeView

        super().__init__(code := CodeView())
        self._code, self.text = code, code.text

    def code(self) -> str:
        return self._code.code()

    def show_data(self, data: Piece) -> None:
        from desktop.markdown.blocks import Block
        from desktop.ui.text.block_views import Shown

        assert data.code is not None
        start, end, caption = data.code
        block = Block(
            data.text,
            next(iter((caption or "").split()), ""),
            caption or "",
            close=True,
            joined=data.start > start,
            goes_on=data.start + len(data.text) < end,
        )

        def whole_code() -> tuple[str, int]:
            return data.source[start:end], data.source.count("\n", start, data.start)

        self._code.show_data(Shown(block, True, whole_code))
        self._join(data.joined, data.goes_on, 2 * (not block.joined), 4 * (not block.goes_on))


class _FoldView(_BubbleView):
    def __init__(self, toggle: Callable[[], None]) -> None:
        super().__init__(fold := FoldView("Show the whole message", toggle))
        self._fold = fold

    def show_data(self, data: tuple[str, bool]) -> None:
        self._fold.show_data(data)
        self._join(True, True, 2, 4)
