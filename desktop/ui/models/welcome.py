"""What an empty chat shows: the first-run recommendation, or an invitation to type."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent

from backends.common.units import count_text, size_text
from desktop.models import catalogue
from desktop.models.model import ModelChoice
from desktop.ui.models.manager import ModelManager
from desktop.ui.notices import NoticeCard
from desktop.ui.widgets import (
    STRETCH,
    Bar,
    Button,
    Frame,
    Label,
    Scroller,
    centred,
    clear,
    column,
    row,
)

_WORDS_PER_TOKEN = 0.75


class Welcome(Scroller):
    browse_requested = Signal()

    def __init__(self, manager: ModelManager) -> None:
        self._title, self._hint = Label("", "title", wraps=True), Label("", "muted", wraps=True)
        self._choices = column(spacing=2)
        content = Frame("", column(STRETCH, self._title, self._hint, 10, self._choices, STRETCH))
        super().__init__("Welcome", centred(content, (24, 16, 24, 16)))
        content.setMaximumWidth(560)
        for label in (self._title, self._hint):
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self._manager, self._may_assess = manager, False
        for part in (manager.session, manager.machine, manager.installed):
            part.changed.connect(self._refresh)

    def start(self) -> None:
        """After the first paint, which timing this computer would delay."""
        self._may_assess = True
        self._refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        session = self._manager.session
        clear(self._choices)
        if session.choice is not None:
            self._title.setText("What is on your mind?")
            self._hint.setText(
                f"Type away. Your message goes as soon as {session.title} is ready."
                if session.busy
                else f"You are talking to {session.title}, on this computer."
            )
        elif self.isVisible():
            self._title.setText("Welcome to Homespun")
            self._hint.setText("A model downloads once, and then works offline.")
            self._offer_models()

    def _offer_models(self) -> None:
        manager, machine, trial = self._manager, self._manager.machine, catalogue.entries()[0]
        if best := machine.recommended:
            self._choices.addWidget(self._card(best))
        elif machine.failure:
            self._choices.addWidget(
                NoticeCard(machine.failure, [Button("Try again", machine.assess)])
            )
        else:
            if self._may_assess:
                machine.assess()
            bar = Bar("Timing this computer")
            bar.show_share(0, 0)
            waiting = column(
                Label("Finding the model that suits this computer…"),
                bar,
                spacing=14,
                margins=(18, 24, 18, 26),
            )
            self._choices.addWidget(Frame("card", waiting))
        if here := [model for model in manager.installed.models if not model.problem]:
            text = f"Use what is on this computer ({count_text(len(here), 'model')})"
            self._add_link(Button(text, manager.list_requested.emit, "quiet"))
        if best != trial:
            text = f"Try a tiny model first ({size_text(trial.gb * 1e9)})"
            self._add_link(
                Button(text, partial(manager.download, ModelChoice(trial.name)), "quiet")
            )
        self._add_link(Button("More models…", self.browse_requested.emit, "quiet"))

    def _add_link(self, button: Button) -> None:
        self._choices.addWidget(button, 0, Qt.AlignmentFlag.AlignHCenter)

    def _card(self, entry: catalogue.CatalogueEntry) -> Frame:
        estimate = self._manager.machine.estimates[entry.name]
        words = max(1, round((estimate.tokens_per_s or 0) * _WORDS_PER_TOKEN))
        figures = f"{size_text(entry.gb * 1e9)} · about {count_text(words, 'word')} a second"
        get = partial(self._manager.download, ModelChoice(entry.name))
        about = column(
            Label("Recommended for this computer", "section", wraps=True),
            Label(entry.title, "heading", wraps=True),
            Label(entry.summary, "muted", wraps=True),
            Label(f"{estimate.verdict} · {figures}", estimate.level, wraps=True),
            spacing=4,
        )
        button = Button("Download", get, "primary", name=f"Download {entry.title}")
        layout = row(about, button, spacing=12, margins=(18, 16, 18, 16))
        layout.setStretch(0, 1)
        return Frame("card", layout)
