"""What lies under a message: how it ended, its other versions, and what can be done with it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import PureWindowsPath
from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QResizeEvent
from PySide6.QtWidgets import QLayout, QMenu, QWidget

from backends.common.units import count_text, speed_text
from backends.protocol.failure import Failure
from backends.protocol.sampling_params import SAMPLING_PARAMS
from desktop.chat.live_reply import LiveReply
from desktop.chat.service import can_continue
from desktop.chat.tool_loop import MOST_ROUNDS
from desktop.common.progress_text import STAGE_NAMES, progress_figures
from desktop.models.catalogue import friendly_title
from desktop.store.records import ReplyDetails, SavedMessage
from desktop.ui.flow import Flow
from desktop.ui.notices import NoticeCard
from desktop.ui.text.rows import RowView
from desktop.ui.widgets import (
    STRETCH,
    Button,
    CopyButton,
    Frame,
    Label,
    MenuButton,
    add_action,
    clear,
    column,
    remember_focus,
    row,
    set_tip,
)

Act = Literal[
    "previous",
    "next",
    "edit",
    "regenerate",
    "continue",
    "tokens",
    "unloop",
    "reuse",
    "save",
    "here",
    "answer",
    "fork",
    "delete",
    "speak",
]
_DAMAGED = "This message's record is damaged. What is left of it is shown, and the model skips it."
_LOOPING = "This reply seems to be repeating itself."
_UNSEEN = "Left out: the chat no longer fits the model's context"
_SHORTEST_NAME = 110  # pixels; the buttons wrap rather than leave it less


@dataclass(frozen=True)
class Foot:
    saved: SavedMessage
    position: tuple[int, int]  # among its siblings, from 1, and how many they are
    status: str = ""
    is_live: bool = False
    looping: bool = False
    unseen: bool = False
    is_unanswered: bool = False
    shows_tokens: bool | None = None  # None if it has no record of them
    unsaved: Failure | None = None
    acts: bool = True
    runs_elsewhere: bool = False


class Footer(RowView):
    """Its buttons are costly to make, so they stay for the next message that has the same."""

    _data: Foot

    def __init__(
        self, act: Callable[[str, Act], None], fill_more: Callable[[str, QMenu], None]
    ) -> None:
        """Both are called with the message's id."""
        super().__init__()
        self._act, self._fill_more = act, fill_more
        self._fit_about: Callable[[], None] | None = None
        self._shape: object = None
        self._notes, self._buttons = column(spacing=4), column()
        self.setLayout(column(self._notes, self._buttons, spacing=4))

    def show_data(self, data: Foot) -> None:
        refocus = remember_focus(self)
        self._data, is_reply = data, data.saved.message.role == "assistant"
        clear(self._notes)
        side = Qt.AlignmentFlag.AlignLeft if is_reply else Qt.AlignmentFlag.AlignRight
        for text, kind in ((data.status, "small"), (_UNSEEN * data.unseen, "caution")):
            if text:
                _add(self._notes, label := Label(text, kind, wraps=True))
                label.setAlignment(side)
        for card in self._cards(data):
            _add(self._notes, card)
        if (shape := _shape_of(data)) != self._shape:
            clear(self._buttons)
            self._shape, self._fit_about = shape, None
            if shape:
                make = self._reply_buttons if is_reply else self._message_buttons
                _add(self._buttons, make(data))
        if self._fit_about:
            self._fit_about()
        refocus()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._fit_about and event.size().width() != event.oldSize().width():
            self._fit_about()

    def _button(
        self, text: str, act: Act, icon: str = "", name: str = "", kind: str = "quiet"
    ) -> Button:
        return Button(text, lambda: self._act(self._data.saved.id, act), kind, icon, name)

    def _cards(self, data: Foot) -> list[NoticeCard]:
        cards, details = [], data.saved.details
        if data.unsaved:
            cards.append(
                NoticeCard(data.unsaved, [self._button("Save this reply", "save", kind="")])
            )
        elif details and details.failure and not data.is_live:
            buttons = [self._button("Try again", "regenerate", kind="")]
            if details.failure.kind == "peer":
                buttons.append(self._button("Run on this computer", "here", kind=""))
            cards.append(NoticeCard(details.failure, buttons))
        if data.looping:
            text = "Stop and retry" if data.is_live else "Retry"
            cards.append(NoticeCard(_LOOPING, [self._button(text, "unloop", kind="")]))
        return cards + ([NoticeCard(_DAMAGED)] if data.saved.damaged else [])

    def _versions(self, data: Foot, noun: str) -> list[QWidget]:
        index, count = data.position
        if count < 2 or not data.acts:
            return []
        previous = self._button("", "previous", "left", f"Previous {noun}")
        following = self._button("", "next", "right", f"Next {noun}")
        previous.setEnabled(index > 1)
        following.setEnabled(index < count)
        return [previous, Label(f"{index} / {count}", "small"), following]

    def _more(self, noun: str) -> MenuButton:
        more = MenuButton(
            "", lambda menu: self._fill_more(self._data.saved.id, menu), "quiet", "more"
        )
        more.setAccessibleName(f"More for this {noun}")
        set_tip(more, "More")
        return more

    def _message_buttons(self, data: Foot) -> Frame:
        copy = CopyButton(lambda: self._data.saved.message.text, "", "Copy message")
        buttons = [*self._versions(data, "version"), copy]
        if data.acts:
            buttons += [self._button("", "edit", "edit", "Edit message"), self._more("message")]
        if data.acts and data.is_unanswered:
            buttons.insert(0, self._button("Answer", "answer", "regenerate", "Answer this message"))
        return Frame("", row(STRETCH, *buttons, spacing=0))

    def _reply_buttons(self, data: Foot) -> Frame:
        saved, details = data.saved, data.saved.details
        buttons = [
            *self._versions(data, "reply"),
            CopyButton(lambda: self._data.saved.message.text, name="Copy reply"),
        ]
        if data.acts:
            buttons += [
                self._button("Edit", "edit", name="Edit reply"),
                self._button("Regenerate", "regenerate"),
            ]
            if can_continue(saved):
                buttons.append(self._button("Continue", "continue"))
        if data.acts and data.shows_tokens is not None:
            buttons.append(tokens := self._button("Tokens", "tokens"))
            tokens.setCheckable(True)
            tokens.setChecked(data.shows_tokens)
        buttons.append(self._button("", "speak", "speaker", "Read aloud"))
        if data.acts:
            buttons.append(self._more("reply"))
        layout = row(Flow(*buttons, spacing=0), spacing=0)
        layout.setStretch(0, 1)
        if details and (details.tokens or details.model):
            about = MenuButton("About this reply", self._fill_about, "quiet")
            self._fit_about = partial(self._label_about, about, buttons)
            layout.addWidget(about, 0, Qt.AlignmentFlag.AlignTop)
        return Frame("", layout)

    def _label_about(self, about: Button, beside: list[QWidget]) -> None:
        """The speed gives way before the model's name does."""
        details = self._data.saved.details or ReplyDetails()
        metrics, name = about.fontMetrics(), model_label(details.model)
        taken = sum(each.sizeHint().width() for each in beside)
        room = max(_SHORTEST_NAME, self.width() - taken - 24)
        speeds = [speed_summary(details), speed_text(details.tokens_per_s)] * bool(details.tokens)
        labels = [" · ".join(filter(None, [name, speed])) for speed in speeds]
        fitting = (label for label in labels if metrics.horizontalAdvance(label) <= room)
        shortest = metrics.elidedText(name or labels[-1], Qt.TextElideMode.ElideMiddle, room)
        about.set_label(next(fitting, shortest))
        about.setAccessibleDescription(whole := next(iter(labels), name))
        set_tip(about, whole)

    def _fill_about(self, menu: QMenu) -> None:
        saved = self._data.saved
        lines = about_lines(details := saved.details or ReplyDetails())
        for line in lines:
            fitted = menu.fontMetrics().elidedText(line, Qt.TextElideMode.ElideMiddle, 600)
            add_action(menu, fitted, lambda: None).setEnabled(False)
        menu.addSeparator()
        add_action(
            menu,
            "Copy these details",
            lambda: QGuiApplication.clipboard().setText("\n".join(lines)),
        )
        if details.sampling:
            add_action(
                menu, "Use these settings and this seed", partial(self._act, saved.id, "reuse")
            )


