"""The messages that wait above the composer for a reply to finish."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import Qt

from backends.protocol.messages import Message
from desktop.ui.widgets import Button, ElidedLabel, Frame, Label, Scroller, clear, column, row

_SHOWN_CHARACTERS = 300
_MOST_IN_SIGHT = 3
_HEIGHT, _GAP = 36, 4


class QueuedMessages(Scroller):
    def __init__(self, edit: Callable[[int], object], withdraw: Callable[[int], object]) -> None:
        self._rows = column(spacing=_GAP)
        super().__init__("Queue", self._rows)
        self._edit, self._withdraw = edit, withdraw
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.hide()

    def show_messages(self, messages: Sequence[Message]) -> None:
        clear(self._rows)
        for index, message in enumerate(messages):
            self._rows.addWidget(card := self._card(index, message))
            card.show()  # now, or the others would blink
        self.setFixedHeight(max(0, min(len(messages), _MOST_IN_SIGHT) * (_HEIGHT + _GAP) - _GAP))
        self.setVisible(bool(messages))

    def _card(self, index: int, message: Message) -> Frame:
        names = ", ".join(part.name for part in message.attachments)
        line = " · ".join(filter(None, [" ".join(message.text[:_SHOWN_CHARACTERS].split()), names]))
        edit, withdraw = partial(self._edit, index), partial(self._withdraw, index)
        layout = row(
            Label("Queued", "small"),
            ElidedLabel(line),
            Button("", edit, "quiet", "edit", "Edit the queued message"),
            Button("", withdraw, "quiet", "close", "Withdraw the queued message"),
            spacing=6,
            margins=(14, 0, 6, 0),
        )
        layout.setStretch(1, 1)
        card = Frame("queued", layout)
        card.setFixedHeight(_HEIGHT)
        card.setAccessibleName("Queued message")
        card.setAccessibleDescription(line)
        return card
