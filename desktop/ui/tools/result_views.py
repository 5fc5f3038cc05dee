"""The parts of a card that only some results have: a table, what was sent, and web sources."""

import textwrap
from collections.abc import Callable, Iterator
from functools import partial

from PySide6.QtCore import QSize, Qt, QUrl
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QMenu, QSizePolicy, QWidget

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Chart, ResultPart, Table, WebSource
from desktop.markdown.links import is_web_link
from desktop.tools import tables, wording
from desktop.ui.text_view import TextView, open_link
from desktop.ui.theme import code_font
from desktop.ui.tools.unfolding import Unfold
from desktop.ui.widgets import Button, Frame, Label, MenuButton, add_action, column, row, set_tip

_TALLEST = 240
_MOST_LINKS, _MOST_NOTES = 30, 10
_LONGEST_TIP = 400


def listing(name: str, text: str, tallest: int | None = _TALLEST) -> TextView:
    view = TextView(name, "listing", tallest)
    view.setFont(code_font())
    view.show_plain(text)
    return view


def views_of(result: ResultPart, show_chart: Callable[[Chart], None]) -> Iterator[QWidget]:
    if result.sent:
        sent = listing(wording.SENT, wording.visible("\n".join(result.sent)))
        yield Frame("", column(Label(wording.SENT, "section"), sent, spacing=4))
    if pages := wording.pages(result)[:_MOST_LINKS]:
        yield Frame("", column(Label("Sources", "section"), *map(_source_row, pages), spacing=0))
    if result.table:
        from desktop.ui.tools.table_view import TableView

        chart = MenuButton(
            "Chart", partial(_fill_charts, result.table, show_chart), "quiet", "chart"
        )
        chart.setAccessibleName("Chart the table")
        yield TableView(result.table, "Result table", chart)
    if result.table or result.chart:
        notes = tables.notes(result.text)[:_MOST_NOTES]
        yield from (Label(note[:1000], "caution", wraps=True) for note in notes)
    if result.table or result.sources:
        text = "What the model was given"
        given = Unfold(text, text, partial(listing, "Result", result.text))
        yield Frame("", column(given, given.content, spacing=0))


def _fill_charts(table: Table, show: Callable[[Chart], None], menu: QMenu) -> None:
    from desktop.tools.charts.columns import KINDS, chart_of

    for kind in KINDS:
        try:
            add_action(menu, kind.capitalize(), partial(show, chart_of(table, kind)))
        except HomespunError as error:
            add_action(menu, f"{kind.capitalize()}: {error.failure.message}", str).setEnabled(False)


def _source_row(source: WebSource) -> QWidget:
    """The host is shown too, since a page chooses its own title."""
    address = QUrl(source.url)
    link = _Link(wording.visible(" ".join(source.title.split()) or source.url)[:_LONGEST_TIP])
    link.setAccessibleDescription(source.url)
    link.setEnabled(is_web_link(source.url))
    link.clicked.connect(lambda: open_link(address))
    texts = wording.visible(source.url), source.passage
    set_tip(link, "\n".join(textwrap.fill(text[:_LONGEST_TIP], 80) for text in texts).strip())
    host = address.host(QUrl.ComponentFormattingOption.EncodeUnicode)
    line = row(link, Label(host if len(host) <= 40 else f"…{host[-39:]}", "small"))
    return Frame("", line)


class _Link(Button):
    """One line that gives way when room is short."""

    def __init__(self, title: str) -> None:
        super().__init__(title, kind="link")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(40, super().sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def resizeEvent(self, event: QResizeEvent) -> None:
        right = Qt.TextElideMode.ElideRight
        self.set_label(
            self.fontMetrics().elidedText(self.accessibleName(), right, self.width() - 6)
        )