def _add(layout: QLayout, widget: QWidget) -> None:
    layout.addWidget(widget)
    widget.show()  # now, so that the row is measured with it


def _shape_of(data: Foot) -> tuple[object, ...]:
    """All that decides which buttons a footer has."""
    if data.is_live:
        return ()
    saved, details = data.saved, data.saved.details
    kind = (
        saved.message.role,
        can_continue(saved),
        bool(details and (details.tokens or details.model)),
    )
    return *kind, data.position, data.acts, data.shows_tokens, data.is_unanswered


@lru_cache(maxsize=32)
def model_label(name: str) -> str:
    """With its quantisation, since two of one model answer differently."""
    title = friendly_title(name) if name else ""
    tag = PureWindowsPath(name).name.partition(":")[2].removesuffix("latest")
    return " ".join((title if tag in title else f"{title} {tag}").split())


def speed_summary(details: ReplyDetails) -> str:
    rate, first = speed_text(details.tokens_per_s), f"first token {details.first_token_s:.2f} s"
    return f"{count_text(details.tokens, 'token')} · {rate} · {first}"


def about_lines(details: ReplyDetails) -> list[str]:
    settings = [
        f"{SAMPLING_PARAMS[name].label} {value:g}"
        for name, value in details.sampling.items()
        if name in SAMPLING_PARAMS
    ]
    lines = [
        details.model,
        f"{details.engine} on {details.device.upper()}" * bool(details.engine),
        " · ".join(settings[:4]),
        " · ".join(settings[4:]) + " · Temperature last" * details.temperature_last,
        f"Seed {details.seed}" * (details.seed is not None),
        speed_summary(details) * bool(details.tokens),
    ]
    return list(filter(None, lines))


