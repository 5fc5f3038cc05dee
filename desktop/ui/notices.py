"""Cards that say what happened, with a button for the remedy."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent
from PySide6.QtWidgets import QApplication, QWidget

from backends.protocol.failure import Failure
from desktop.ui.flow import Flow
from desktop.ui.text_view import TextView
from desktop.ui.widgets import Button, CopyButton, Frame, column, discard, row

UNDO_MS = 10_000
_NEWS_MS, _MS_PER_CHARACTER = 4000, 50  # time to notice it, and to read it
_TALLEST_TEXT = 130


def announce(source: QWidget, text: str) -> None:
    """Have a screen reader say `text`."""
    if QAccessible.isActive():
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(source, text))


class NoticeCard(Frame):
    def __init__(self, content: Failure | str, actions: Sequence[QWidget] = ()) -> None:
        is_failure = isinstance(content, Failure)
        super().__init__("failure" if is_failure else "notice")
        self.text = str(content)
        self.expiry: QTimer | None = None
        self.outlasts_a_switch = True
        self.message = message = TextView(
            "Problem" if is_failure else "Notice", "source", _TALLEST_TEXT
        )
        message.show_plain(self.text)
        self.top_row = row(message)
        layout = column(self.top_row, spacing=6, margins=(14, 10, 8, 10))
        if isinstance(content, Failure):
            report = f"{content}\n\n{content.kind}\n{content.details}".strip()
            layout.addLayout(Flow(*actions, CopyButton(lambda: report, "Copy details")))
        elif len(actions) > 1:
            layout.addLayout(Flow(*actions))
        else:
            for action in actions:
                self.top_row.addWidget(action)
        self.setLayout(layout)

    @property
    def is_in_use(self) -> bool:
        focused = QApplication.focusWidget()
        return self.underMouse() or (focused is not None and self.isAncestorOf(focused))


class Notices(Frame):
    """A stack of cards. A new card replaces the one before it on the same topic."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._layout = column(spacing=6, margins=(0, 6, 0, 6))
        self.setLayout(self._layout)
        self.cards: dict[str, NoticeCard] = {}
        self.hide()

    def post(self, topic: str, content: Failure | str, actions: Sequence[Button] = ()) -> None:
        """For a failure, a question or work under way: it stays until it is withdrawn."""
        self.withdraw(topic)
        self.cards[topic] = card = NoticeCard(content, actions)

        def retire() -> None:
            if self.cards.get(topic) is card:  # the action may have posted a newer one
                self.withdraw(topic)

        for action in actions:
            action.clicked.connect(retire)
        dismiss = Button("", lambda: self.withdraw(topic), "quiet", "close", "Dismiss")
        alignment = (
            Qt.AlignmentFlag.AlignTop
            if isinstance(content, Failure) or actions[1:]
            else Qt.AlignmentFlag(0)
        )
        card.top_row.addWidget(dismiss, 0, alignment)
        self._layout.addWidget(card)
        self.show()
        announce(self, card.text)
        self.changed.emit()

    def tell(self, topic: str, content: Failure | str, actions: Sequence[Button] = ()) -> None:
        """For passing news, which goes by itself. An outcome that is a failure stays."""
        self.post(topic, content, actions)
        if isinstance(content, Failure) or not (card := self.cards.get(topic)):
            return

        def expire() -> None:
            if self.cards.get(topic) is card and not card.is_in_use:
                self.withdraw(topic)

        # Deleting the open chat is itself a switch, and its Undo must still be there.
        card.outlasts_a_switch = has_undo = any(each.text().strip() == "Undo" for each in actions)
        time_to_act = UNDO_MS if has_undo else _NEWS_MS if actions else 0
        card.expiry = QTimer(
            card, interval=_NEWS_MS + _MS_PER_CHARACTER * len(content) + time_to_act
        )
        card.expiry.timeout.connect(expire)
        card.expiry.start()

    def clear_passing(self) -> None:
        """News belongs where it was told, and does not follow into another chat or page."""
        if stale := [topic for topic, card in self.cards.items() if not card.outlasts_a_switch]:
            self.withdraw(*stale)

    def withdraw(self, *topics: str) -> None:
        for topic in topics:
            if card := self.cards.pop(topic, None):
                discard(card)
        self.setVisible(bool(self.cards))
        self.changed.emit()
