"""What lies under a message: how it ended, its other versions, and what can be done with it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QMenu, QWidget

from backends.common.units import count_text, speed_text
from backends.protocol.failure import Failure
from backends.protocol.sampling_params import SAMPLING_PARAMS
from desktop.chat.live_reply import LiveReply
from desktop.chat.service import can_continue
from desktop.chat.tool_loop import MOST_ROUNDS
from desktop.common.progress_text import STAGE_NAMES, progress_figures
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
    row,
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
]
_DAMAGED = "This message's record is damaged. What is left of it is shown, and the model skips it."
_LOOPING = "This reply seems to be repeating itself."
_UNSEEN = "Left out: the chat no longer fits the model's context"


@dataclass(frozen=True)
class Foot:
    saved: SavedMessage
    position: tuple[int, int]  # among its siblings, from 1, and how many they are
    status: str = ""
    is_live: bool = False
    looping: bool = False
    unseen: bool = False
    shows_tokens: bool | None = None  # None if it has no record of them
    unsaved: Failure | None = None
    acts: bool = True
    runs_elsewhere: bool = False


class Footer(RowView):
    def __init__(self, act: Callable[[Act], None]) -> None:
        super().__init__()
        self._act = act
        self._layout = column(spacing=4)
        self.setLayout(self._layout)

    def show_data(self, data: Foot) -> None:
        focused = self.focusWidget()
        refocus = focused.accessibleName() if focused and focused.hasFocus() else None
        clear(self._layout)
        is_reply = data.saved.message.role == "assistant"
        side = Qt.AlignmentFlag.AlignLeft if is_reply else Qt.AlignmentFlag.AlignRight
        for text, kind in ((data.status, "small"), (_UNSEEN * data.unseen, "caution")):
            if text:
                self._add(label := Label(text, kind, wraps=True))
                label.setAlignment(side)
        for card in self._cards(data):
            self._add(card)
        if not data.is_live:
            self._add(self._reply_buttons(data) if is_reply else self._message_buttons(data))
        for button in self.findChildren(Button):
            if button.accessibleName() == refocus and button.isVisible():
                button.setFocus()

    def _add(self, widget: QWidget) -> None:
        self._layout.addWidget(widget)
        widget.show()  # now, so that the row is measured with it

    def _button(
        self, text: str, act: Act, icon: str = "", name: str = "", kind: str = "quiet"
    ) -> Button:
        return Button(text, partial(self._act, act), kind, icon, name)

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

    def _message_buttons(self, data: Foot) -> Frame:
        copy = CopyButton(lambda: data.saved.message.text, "", "Copy message")
        edit = [self._button("", "edit", "edit", "Edit message")] if data.acts else []
        return Frame("", row(STRETCH, *self._versions(data, "version"), copy, *edit, spacing=0))

    def _reply_buttons(self, data: Foot) -> Frame:
        saved, details = data.saved, data.saved.details
        buttons = [
            *self._versions(data, "reply"),
            CopyButton(lambda: saved.message.text, name="Copy reply"),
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
        layout = row(Flow(*buttons, spacing=0), spacing=0)
        layout.setStretch(0, 1)
        if details and (details.tokens or details.model):
            about = MenuButton("About this reply", partial(self._fill_about, details), "quiet")
            about.set_label(speed_summary(details, brief=self.width() < 640))
            layout.addWidget(about, 0, Qt.AlignmentFlag.AlignTop)
        return Frame("", layout)

    def _fill_about(self, details: ReplyDetails, menu: QMenu) -> None:
        lines = about_lines(details)
        for line in lines:
            add_action(menu, line, lambda: None).setEnabled(False)
        menu.addSeparator()
        add_action(
            menu,
            "Copy these details",
            lambda: QGuiApplication.clipboard().setText("\n".join(lines)),
        )
        if details.sampling:
            add_action(menu, "Use these settings and this seed", partial(self._act, "reuse"))


def speed_summary(details: ReplyDetails, brief: bool = False) -> str:
    if not details.tokens:
        return details.model.rpartition("/")[2][:24]
    rate, first = speed_text(details.tokens_per_s), f"first token {details.first_token_s:.2f} s"
    return rate if brief else f"{count_text(details.tokens, 'token')} · {rate} · {first}"


def about_lines(details: ReplyDetails) -> list[str]:
    settings = [
        f"{SAMPLING_PARAMS[name].label} {value:g}"
        for name, value in details.sampling.items()
        if name in SAMPLING_PARAMS
    ]
    lines = [
        details.model[-80:],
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
    if details.dropped_messages:
        left_out = count_text(details.dropped_messages, "message")
        notes.append(f"The model did not see the first {left_out}: they no longer fit its context.")
    return " ".join(notes)
