"""The Run button of a reply's Python blocks, and the output under them, which is never saved."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from backends.protocol.cancel import CancelToken
from desktop.tools.provider import ToolOutput
from desktop.ui.text.block_views import Runnable, Shown
from desktop.ui.text.rows import Row, RowView
from desktop.ui.text_view import TextView
from desktop.ui.theme import code_font
from desktop.ui.widgets import STRETCH, CopyButton, Frame, Label, column, row

StartCode = Callable[[str, Callable[[ToolOutput], None]], CancelToken]

_LANGUAGES = {"python", "python3", "py"}
_TALLEST = 260


class _Output(NamedTuple):
    title: str
    text: str = ""


class _OutputView(RowView):
    def __init__(self) -> None:
        super().__init__()
        self._title = Label("", "small")
        self._text = TextView("Output of the code", "listing", _TALLEST)
        self._text.setFont(code_font())
        self._copy = CopyButton(self._text.toPlainText, name="Copy output")
        self._body = Frame("", column(self._text, margins=(0, 0, 8, 6)))
        self._title.setMinimumHeight(self._copy.sizeHint().height())
        content = column(
            row(self._title, STRETCH, self._copy), self._body, margins=(14, 2, 6, 2), spacing=0
        )
        self.setLayout(column(Frame("card", content), margins=(0, 0, 0, 5)))

    def show_data(self, data: _Output) -> None:
        self._title.setText(data.title)
        self._text.show_plain(data.text)
        self._body.setVisible(bool(data.text))
        self._copy.setVisible(bool(data.text))


class _Run:
    def __init__(self, head: Row, code: str) -> None:
        self.head, self.code = head, code
        self.output: Row | None = None
        self.cancel: CancelToken | None = None  # while it runs

    def show(self, title: str, text: str = "") -> None:
        self.output = self.output or Row(_OutputView, None, 0)
        self.output.set_data(_Output(title, text))

    def stop(self) -> None:
        if self.cancel:
            self.cancel.cancel()
        self.cancel = None


class CodeRuns:
    """Of one finished reply. `changed` gets a block's first row, and its output once it has any."""

    def __init__(self, start: StartCode, changed: Callable[[Row, Row | None], None]) -> None:
        self._start, self._changed = start, changed
        self._runs: dict[Row, _Run] = {}

    def among(self, rows: Sequence[Row]) -> list[Row]:
        """Gives each Python block its button, and puts its output after it."""
        result, run = list[Row](), None
        for each in rows:
            result.append(each)
            if not isinstance(shown := each.data, Shown):
                continue
            if (shown.block.language or "").lower() not in _LANGUAGES:
                continue
            if not shown.block.joined:
                run = self._runs.setdefault(each, _Run(each, shown.whole_code()[0]))
                runnable = Runnable(partial(self._toggle, run), bool(run.cancel))
                if not shown.run or shown.run.is_running != runnable.is_running:
                    each.set_data(shown._replace(run=runnable))
            if run and run.output and not shown.block.goes_on:
                result.append(run.output)
        return result

    def close(self) -> None:
        for run in self._runs.values():
            run.stop()
            run.head.set_data(run.head.data._replace(run=None))

    def _toggle(self, run: _Run) -> None:
        if run.cancel:
            run.stop()
            run.show("Stopped")
        else:
            run.cancel = cancel = self._start(run.code, lambda out: self._finish(run, cancel, out))
            run.show("Running…")
        self._changed(run.head, None)

    def _finish(self, run: _Run, cancel: CancelToken, output: ToolOutput) -> None:
        if run.cancel is cancel:
            run.cancel = None
            run.show("Failed" if output.failed else "Output", output.text)
            self._changed(run.head, run.output)
