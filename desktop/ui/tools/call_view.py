"""The card of one tool call: what the model asked for, the choice, and what came back."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from backends.protocol.events import Progress
from backends.protocol.messages import CallPart, Message, ResultPart
from desktop.chat.live_reply import LiveReply
from desktop.chat.tool_loop import Decision
from desktop.common.progress_text import progress_figures
from desktop.tools import wording
from desktop.ui.text.rows import RowView
from desktop.ui.text_view import TextView
from desktop.ui.theme import code_font
from desktop.ui.widgets import (
    STRETCH,
    Bar,
    Button,
    ElidedLabel,
    Frame,
    IconLabel,
    Label,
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


class CallView(RowView):
    def __init__(self) -> None:
        super().__init__()
        self._title, self._state = ElidedLabel("", "heading"), Label("", "small")
        self._arguments = TextView("Arguments", "listing", _TALLEST)
        self._result = TextView("Result", "listing", _TALLEST)
        for view in (self._arguments, self._result):
            view.setFont(code_font())
        self._outcome = Frame("row", column(self._result, margins=(0, 8, 0, 0)))
        always = Button("Always", partial(self._choose, "always"))
        set_tip(always, "Run this tool without asking, in every chat. The Tools page undoes that.")
        once = Button("Allow once", partial(self._choose, "once"), "primary")
        deny = Button("Deny", partial(self._choose, "deny"))
        self._buttons = Frame("", row(once, always, deny, STRETCH))
        self._bar, self._figures = Bar("Progress of the call"), ElidedLabel("", "small")
        self._progress = Frame("", column(self._bar, self._figures, spacing=4))
        heading = row(IconLabel("tools"), self._title, self._state)
        heading.setStretch(1, 1)
        content = (heading, self._arguments, self._progress, self._outcome, self._buttons)
        card = Frame("card", column(*content, margins=(14, 10, 14, 10)))
        self.setLayout(column(card, margins=(0, 6, 0, 8)))

    def show_data(self, data: Card) -> None:
        self._decide = data.decide
        self._title.setText(wording.title(data.call))
        self._state.setText(data.state)
        self._arguments.tallest = _TALLEST_ASKED if data.decide else _TALLEST
        self._arguments.show_plain(wording.arguments(data.call))
        self._progress.setVisible(data.progress is not None)
        if data.progress:
            self._bar.show_share(data.progress.done, data.progress.total)
            self._figures.setText(progress_figures(data.progress))
        said = data.result.text if data.result else data.call.problem
        self._result.show_plain(said)
        self._outcome.setVisible(bool(said) and data.state != wording.OUTCOMES["denied"])
        self._buttons.setVisible(data.decide is not None)

    def _choose(self, decision: Decision) -> None:
        if self._decide:
            self._decide(decision)
