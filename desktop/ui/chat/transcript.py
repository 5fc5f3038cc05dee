"""A branch of a chat. Only the messages near the screen are read from the database."""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QMenu

from desktop.chat.live_reply import LiveReply
from desktop.chat.reply_writer import EMPTY_REPLY
from desktop.store.blobs import Blobs
from desktop.store.chats import Chats
from desktop.store.records import ReplyDetails, SavedMessage, Summary
from desktop.store.tree import Tree
from desktop.ui.chat.footer import Act, Foot
from desktop.ui.chat.message_rows import MessageRows
from desktop.ui.text.rows import Row, RowView
from desktop.ui.text.text_list import Place, TextList
from desktop.ui.widgets import Button, add_action

if TYPE_CHECKING:
    from desktop.ui.chat.code_runs import StartCode

_PAGE = 6  # messages read at a time
_MOST_HELD = 200
_NEAR_EDGE, _NEAR_END = 600, 48  # pixels


class Transcript(TextList):
    acted = Signal(str, object)  # the act, and the saved message
    fork_asked = Signal(object)
    delete_asked = Signal(object)
    quoted = Signal(str)
    edited = Signal(object, str)
    edit_typed = Signal()
    edit_ended = Signal()
    editor_left = Signal()
    edit_cancelled = Signal(str, str)  # the message's id, and what had been typed
    viewed = Signal(object)  # an attachment or a passage
    token_chosen = Signal(object, int)

    def __init__(self, chats: Chats, name: str = "Transcript", acts: bool = True) -> None:
        super().__init__(name)
        self._chats, self._acts, self.blobs = chats, acts, chats.blobs
        self.messages: dict[str, MessageRows] = {}  # those that are held, in order
        self.branch: list[str] = []
        self.latest = ReplyDetails()  # of the last reply that a model made a prompt for
        self.running_elsewhere: str | None = None  # a reply that a terminal is writing
        self.edits: dict[str, str] = {}  # what has been typed over messages, on any branch
        self.start_code: StartCode | None = None  # without it, code has no Run button
        self._summary: Row | None = None
        self._offers_jump = False
        self._tree = Tree([])
        self.live: Mapping[str, LiveReply] = {}
        self._held = range(0)
        self._selects_unheld = False
        self._more = QTimer(self, singleShot=True, interval=0)
        self._more.timeout.connect(self._hold_more)
        self.scrolled.connect(self._more.start)

    def use(self, chats: Chats, blobs: Blobs, acts: bool) -> None:
        """Read another store from now on. Without `acts`, messages can only be read and copied."""
        if (chats, blobs, acts) != (self._chats, self.blobs, self._acts):
            self.reset()
            self._chats, self.blobs, self._acts = chats, blobs, acts

    def reset(self) -> None:
        for message in self.messages.values():
            message.end_runs()
        self.messages, self.branch, self._held = {}, [], range(0)
        self._summary = None
        self.hold(None)
        self.select(None)
        self.set_rows([])

    def show_branch(self, tree: Tree, branch: list[str], live: Mapping[str, LiveReply]) -> None:
        was_at_end = self._held.stop >= len(self.branch)
        self._tree, self.branch, self.live = tree, branch, live
        details = (saved.details for saved in reversed(self._chats.messages(branch[-_PAGE:])))
        self.latest = next((d for d in details if d and d.prompt_tokens), ReplyDetails())
        stop = len(branch) if was_at_end else min(self._held.stop, len(branch))
        start = self._held.start if self.messages and self._held.start < stop else stop - _PAGE
        self._hold_messages(max(start, stop - _MOST_HELD), stop)

    def show_live(self, reply: LiveReply) -> None:
        if message := self.messages.get(reply.id):
            self.settle()
            message.live = reply
            self._refresh(message, growing=True)

    def show_summary(self, summary: Summary | None, make: Callable[[], RowView]) -> None:
        """Under the last message that it stands for."""
        if summary and self._summary and self._summary.data.id == summary.id:
            self._summary.set_data(summary)
        elif summary or self._summary:
            self._summary = None
            if summary:
                self._summary = Row(make, summary, 14)
                self._summary.pinned = True
            self._hold_messages(self._held.start, self._held.stop)

    def follow_end(self) -> None:
        self.hold(None)
        if self._held.stop < len(self.branch):
            self._hold_messages(len(self.branch) - _PAGE, len(self.branch))
        self.arrange()

    def go_to(self, message_id: str, sought: str = "", occurrence: int = 0) -> None:
        """Bring a message into sight, and with it one match of `sought`."""
        if message_id not in self.messages:
            index = self.branch.index(message_id)
            self._hold_messages(index - 1, index + 2)
        message = self.messages[message_id]
        if sought and not message.is_reply and not message.is_unfolded:
            message.is_unfolded = True
            self._refresh(message)
        thoughts = message.thought_rows
        found = (
            Place(row, at)
            for row in message.rows
            if row not in thoughts
            for at in self.matches(row, sought)
        )
        places = list(islice(found, occurrence + 1))
        self.hold(message.rows[0], 40)
        self.arrange()
        self.mark(sought, places[-1] if places else None)
        self._more.start()

    def begin_edit(self, message_id: str) -> None:
        if message_id not in self.messages:
            self.go_to(message_id)
        message = self.messages[message_id]
        if not self._acts:
            return
        if not message.editor:
            message.edit(self.edits.get(message_id, message.editable_text))
        self.hold(message.rows[0], self.viewport().height() // 4)
        self._refresh(message)
        if message.editor and message.editor.view:
            message.editor.view.setFocus()
            self._reveal(message.editor)

    def _reveal(self, row: Row) -> None:
        """Down to its end, such as an editor's buttons, also as it grows."""
        self.arrange()
        if view := row.view:
            below = view.geometry().bottom() + 12 - self.viewport().height()
            bar = self.verticalScrollBar()
            bar.setValue(bar.value() + min(view.y(), max(0, below)))

    def note_edit(self, message: MessageRows, text: str) -> None:
        if message.editor:
            message.editor.data = self.edits[message.saved.id] = text
            if text == message.editable_text:
                del self.edits[message.saved.id]
            self.edit_typed.emit()
            self._reveal(message.editor)

    def finish_edit(self, message: MessageRows, text: str | None) -> None:
        saved = message.saved
        if text is None:
            self.cancel_edit(saved.id)
            self.editor_left.emit()
        elif text.strip():
            before = set(self._tree.siblings(saved.id))
            self.edited.emit(saved, text)
            # It fails on a full disk, or beside a terminal, which may add versions of its own.
            added = self._chats.messages(list(set(self._tree.siblings(saved.id)) - before))
            if any(each.message.rounds[-1].text == text for each in added):
                self._close_editor(saved.id)

    def cancel_edit(self, message_id: str) -> None:
        if typed := self._close_editor(message_id):
            self.edit_cancelled.emit(message_id, typed)

    def restore_edit(self, message_id: str, text: str) -> None:
        self.edits[message_id] = text
        if message := self.messages.get(message_id):
            message.edit(text)
            self._refresh(message)

    def _close_editor(self, message_id: str) -> str | None:
        typed = self.edits.pop(message_id, None)
        if message := self.messages.get(message_id):
            message.edit(None)
            self._refresh(message)
        if typed is not None:
            self.edit_ended.emit()
        return typed

    def shows_editor(self, message_id: str) -> bool:
        message = self.messages.get(message_id)
        return bool(message and message.editor and message.editor.view)

    def mark_token(self, message_id: str | None, position: int | None) -> None:
        for message in self.messages.values():
            message.chosen_token = position if message.saved.id == message_id else None
            if message.trace:
                self._refresh(message)

    def show_tokens(self, message_id: str) -> None:
        if message := self.messages.get(message_id):
            message.trace = self._chats.trace(message_id)
            self._refresh(message)

    def act(self, message_id: str, act: Act) -> None:
        if not (message := self.messages.get(message_id)):  # it went while its menu was open
            return
        if act == "edit":
            self.begin_edit(message.saved.id)
        elif act in ("fork", "delete"):
            (self.fork_asked if act == "fork" else self.delete_asked).emit(message.saved)
        elif act == "answer":  # which regenerates the reply that it lacks
            self.acted.emit("regenerate", SavedMessage("", message.saved.id, EMPTY_REPLY, None, 0))
        elif act == "tokens" and message.trace:
            message.trace = None
            self._refresh(message)
        else:
            if act in ("previous", "next") and not self.follows_end:
                self.hold_in_place(message.rows[0])
            self.acted.emit(act, message.saved)

    def toggle(self, message: MessageRows, fold: Row) -> None:
        self.hold_in_place(fold)
        message.is_unfolded = not message.is_unfolded
        self._refresh(message)
        if self.verticalScrollBar().value() == self.verticalScrollBar().maximum():
            self.hold(None)

    def show_run(self, message: MessageRows, code: Row, output: Row | None) -> None:
        """The button stays under the pointer until there is output to bring into sight."""
        is_watched = code.view and code.view.geometry().intersects(self.viewport().rect())
        if is_watched:
            self.hold_in_place(code)
        self._refresh(message)
        if is_watched and output:
            self.arrange()
            if not output.view:
                self.hold(output, self.viewport().height() // 2)
            self._reveal(output)
            if self.verticalScrollBar().value() == self.verticalScrollBar().maximum():
                self.hold(None)

    def fill_more(self, message_id: str, menu: QMenu) -> None:
        from desktop.ui.chat.message_menu import add_for_message

        quote = None if self.has_selection else self.quoted.emit
        can_fork = self._chats.database.is_on_disk  # a fork is saved, and a temporary chat never is
        add_for_message(menu, self.messages[message_id], self.act, quote, can_fork)

    def extend_menu(self, menu: QMenu, row: Row) -> None:
        if self._acts and self.has_selection:
            add_action(menu, "Quote", lambda: self.quoted.emit(self.selected_text()))
        if message := next((each for each in self.messages.values() if row in each.rows), None):
            menu.addSeparator()
            self.fill_more(message.saved.id, menu)

    def view(self, thing: object) -> None:
        self.viewed.emit(thing)

    def choose_token(self, message: MessageRows, position: int) -> None:
        self.token_chosen.emit(message.saved, position)

    def _refresh(self, *changed: MessageRows, growing: bool = False) -> None:
        for message in changed:
            message.refresh()
        rows = list(chain.from_iterable(each.rows for each in self.messages.values()))
        if self._summary and (last := self.messages.get(self._summary.data.id)):
            rows.insert(rows.index(last.rows[-1]) + 1, self._summary)
        self.set_rows(rows, growing)

    def arrange(self) -> None:
        super().arrange()
        bar = self.verticalScrollBar()
        is_away = self._held.stop < len(self.branch) or bar.maximum() - bar.value() > _NEAR_END
        if is_away:
            self._jump.move(
                (self.width() - self._jump.width()) // 2, self.height() - self._jump.height() - 12
            )
        if is_away != self._offers_jump:
            self._offers_jump = is_away
            if self._jump.hasFocus():
                self.setFocus()
            self._jump.setVisible(is_away)

    @cached_property
    def _jump(self) -> Button:
        button = Button("", self.follow_end, "jump", "down-arrow", "Jump to latest")
        button.setParent(self)  # not the viewport, which scrolls its children
        button.setFixedSize(34, 34)
        self.setTabOrder(self, button)
        return button

    def _hold_messages(self, start: int, stop: int) -> None:
        self._held = held = range(max(0, start), min(stop, len(self.branch)))
        before, self.messages, changed = self.messages, {}, []
        traced = self._chats.traced(self.branch[held.start : held.stop])
        for index, saved in enumerate(
            self._chats.messages(self.branch[held.start : held.stop]), held.start
        ):
            siblings = self._tree.siblings(saved.id)
            foot = Foot(
                saved,
                (siblings.index(saved.id) + 1, len(siblings)),
                unseen=0 <= index - self.latest.summarised_messages < self.latest.dropped_messages,
                is_unanswered=saved.id == self.branch[-1] and saved.message.role == "user",
                shows_tokens=False if saved.id in traced else None,
                acts=self._acts,
                runs_elsewhere=saved.id == self.running_elsewhere,
            )
            message, live = (
                before.get(saved.id) or MessageRows(self, foot),
                self.live.get(saved.id),
            )
            if not message.rows and self._acts:
                message.edit(self.edits.get(saved.id))
            if not message.rows or live or message.live or foot != message.foot:
                message.trace = None if foot.saved != message.saved else message.trace
                message.foot, message.live = foot, live
                changed.append(message)
            self.messages[saved.id] = message
        for gone in before.keys() - self.messages.keys():
            before[gone].end_runs()
        self._refresh(*changed)
        self._more.start()

    def _hold_more(self) -> None:
        bar, (start, stop) = self.verticalScrollBar(), (self._held.start, self._held.stop)
        if stop < len(self.branch) and bar.maximum() - bar.value() < _NEAR_EDGE and self.rows:
            self.hold_top()
            self._hold_messages(max(start, stop + _PAGE - _MOST_HELD), stop + _PAGE)
        elif start and bar.value() < _NEAR_EDGE and self.isVisible():
            self._hold_messages(start - _PAGE, min(stop, start - _PAGE + _MOST_HELD))

    def selectAll(self) -> None:
        self._hold_messages(max(0, self._held.stop - _MOST_HELD), self._held.start + _MOST_HELD)
        super().selectAll()
        self._selects_unheld = len(self._held) < len(self.branch)

    def select(self, start: Place | None, end: Place | None = None) -> None:
        self._selects_unheld = False
        super().select(start, end)

    def selected_text(self) -> str:
        if not self._selects_unheld:
            return super().selected_text()
        # The source, since laying out thousands of messages would freeze the window.
        messages = (
            live.shown if (live := self.live.get(saved.id)) else saved.message
            for saved in self._chats.messages(self.branch)
        )
        return "\n\n".join(filter(None, (message.text for message in messages)))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_End:
            self.follow_end()
        elif event.key() == Qt.Key.Key_Home and self.branch:
            self.go_to(self.branch[0])
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._more.start()
