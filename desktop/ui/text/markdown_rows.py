"""The rows of one Markdown text, kept in step with it as it grows."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextDocument
from PySide6.QtWidgets import QWidget

from desktop.markdown.blocks import Block, GrowingMarkdown, split_blocks
from desktop.ui.text.block_views import CodeView, ProseView, Shown
from desktop.ui.text.documents import set_markup
from desktop.ui.text.rows import Row, RowView
from desktop.ui.widgets import clear, column


class BlockRow(Row):
    has_text = True

    @property
    def block(self) -> Block:
        block: Block = self.data.block
        return block

    @property
    def lead(self) -> str:  # type: ignore[override]
        block = self.block
        marker = f"{'  ' * (block.depth - 1)}{block.marker} " if block.marker else ""
        return ("\n" if block.joined or block.close else "\n\n") + marker

    def fill(self, document: QTextDocument) -> None:
        if self.block.language is None:
            set_markup(document, self.block.content)
        else:
            document.setPlainText(self.block.content)


class MarkdownRows:
    def __init__(self, name: str) -> None:
        self._name = name
        self._prose_view: Callable[[], RowView] = partial(ProseView, name)
        self._growing = GrowingMarkdown()
        self._text, self._complete = "", True
        self.rows: list[BlockRow] = []

    def show(self, text: str, complete: bool) -> None:
        """A complete text is parsed whole, since its end can define a link used at its start."""
        if (text, complete) == (self._text, self._complete):
            return
        if not text.startswith(self._text):
            self._growing = GrowingMarkdown()
        settled = 0 if complete != self._complete else None
        self._text, self._complete = text, complete
        blocks = split_blocks(text) if complete else self._growing.update(text)
        del self.rows[len(blocks) :]
        if settled is None:
            settled = len(self.rows)
            while settled and self.rows[settled - 1].block is not blocks[settled - 1]:
                settled -= 1
        for index in range(settled, len(blocks)):
            block = blocks[index]
            make = CodeView if block.language is not None else self._prose_view
            if index < len(self.rows) and self.rows[index].make == make:
                row = self.rows[index]
                shown = Shown(block, complete, row.data.whole_code)
                row.set_data(shown)
                row.data = shown  # the very same block, for the test above
            else:
                row = BlockRow(make, Shown(block, complete, partial(self._whole_code, index)), 0)
                row.kind = self._name, block.language is None
                self.rows[index : index + 1] = [row]
            if not row.view:
                row.guess_height(block.content)

    def _whole_code(self, index: int) -> tuple[str, int]:
        first = last = min(index, len(self.rows) - 1)
        while first and self.rows[first].block.joined:
            first -= 1
        while last + 1 < len(self.rows) and self.rows[last].block.goes_on:
            last += 1
        pieces = [row.block.content for row in self.rows[first : last + 1]]
        return "\n".join(pieces), sum(piece.count("\n") + 1 for piece in pieces[: index - first])


class MarkdownView(QWidget):
    """A short text inside another page, with a widget for every block."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name, self._layout = name, column(spacing=0)
        self.setLayout(self._layout)

    def show_markdown(self, text: str) -> None:
        clear(self._layout)
        content = MarkdownRows(self._name)
        content.show(text, complete=True)
        for row in content.rows:
            view = row.make()
            self._layout.addWidget(view)
            view.show_data(row.data)
            if view.text:
                view.text.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents, False)
                view.text.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
