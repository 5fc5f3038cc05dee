"""The open chat: sending, stopping, regenerating, and keeping its draft."""

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from backends.failure import HomespunError
from backends.messages import Message
from backends.units import size_text
from desktop import settings
from desktop.conversation import EMPTY_REPLY
from desktop.store.chats import Chats, title_from
from desktop.store.records import Chat, ReplyDetails, SavedMessage, Tree
from desktop.store.settings import Settings
from desktop.text_input import MAX_INPUT_BYTES
from desktop.ui.chat.composer import Composer
from desktop.ui.chat.replies import LiveReply, Replies
from desktop.ui.chat.transcript import Transcript
from desktop.ui.notices import Notices, announce
from desktop.ui.widgets import Frame, centred, column

_DRAFT_DELAY_MS = 400


class ChatPage(QWidget):
    opened = Signal()
    chats_changed = Signal()
    context_used = Signal(int)

    def __init__(
        self, chats: Chats, stored: Settings, replies: Replies, welcome: QWidget, notices: Notices
    ) -> None:
        super().__init__()
        self._chats, self._settings, self._replies = chats, stored, replies
        self.chat_id: str | None = None  # a new chat is saved with its first message
        self._branch: list[SavedMessage] = []
        self.transcript, self.composer, self.notices = Transcript(), Composer(), notices
        self._pages = QStackedWidget()
        self._pages.addWidget(welcome)
        self._pages.addWidget(self.transcript)
        self.notice_place = column()
        bottom = Frame("", column(self.notice_place, self.composer, spacing=4))
        layout = column(self._pages, centred(bottom, (24, 0, 24, 18)), spacing=0)
        layout.setStretch(0, 1)
        self.setLayout(layout)

        self._draft_timer = QTimer(self, singleShot=True, interval=_DRAFT_DELAY_MS)
        self._draft_timer.timeout.connect(self._save_draft)
        self.composer.edit.textChanged.connect(self._draft_timer.start)
        self.composer.send_requested.connect(self.send)
        self.composer.stop_requested.connect(self.stop)
        self.transcript.regenerate_requested.connect(self._regenerate)
        self.transcript.branch_requested.connect(self._show_sibling)
        replies.changed.connect(self._show_live)
        replies.ended.connect(self._reply_ended)

    @property
    def _chat(self) -> Chat | None:
        return self._chats.get(self.chat_id) if self.chat_id else None

    @property
    def system_prompt(self) -> str:
        chat = self._chat
        return chat.system_prompt if chat else self._settings.get(settings.SYSTEM_PROMPT)

    def set_system_prompt(self, text: str) -> None:
        """For this chat, and for new ones from now on."""
        self._settings.set(settings.SYSTEM_PROMPT, text)
        if self.chat_id:
            self._chats.set_system_prompt(self.chat_id, text)

    def open(self, chat_id: str | None) -> None:
        self.flush()
        chat = self._chats.get(chat_id) if chat_id else None
        self.chat_id = chat.id if chat else None
        self.composer.set_text(chat.draft if chat else self._settings.get(settings.NEW_CHAT_DRAFT))
        self._draft_timer.stop()
        self.notices.withdraw("message")
        self.rebuild()
        self.opened.emit()

    def rebuild(self) -> None:
        self.transcript.reset()
        self._refresh()

    def flush(self) -> None:
        if self._draft_timer.isActive():
            self._save_draft()

    def send(self) -> None:
        text = self.composer.text
        if not text.strip() or self._replies.active_in(self.chat_id):
            return
        try:
            if len(text.encode()) > MAX_INPUT_BYTES:
                message = f"This message is over the limit of {size_text(MAX_INPUT_BYTES)}."
                raise HomespunError("too_long", message, "Send a part of it.")
            chat = self._chat or self._chats.create(title_from(text), self.system_prompt)
            parent_id = self._branch[-1].id if self._branch and chat.id == self.chat_id else None
            question, reply = self._chats.add(
                chat.id, parent_id, Message.of("user", text), EMPTY_REPLY
            )
        except HomespunError as error:
            self.notices.post("message", error.failure)
            return
        self.notices.withdraw("message")
        self.composer.set_text("")
        self._save_draft()
        self.chat_id = chat.id
        self.opened.emit()
        self._begin(chat.id, reply, question)

    def stop(self) -> None:
        self._replies.stop(self.chat_id)

    def _regenerate(self, old: SavedMessage) -> None:
        if self.chat_id:
            self.stop()
            (reply,) = self._chats.add(self.chat_id, old.parent_id, EMPTY_REPLY)
            self._begin(self.chat_id, reply, None)

    def _begin(self, chat_id: str, reply: SavedMessage, question: SavedMessage | None) -> None:
        options = self._settings.get(settings.REPLY_OPTIONS)
        self._replies.add(LiveReply(chat_id, reply.id, options, question))
        self._refresh()
        self.transcript.follow_end()
        self.chats_changed.emit()

    def _show_sibling(self, sibling: SavedMessage) -> None:
        if self.chat_id:
            self._chats.show_branch(self.chat_id, sibling.id)
            self._refresh()

    def _show_live(self, reply: LiveReply) -> None:
        if reply.chat_id == self.chat_id:
            self.transcript.show_live(reply)
            self.composer.show_replying(self._replies.active_in(self.chat_id) is not None)

    def _reply_ended(self, reply: LiveReply) -> None:
        failure, is_open = reply.failure, reply.chat_id == self.chat_id
        if failure and failure.kind == "too_long" and reply.question and is_open:
            self._take_back(reply.question)
            self.notices.post("message", failure)
        elif failure and failure.kind == "storage":
            self.notices.post("storage", failure)  # the reply on screen may be the only copy
            self._show_live(reply)
        elif is_open:
            self._refresh()
            announce(self, str(failure) if failure else "The reply has finished.")

    def _take_back(self, question: SavedMessage) -> None:
        draft = "\n\n".join(filter(None, [question.message.text, self.composer.text]))
        self._chats.withdraw(self.chat_id or "", question)
        self.open(self.chat_id)
        self.composer.set_text(draft)
        self._save_draft()
        self.chats_changed.emit()

    def _refresh(self) -> None:
        chat = self._chat
        tree = self._chats.tree(chat.id) if chat else Tree([])
        self._branch = tree.branch(chat.leaf_id if chat else None)
        self._pages.setCurrentIndex(1 if self._branch else 0)
        self.transcript.show_branch(tree, self._branch, self._replies.live)
        self.composer.show_replying(self._replies.active_in(self.chat_id) is not None)
        measured = (s.details for s in reversed(self._branch) if s.details)
        last = next((details for details in measured if details.prompt_tokens), ReplyDetails())
        self.context_used.emit(last.prompt_tokens + last.tokens)

    def _save_draft(self) -> None:
        self._draft_timer.stop()
        if self.chat_id:
            self._chats.set_draft(self.chat_id, self.composer.text)
        else:
            self._settings.set(settings.NEW_CHAT_DRAFT, self.composer.text)
