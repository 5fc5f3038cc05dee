"""How one message looks in the transcript."""

import math

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from backends.units import count_text, duration_text, speed_text
from desktop.progress_text import STAGE_NAMES, progress_figures
from desktop.store.records import ReplyDetails, SavedMessage
from desktop.ui.chat.markdown_view import MarkdownView
from desktop.ui.chat.replies import LiveReply
from desktop.ui.notices import NoticeCard
from desktop.ui.text_view import TextView
from desktop.ui.widgets import (
    STRETCH,
    Button,
    CopyButton,
    ElidedLabel,
    Fold,
    Frame,
    Label,
    clear,
    column,
    row,
    set_tip,
)

_BUBBLE_SHARE = 0.8
_BUBBLE_PADDING = 16
_TALLEST_BUBBLE = 420
_DAMAGED = "This message's record is damaged. What is left of it is shown, and the model skips it."


class MessageView(QWidget):
    def __init__(self, saved: SavedMessage) -> None:
        super().__init__()
        self.saved = saved
        self.unseen = Label(
            "Left out: the chat no longer fits the model's context", "caution", True
        )
        self.unseen.hide()


class UserView(MessageView):
    def __init__(self, saved: SavedMessage) -> None:
        super().__init__(saved)
        name = "Your message" if saved.message.role == "user" else "System message"
        self.view = TextView(name, tallest=_TALLEST_BUBBLE)
        self.view.show_plain(saved.message.text)
        self._bubble = Frame("bubble", row(self.view, margins=(_BUBBLE_PADDING, 12, 16, 8)))
        self.unseen.setAlignment(Qt.AlignmentFlag.AlignRight)
        layout = column(row(STRETCH, self._bubble), self.unseen, spacing=4)
        if saved.damaged:
            layout.addWidget(NoticeCard(_DAMAGED))
        self.setLayout(layout)
        self.setMinimumWidth(1)

    def resizeEvent(self, event: QResizeEvent) -> None:
        widest = int(self.width() * _BUBBLE_SHARE)
        self.view.ensurePolished()
        lines = self.saved.message.text[:4000].expandtabs(12).split("\n")
        natural = max(map(self.view.fontMetrics().horizontalAdvance, lines))
        self._bubble.setFixedWidth(min(widest, math.ceil(natural) + 2 * _BUBBLE_PADDING + 4))


class ReplyView(MessageView):
    regenerate_requested = Signal()
    branch_requested = Signal(int)  # a step to the left or right

    def __init__(self, saved: SavedMessage) -> None:
        super().__init__(saved)
        self._text = ""
        self.is_live = False
        self.thoughts = TextView("Reasoning", "thought")
        quoted = Frame("quote", row(self.thoughts, margins=(14, 0, 0, 0)))
        self.fold = Fold("Thinking…", quoted)
        self.fold.setAccessibleName("Show reasoning")
        self.body = MarkdownView()
        self.status = Label("", "small", wraps=True)
        self._cards = column()

        self._previous = Button(
            "", lambda: self.branch_requested.emit(-1), "quiet", "left", "Previous reply"
        )
        self._next = Button(
            "", lambda: self.branch_requested.emit(1), "quiet", "right", "Next reply"
        )
        self._position = Label("", "small")
        self._branches = Frame("", row(self._previous, self._position, self._next, spacing=0))
        self.speed = ElidedLabel("", "small")
        copy = CopyButton(lambda: self._text, name="Copy reply")
        again = Button("Regenerate", self.regenerate_requested.emit, "quiet", "regenerate")
        self._footer = Frame("", row(self._branches, copy, again, STRETCH, self.speed, spacing=2))
        self.setLayout(
            column(
                self.fold, quoted, self.body, self.status, self._cards, self.unseen, self._footer
            )
        )

    def show_position(self, index: int, count: int) -> None:
        self._branches.setVisible(count > 1)
        self._position.setText(f"{index + 1} / {count}")
        self._previous.setEnabled(index > 0)
        self._next.setEnabled(index < count - 1)

    def show_live(self, reply: LiveReply) -> None:
        self._show_text(reply.text, reply.reasoning, complete=False)
        self.fold.set_label("Thoughts" if reply.text else "Thinking…")
        self._footer.hide()
        status = ""
        if reply.stopped:
            status = "Stopped."
        elif not reply.cancel:
            status = "Waiting for the model. This message goes as soon as one is ready."
        elif reply.progress:
            status = f"{STAGE_NAMES[reply.progress.stage]}… {progress_figures(reply.progress)}"
        elif not reply.text and not reply.reasoning:
            status = "Reading…"
        self.status.show_text(status)

    def show_saved(self, saved: SavedMessage) -> None:
        self.saved = saved
        message, details = saved.message, saved.details
        self._show_text(message.text, message.reasoning, complete=True)
        seconds = details.reasoning_s if details else 0
        self.fold.set_label(f"Thought for {duration_text(seconds)}" if seconds else "Thoughts")
        self.status.show_text(_ending(saved))
        self._footer.show()
        if details and details.tokens:
            self.speed.setText(_speed(details))
            settings = ", ".join(f"{name} {value:g}" for name, value in details.sampling.items())
            made_by = f"{details.model} on {details.engine}, {details.device.upper()}"
            set_tip(self.speed, f"{_speed(details)}\n{made_by}\nseed {details.seed}\n{settings}")
        clear(self._cards)
        if details and details.failure:
            retry = Button("Try again", self.regenerate_requested.emit)
            self._cards.addWidget(NoticeCard(details.failure, [retry]))
        if saved.damaged:
            self._cards.addWidget(NoticeCard(_DAMAGED))

    def _show_text(self, text: str, reasoning: str, complete: bool) -> None:
        self._text, self.is_live = text, not complete
        self.fold.setVisible(bool(reasoning))
        self.thoughts.show_plain(reasoning)
        self.body.setVisible(bool(text))
        self.body.show_markdown(text, complete)


def _speed(details: ReplyDetails) -> str:
    rate = speed_text(details.tokens_per_s)
    first = f"first token {details.first_token_s:.2f} s"
    return f"{count_text(details.tokens, 'token')} · {rate} · {first}"


def _ending(saved: SavedMessage) -> str:
    details = saved.details
    if details is None:
        return "" if saved.message.text else "Homespun closed before this was answered."
    notes = []
    if details.finish_reason is None and not details.failure:
        notes.append("Interrupted before it finished.")
    elif details.finish_reason == "cancelled":
        notes.append("Stopped.")
    elif details.context_full:
        notes.append("Cut off: the context is full. The model menu can set a larger one.")
    elif details.finish_reason == "length":
        notes.append("Cut off at the length limit.")
    elif not saved.message.text and not details.failure:
        notes.append("The model gave an empty answer.")
    if details.dropped_messages:
        left_out = count_text(details.dropped_messages, "message")
        notes.append(f"The model did not see the first {left_out}: they no longer fit its context.")
    return " ".join(notes)