def live_status(reply: LiveReply) -> str:
    if reply.stopped:
        return "Stopped."
    if not reply.cancel:
        if not reply.held_up_by:
            return "Waiting for the last reply to stop…"
        return f"{reply.held_up_by} This message is answered as soon as a model is ready."
    if reply.calling:
        return f"Writing a tool call… {count_text(reply.calling, 'character')}"
    if len((shown := reply.shown).results) < len(shown.calls) and reply.settled:
        return ""  # its card says what is going on
    if reply.progress:
        return f"{STAGE_NAMES[reply.progress.stage]}… {progress_figures(reply.progress)}"
    return "" if reply.text or reply.reasoning else "Reading…"


def ending(saved: SavedMessage) -> str:
    details = saved.details
    if details is None:
        is_unanswered = saved.message.role == "assistant" and not saved.message.text
        return "Homespun closed before this was answered." * is_unanswered
    notes = ["Edited by you."] * details.edited
    if details.finish_reason is None and not details.failure:
        notes.append("Interrupted before it finished.")
    elif details.finish_reason == "cancelled":
        notes.append("Stopped.")
    elif details.finish_reason == "tool_calls":
        is_waiting = len(saved.message.results) < len(saved.message.calls)
        paused = f"Paused after {MOST_ROUNDS} rounds of tool calls."
        notes.append("Interrupted during a tool call." if is_waiting else paused)
    elif details.context_full:
        notes.append("Cut off: the context is full. The model menu can set a larger one.")
    elif details.finish_reason == "length":
        notes.append("Cut off at the length limit.")
    elif not saved.message.text and not details.failure:
        notes.append("The model gave an empty answer.")
    if details.summarised_messages:
        summarised = count_text(details.summarised_messages, "message")
        notes.append(f"The model saw a summary of the first {summarised}.")
    if details.dropped_messages:
        which = "next" if details.summarised_messages else "first"
        left_out = f"{which} {count_text(details.dropped_messages, 'message')}"
        notes.append(f"The model did not see the {left_out}: they no longer fit its context.")
    return " ".join(notes)
