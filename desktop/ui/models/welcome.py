"""What an empty chat shows: the first-run choice of a model, or an invitation to type."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent

from desktop.models import catalogue
from desktop.ui.models.machine import Machine
from desktop.ui.models.rows import starter_row
from desktop.ui.models.session import ModelSession
from desktop.ui.widgets import STRETCH, Button, Frame, Label, Scroller, centred, clear, column, row


class Welcome(Scroller):
    browse_requested = Signal()

    def __init__(self, session: ModelSession, machine: Machine) -> None:
        self._title, self._hint = Label("", "title", wraps=True), Label("", "muted", wraps=True)
        self._cards = column()
        more = Button(
            "More models, or one of your own…", lambda: self.browse_requested.emit(), "quiet"
        )
        self._choices = Frame("", column(10, self._cards, row(STRETCH, more, STRETCH)))
        content = Frame("", column(STRETCH, self._title, self._hint, self._choices, STRETCH))
        super().__init__("Welcome", centred(content, (24, 16, 24, 16)))
        content.setMaximumWidth(560)
        for label in (self._title, self._hint):
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self._session, self._machine = session, machine
        session.changed.connect(self._refresh)
        machine.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        session = self._session
        self._choices.setVisible(session.choice is None)
        clear(self._cards)
        if session.choice is not None:
            self._title.setText("What is on your mind?")
            self._hint.setText(
                f"Type away. Your message goes as soon as {session.title} is ready."
                if session.busy
                else f"You are talking to {session.title}, on this computer."
            )
        elif self.isVisible():
            self._title.setText("Welcome to Homespun")
            self._hint.setText("Choose a model. It downloads once, and then works offline.")
            self._machine.look_for_gpus()
            best = self._machine.recommended
            for entry in {e.name: e for e in (best, catalogue.entries()[0])}.values():
                note = Label("Recommended" if entry is best else "", "good")
                self._cards.addWidget(
                    Frame("card", starter_row(entry, session, note, entry is best))
                )
