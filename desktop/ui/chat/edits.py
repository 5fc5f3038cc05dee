"""Keeps unfinished edits as a draft is kept, and points to those that are out of sight."""

from functools import partial

from PySide6.QtCore import QObject, QTimer

from backends.common.units import count_text
from desktop.store.chats import title_from
from desktop.ui.chat.view import ChatView
from desktop.ui.widgets import Button

_SAVE_DELAY_MS = 400
_TOPIC = "unfinished edit"


class EditKeeper(QObject):
    def __init__(self, page: ChatView) -> None:
        super().__init__(page)
        self._page, self._transcript = page, page.transcript
        self._chats, self._chat_id = page.chats, ""
        self._unsaved: dict[str, dict[str, str]] = {}  # by chat, until the disk has room
        self._unseen: set[str] = set()  # left from an earlier visit, and not yet scrolled to
        self._pointed_to: list[str] = []
        self._passing: list[str] = []  # notices that end with a temporary chat
        self._saving = QTimer(self, singleShot=True, interval=_SAVE_DELAY_MS)
        self._saving.timeout.connect(self.save)
        self._looking = QTimer(self, singleShot=True, interval=0)
        self._looking.timeout.connect(self._point_out)
        page.opened.connect(self._load)
        page.flushing.connect(self._flush)
        page.refreshed.connect(self._look_soon)
        self._transcript.view_made.connect(self._look_soon)
        self._transcript.edit_typed.connect(self._save_soon)
        self._transcript.edit_ended.connect(self.save)
        self._transcript.editor_left.connect(page.composer.setFocus)
        self._transcript.edit_cancelled.connect(self._offer_undo)

    def save(self) -> None:
        self._saving.stop()
        if self._chat_id:
            self._unsaved[self._chat_id] = edits = dict(self._transcript.edits)
            with self._page.saving():
                self._chats.set_edits(self._chat_id, edits)
                del self._unsaved[self._chat_id]
            self._looking.start()

    def _save_soon(self) -> None:
        if not self._saving.isActive():  # not restarted, or steady typing would never be saved
            self._saving.start()

    def _flush(self) -> None:
        if self._saving.isActive() or self._chat_id in self._unsaved:
            self.save()

    def _load(self) -> None:
        page = self._page
        chat_id = "" if page.is_binned else page.chat_id or ""
        if chat_id == self._chat_id:
            return
        page.notices.withdraw(_TOPIC, *self._passing)
        self._chats, self._chat_id, self._pointed_to, self._passing = page.chats, chat_id, [], []
        chat = page.chats.get(chat_id) if chat_id else None
        self._transcript.edits = dict(self._unsaved.get(chat_id, chat.edits if chat else {}))
        self._unseen = set(self._transcript.edits)

    def _look_soon(self) -> None:
        if self._transcript.edits or self._pointed_to:
            self._looking.start()

    def _point_out(self) -> None:
        transcript, notices = self._transcript, self._page.notices
        self._unseen = {each for each in self._unseen if not transcript.shows_editor(each)}
        shown = set(transcript.branch) - self._unseen
        hidden = [each for each in transcript.edits if each not in shown]
        if hidden == self._pointed_to:  # so one that was dismissed stays away
            return
        self._pointed_to = hidden
        notices.withdraw(_TOPIC)
        if not hidden:
            return
        last, others = hidden[-1], len(hidden) - 1
        if self._chats.messages([last]):
            where = "further up" if last in transcript.branch else "on another branch"
            first = Button("Show", partial(self._show, last), name="Show the unfinished edit")
        else:
            where = "of a message that was deleted"
            first = Button("Move to the composer", partial(self._move_to_composer, last))
        words = title_from(transcript.edits[last]) if transcript.edits[last].strip() else ""
        text = f"There is an unfinished edit {where}" + (f": “{words}”" if words else ".")
        more = f" There {'are' if others > 1 else 'is'} {count_text(others, 'other')}."
        discard = Button("Discard", partial(transcript.cancel_edit, last), name="Discard the edit")
        notices.post(_TOPIC, text + more * bool(others), [first, discard])

    def _show(self, message_id: str) -> None:
        self._pointed_to = []
        if message_id not in self._transcript.branch:
            self._page.open(self._chat_id, message_id)
        if message_id in self._transcript.branch:
            self._transcript.begin_edit(message_id)
        self._looking.start()

    def _move_to_composer(self, message_id: str) -> None:
        add_to_composer(self._page, self._transcript.edits.pop(message_id, ""))
        self._page.flush()
        self.save()

    def _offer_undo(self, message_id: str, text: str) -> None:
        undo = Button("Undo", partial(self._bring_back, self._chat_id, message_id, text))
        self._page.notices.tell(topic := f"edit {message_id}", "Your edit was discarded.", [undo])
        if self._page.is_temporary:
            self._passing.append(topic)

    def _bring_back(self, chat_id: str, message_id: str, text: str) -> None:
        if chat_id != self._chat_id:
            self._page.open(chat_id)
        if chat_id != self._chat_id:  # it has been deleted
            add_to_composer(self._page, text)
            return
        if newer := self._transcript.edits.get(message_id):
            add_to_composer(self._page, newer)
        self._transcript.restore_edit(message_id, text)
        self.save()
        self._show(message_id)


def add_to_composer(page: ChatView, text: str) -> None:
    """As a paragraph after what is there, in one step that Ctrl+Z undoes."""
    edit, typed = page.composer.edit, page.composer.text
    gap = "\n" * max(0, 2 - (len(typed) - len(typed.rstrip("\n")))) if typed else ""
    edit.moveCursor(edit.textCursor().MoveOperation.End)
    edit.insertPlainText(gap + text)
    edit.ensureCursorVisible()
    edit.setFocus()
