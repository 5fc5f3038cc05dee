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
                else session.status
                if session.is_missing
                else f"You are talking to {session.title}, on this computer."
            )
        elif self.isVisible():
            self._title.setText("Welcome to Homespun")
            self._hint.setText("A model downloads once, and then works offline.")
            self._offer_models()

    def _offer_models(self) -> None:
        manager, trial = self._manager, catalogue.entries()[0]
        self._choices.addWidget(recommendation(manager, self._may_assess))
        if here := [model for model in manager.installed.models if not model.problem]:
            text = f"Use what is on this computer ({count_text(len(here), 'model')})"
            self._add_link(Button(text, manager.list_requested.emit, "quiet"))
        if manager.machine.recommended != trial:
            self._add_link(trial_button(manager))
        self._add_link(Button("More models…", self.browse_requested.emit, "quiet"))

    def _add_link(self, button: Button) -> None:
        self._choices.addWidget(button, 0, Qt.AlignmentFlag.AlignHCenter)


def trial_button(manager: ModelManager) -> Button:
    trial = catalogue.entries()[0]
    text = f"Try a tiny model first ({size_text(trial.gb * 1e9)})"
    return Button(text, partial(manager.download, ModelChoice(trial.name)), "quiet")


def recommendation(manager: ModelManager, may_assess: bool = True) -> Frame:
    """The starter model for this computer, or why none can be named yet."""
    machine = manager.machine
    if machine.recommended:
        return _card(manager, machine.recommended)
    if machine.failure:
        return NoticeCard(machine.failure, [Button("Try again", machine.assess)])
    if may_assess:
        machine.assess()
    bar = Bar("Timing this computer")
    bar.show_share(0, 0)
    finding = Label("Finding the model that suits this computer…", wraps=True)
    return Frame("card", column(finding, bar, spacing=14, margins=(18, 24, 18, 26)))


def _card(manager: ModelManager, entry: catalogue.CatalogueEntry) -> Frame:
    estimate = manager.machine.estimates[entry.name]
    words = max(1, round((estimate.tokens_per_s or 0) * _WORDS_PER_TOKEN))
    figures = f"{size_text(entry.gb * 1e9)} · about {count_text(words, 'word')} a second"
    heading = "The smallest model" if estimate.level == "bad" else "Recommended for this computer"
    about = column(
        Label(heading, "section", wraps=True),
        Label(entry.title, "heading", wraps=True),
        Label(entry.summary, "muted", wraps=True),
        Label(f"{estimate.verdict} · {figures}", estimate.level, wraps=True),
        spacing=4,
    )
    if here := manager.installed.standing_for(ModelChoice(entry.name)):
        use = partial(manager.chat_with, here.choice)
        button = Button("Use it", use, "primary", name=f"Use {entry.title}")
    else:
        get = partial(manager.download, ModelChoice(entry.name))
        button = Button("Download", get, "primary", name=f"Download {entry.title}")
    layout = row(about, button, spacing=12, margins=(18, 16, 18, 16))
    layout.setStretch(0, 1)
    return Frame("card", layout)
