"""The card of one tool call: what the model asked for, the choice, and what came back."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from backends.protocol.events import Progress
from backends.protocol.messages import CallPart, Chart, Message, ResultPart
from desktop.chat.live_reply import LiveReply
from desktop.chat.tool_loop import Decision
from desktop.common.progress_text import progress_figures
from desktop.tools import wording
from desktop.ui.text.rows import Row, RowView
from desktop.ui.tools.result_views import listing, views_of
from desktop.ui.tools.unfolding import before_growing
from desktop.ui.widgets import (
    STRETCH,
    Bar,
    Button,
    ElidedLabel,
    Fold,
    Frame,
    IconLabel,
    Label,
    clear,
    column,
    row,
    set_tip,
)

_TALLEST_ASKED, _TALLEST = 320, 130


class Card(NamedTuple):
    call: CallPart
    result: ResultPart | None
    state: str
    decide: Callable[[Decision], None] | None = None
    progress: Progress | None = None


def cards_of(turn: Message, live: LiveReply | None) -> Iterator[Card]:
    results, is_next = turn.results, True
    is_running = live and live.settled and turn.parts[-1] is live.settled[-1] and not live.stopped
    for call in turn.calls:
        if call.id in results or not (live and is_running):
            yield Card(call, results.get(call.id), wording.state(call, results.get(call.id)))
            continue
        if live.asking and live.asking.call.id == call.id:
            yield Card(call, None, "Waiting for you", live.asking.decide)
        elif is_next:
            yield Card(call, None, "Running…", progress=live.progress)
        else:
            yield Card(call, None, "Queued")
        is_next = False


class _Own:
    """What the person made of a result. It outlasts the row's widget."""

    chart: Chart | None = None


class CardRow(Row):
    def __init__(self, card: Card) -> None:
        super().__init__(partial(CallView, _Own()), card, 0)


class CallView(RowView):
    def __init__(self, own: _Own) -> None:
        super().__init__()
        self._own = own
        self._title, self._state = ElidedLabel("", "heading"), Label("", "small")
        self._arguments = listing("Arguments", "", _TALLEST)
        self._result = listing("Result", "", _TALLEST)
        self._why = Label("", "caution", wraps=True)
        self._outcome = Frame("row", column(self._result, margins=(0, 8, 0, 0)))
        self._always = always = Button("Always", partial(self._choose, "always"))
        set_tip(always, "Run this tool without asking, in every chat. The Tools page undoes that.")
        once = Button("Allow once", partial(self._choose, "once"), "primary")
        deny = Button("Deny", partial(self._choose, "deny"))
        self._buttons = Frame("", row(once, always, deny, STRETCH))
        self._bar, self._figures = Bar("Progress of the call"), ElidedLabel("", "small")
        self._progress = Frame("", column(self._bar, self._figures, spacing=4))
        self._views, self._chart = column(), column()
        self._viewed: ResultPart | None = None
        self._body = Frame("", column(self._arguments, self._progress, self._outcome))
        self._fold = Fold("Details", self._body)
        self._fold.pressed.connect(lambda: before_growing(self))
        heading = row(IconLabel("tools"), self._title, self._fold, self._state)
        heading.setStretch(1, 1)
        content = (heading, self._body, self._views, self._why, self._buttons)
        card = Frame("card", column(*content, margins=(14, 10, 14, 10)))
        self.setLayout(column(card, self._chart, margins=(0, 6, 0, 8)))

    def show_data(self, data: Card) -> None:
        call, result, self._decide = data.call, data.result, data.decide
        self._title.setText(wording.title(call))
        self._state.setText(data.state)
        self._show_arguments(call, is_asked=data.decide is not None)
        self._progress.setVisible(data.progress is not None)
        if data.progress:
            self._bar.show_share(data.progress.done, data.progress.total)
            self._figures.setText(progress_figures(data.progress))
        said = call.problem
        if result:
            said = "" if result.table or result.sources else result.text
        self._result.show_plain(said)
        self._outcome.setVisible(bool(said) and data.state != wording.OUTCOMES["denied"])
        self._buttons.setVisible(data.decide is not None)
        self._always.setVisible(not wording.is_builtin(call))  # leave is for one address
        folds = bool(result and result.chart)  # the chart says it all
        self._fold.setVisible(folds)
        self._body.setVisible(self._fold.isChecked() or not folds)
        if result != self._viewed:
            self._show_views(result)

    def _show_arguments(self, call: CallPart, is_asked: bool) -> None:
        text, language = wording.listing(call)
        is_address = is_asked and wording.is_builtin(call)
        tallest = _TALLEST_ASKED if is_asked or language else _TALLEST
        self._arguments.tallest = None if is_address else tallest  # no part may be out of sight
        if text != self._arguments.plain_source or is_asked != self._buttons.isVisibleTo(self):
            self._arguments.show_plain("")  # so that it is measured again
            self._arguments.show_plain(text)
            if language:
                from desktop.ui.text import highlight

                lines, _ = highlight.coloured_lines(language, text)
                highlight.paint(self._arguments.document(), lines)
        why = ""
        if is_address:
            from desktop.tools.builtin.web.settings import WHY_ASKED

            why = WHY_ASKED.get(call.name, "")
        self._why.show_text(why)

    def _show_views(self, result: ResultPart | None) -> None:
        self._viewed = result
        clear(self._views)
        for view in views_of(result, self._chart_by_hand) if result else ():
            self._views.addWidget(view)
            view.show()
            if grid := view.focusProxy():  # which gives a table its turn at Tab
                self.setFocusProxy(grid)
        self._show_chart(self._own.chart or (result.chart if result else None))

    def _chart_by_hand(self, chart: Chart) -> None:
        before_growing(self)
        self._own.chart = chart
        self._show_chart(chart)

    def _show_chart(self, chart: Chart | None) -> None:
        clear(self._chart)
        if chart:
            from desktop.ui.tools.chart_view import ChartView

            self._chart.addWidget(view := ChartView(chart))
            view.show()

    def _choose(self, decision: Decision) -> None:
        if self._decide:
            self._decide(decision)
