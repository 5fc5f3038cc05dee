"""How a block of Markdown looks: prose or code, with its list marker and quote bars."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QRect, Qt, QTimer
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from desktop.ui.text import highlight
from desktop.ui.text.documents import prose_style, set_markup, text_of
from desktop.ui.text.rows import RowView, passive_text
from desktop.ui.text_view import TextView
from desktop.ui.theme import code_font, colours, zoom
from desktop.ui.widgets import STRETCH, Button, CopyButton, ElidedLabel, Frame, column, row

if TYPE_CHECKING:
    from desktop.markdown.blocks import Block

_INDENT, _QUOTE_INDENT = 28, 16
_DEEPEST_INDENT = 240
_IDLE_SHARE = 10  # wait this many times as long as highlighting took before doing it again


class Runnable(NamedTuple):
    toggle: Callable[[], None]
    is_running: bool


class Shown(NamedTuple):
    block: "Block"
    complete: bool  # the whole reply is
    # All the code that this block was cut from, and the line where the block starts in it.
    whole_code: Callable[[], tuple[str, int]]
    run: Runnable | None = None


class _BlockView(RowView):
    text: TextView

    def __init__(self, content: QWidget) -> None:
        super().__init__()
        self._layout = column(content)
        self.setLayout(self._layout)
        self.block: Block | None = None

    def _place(self, block: "Block", top: int) -> None:
        indent = min(
            _DEEPEST_INDENT, round(block.depth * _INDENT * zoom()) + block.quotes * _QUOTE_INDENT
        )
        left, right = (0, indent) if block.right_to_left else (indent, 0)
        bottom = 5 if block.language is not None and not block.goes_on else 0
        self._layout.setContentsMargins(left, top, right, bottom)
        if self.block and (self.block.marker, self.block.quotes) != (block.marker, block.quotes):
            self.update()
        self.block = block

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (block := self.block) or not (block.marker or block.quotes):
            return
        margins, flips = self._layout.contentsMargins(), block.right_to_left

        def placed(x: int, y: int, width: int, height: int) -> QRect:
            return QRect(self.width() - x - width if flips else x, y, width, height)

        with QPainter(self) as painter:
            for level in range(block.quotes):
                painter.fillRect(
                    placed(level * _QUOTE_INDENT, 0, 2, self.height()), QColor(colours().line)
                )
            line = self.text.document().begin().layout().lineAt(0)
            metrics = self.text.fontMetrics()
            drop = (
                round(line.ascent()) - metrics.ascent()
                if line.isValid() and block.language is None
                else 0
            )
            area = placed(
                -40,
                margins.top() + drop,
                32 + max(margins.left(), margins.right()),
                metrics.height(),
            )
            painter.setFont(self.text.font() if block.language is None else self.font())
            painter.setPen(QColor(colours().muted))
            if flips:  # which puts a number's full stop on its left, and mirrors the alignment
                painter.setLayoutDirection(Qt.LayoutDirection.RightToLeft)
            painter.drawText(area, Qt.AlignmentFlag.AlignRight, block.marker)


def space_above(block: "Block") -> int:
    return 0 if block.joined else 3 if block.close else 10


class ProseView(_BlockView):
    def __init__(self, name: str) -> None:
        text = passive_text(name, "prose")
        super().__init__(text)
        self.text = text
        self._waits = False

    def show_data(self, data: Shown) -> None:
        if data.block != self.block:
            if not self.block or self.block.quotes != data.block.quotes:
                self.text.document().setDefaultStyleSheet(prose_style(bool(data.block.quotes)))
            self._place(data.block, space_above(data.block))
            self._render()

    def _render(self) -> None:
        assert self.block is not None
        document = self.text.document()
        waits = set_markup(document, self.block.content, max(100, self.width() - 60))
        has_images = "<formula" in self.block.content  # which say nothing to a screen reader
        self.text.setAccessibleDescription(text_of(document) if has_images else "")
        if waits != self._waits:
            from desktop.ui.text.formulas import typesetter

            ready = typesetter().ready
            ready.connect(self._render) if waits else ready.disconnect(self._render)
            self._waits = waits


class CodeView(_BlockView):
    _shown: Shown

    def __init__(self) -> None:
        self._frame = Frame("code")
        super().__init__(self._frame)
        self.text = passive_text("Code", "listing")
        self.text.setFont(code_font())
        self._language = ElidedLabel("", "small")
        copy = CopyButton(self.code, name="Copy code")
        self._run = Button("Run", self._toggle_run, "quiet", "play", "Run code")
        self._run.hide()
        self._is_running = False
        heading = row(self._language, STRETCH, self._run, copy, margins=(14, 2, 6, 2))
        self._header = Frame("top", heading)
        self._body = column(self.text)
        self._frame.setLayout(column(self._header, self._body, spacing=0))
        self._lines_done = 0
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._highlight)

    def show_data(self, data: Shown) -> None:
        block, before = data.block, self.block
        if not before or (before.joined, before.goes_on) != (block.joined, block.goes_on):
            self._frame.setProperty("joined", block.joined)
            self._frame.setProperty("goes_on", block.goes_on)
            self._frame.style().polish(self._frame)
            self._header.setVisible(not block.joined)
            self._body.setContentsMargins(
                14, 0 if block.joined else 12, 14, 0 if block.goes_on else 10
            )
            self.text.setTabStopDistance(4 * self.text.fontMetrics().horizontalAdvance(" "))
        self._place(block, space_above(block))
        self._language.setText(block.caption or "text")
        self.text.setAccessibleName(f"{block.language} code".strip())
        if before and before.language != block.language:
            self.text.show_plain("")
        if data.complete or not (
            self.text.plain_source and block.content.startswith(self.text.plain_source)
        ):
            self._lines_done = 0
            self._timer.start(0)
        self._shown = data
        self._show_run(data.run)
        self.text.show_plain(block.content)
        if not self._timer.isActive():
            self._timer.start()

    def code(self) -> str:
        return self._shown.whole_code()[0]

    def _show_run(self, run: Runnable | None) -> None:
        if self._run.isHidden() == bool(run):
            self._run.setVisible(bool(run))
        if run and run.is_running != self._is_running:
            self._is_running, verb = run.is_running, "Stop" if run.is_running else "Run"
            self._run.set_icon("stop" if run.is_running else "play")
            self._run.set_label(verb)
            self._run.setAccessibleName(f"{verb} code")

    def _toggle_run(self) -> None:
        if self._shown.run:
            self._shown.run.toggle()

    def _highlight(self) -> None:
        began, (block, complete, whole_code, _) = time.perf_counter(), self._shown
        if not block.language or not self.isVisible():
            return
        skip, first = self._lines_done, 0
        code = block.content.split("\n", skip)[-1]
        # A block on its own may start inside a string, so a finished reply is lexed whole.
        if complete and len((whole := whole_code())[0]) <= highlight.LONGEST_LEXED:
            (code, first), skip = whole, 0
        lines, settled = highlight.coloured_lines(block.language, code)
        highlight.paint(self.text.document(), lines[first:], skip)
        self._lines_done = 0 if complete else skip + settled
        self._timer.setInterval(min(300, round((time.perf_counter() - began) * 1000 * _IDLE_SHARE)))
