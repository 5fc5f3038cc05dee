"""Adds to the open chat: sends, queues, edits and regenerates."""

from collections.abc import Callable

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from backends.common.units import size_text
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from backends.protocol.results import Trace
from desktop.chat import presets
from desktop.chat.generation import GenerationController
from desktop.chat.live_reply import LiveReply
from desktop.chat.open_chat import ChatStore
from desktop.chat.service import ChatService, Turn, can_continue
from desktop.chat.session import ModelSession
from desktop.chat.unsent import joined
from desktop.common.text_input import MAX_INPUT_BYTES
from desktop.store.chats import title_from
from desktop.store.records import ReplyOptions, SavedMessage
from desktop.store.settings import Settings
from desktop.tools.registry import ToolRegistry
from desktop.ui.chat.compare import ComparisonChooser
from desktop.ui.chat.footer import Act
from desktop.ui.chat.message_actions import MessageActions
from desktop.ui.chat.view import BUSY, ChatView
from desktop.ui.notices import Notices
from desktop.ui.worker import Worker

_RETRY_MS = 100
_ONLY_LOOKING = ("previous", "next", "tokens", "speak")


class ChatPage(ChatView):
    stopped = Signal()  # by the person
    read_requested = Signal(object)

    def __init__(
        self,
        service: ChatService,
        replies: GenerationController,
        session: ModelSession,
        tools: ToolRegistry,
        stored: Settings,
        worker: Worker,
        notices: Notices,
        compare: ComparisonChooser,
        welcome: QWidget,
    ) -> None:
        super().__init__(
            service, replies, session, tools, stored, worker, notices, compare, welcome
        )
        self.delays_sending: Callable[[], bool] = bool  # and then sends it itself
        self._sends_when_read = False
        self._send_timer = QTimer(self, singleShot=True, interval=_RETRY_MS)
        edit = self.composer.edit
        self._send_timer.timeout.connect(self._send_again)
        edit.textChanged.connect(self._cancel_waiting_send)  # or half would go
        edit.recalled.connect(self._recall)
        self.composer.send_requested.connect(self.send)
        self.composer.stop_requested.connect(self.stop)
        self.tray.read_ended.connect(self._send_if_waiting)
        self.acted.connect(self.act)
        self.transcript.edited.connect(self._save_edit)
        replies.stopping.connect(self._return_queued)
        replies.ended.connect(self._reply_ended)
        self.message_actions = MessageActions(self, worker)

    def enter(self, chat_id: str | None) -> None:
        self._sends_when_read = False
        self._cancel_waiting_send()
        super().enter(chat_id)

    def send(self) -> None:
        if self.delays_sending():
            return
        text, attached = self.composer.text, self.tray.to_send()
        if self.is_binned or self.tray.warn_if_unseen():
            return
        self._sends_when_read = self.tray.is_reading
        if self._sends_when_read:
            self.notices.post("message", "This goes as soon as its attachments have been read.")
        if self._sends_when_read or not (text.strip() or attached):
            return
        with self.saving():
            if len(text.encode()) > MAX_INPUT_BYTES:
                message = f"This message is over the limit of {size_text(MAX_INPUT_BYTES)}."
                raise HomespunError("too_long", message, "Send a part of it.")
            question, choice = Message.of("user", text, after=attached), self._session.choice
            if self.chat_id and self._replies.active_in(self.chat_id):
                self.notices.withdraw("message")
                self.drafts.queue(self.chat_id, question)
                return
            title = title_from(text.strip() or attached[0].name)
            chat = self._open.saved or self._open.create(title, choice.text if choice else "")
            with self._lock(chat.id) as is_free:
                if is_free:
                    with self._outside.telling(self.notices):
                        self._add_question(chat.id, question)
                else:
                    self._send_later()

    def _add_question(self, chat_id: str, question: Message) -> None:
        chat = self.chats.require(chat_id)  # where it ends is certain only under the lock
        turn = self.service.send(chat, [question], self.options)
        self.notices.withdraw("message")
        self.long_files.note_sending(chat.id)
        self.drafts.clear()
        self._open.become(chat)
        self.drafts.enter(self._open.store, chat.id)
        self._compared.pop(chat.id, None)
        self.opened.emit()
        self._begin(LiveReply(turn), *self._compared_with(turn))

    def _send_queued(self, store: ChatStore, chat_id: str) -> None:
        """It runs as the reply before it ends, and so under that one's lock."""
        chat = store.chats.require(chat_id)
        is_open = chat_id == self.chat_id
        options = self.options if is_open else chat.options or ReplyOptions()
        turn = store.service.send(chat, store.unsent.queued(chat_id)[:1], options)
        self.drafts.dequeue(store, chat_id)
        own = None if is_open else self._replies.model_unless_chosen(chat)
        self._replies.add(LiveReply(turn, service=store.service, own_model=own))
        self.chats_changed.emit()

    def _return_queued(self, chat_id: str) -> None:
        self.drafts.return_queued(self._store_of(chat_id), chat_id)

    def _recall(self) -> None:
        if self.drafts.queued:
            self.drafts.edit_queued(-1)
        else:
            self.act_on_last("edit", "user")

    def _send_later(self) -> None:
        if "waiting" not in self.notices.cards:
            self._outside.look()
            self.notices.post("waiting", f"{BUSY} Yours goes as soon as that has ended.")
        self._send_timer.start()

    def _send_again(self) -> None:
        if "waiting" in self.notices.cards:  # else it was dismissed
            self.send()
        if not self._send_timer.isActive():
            self.notices.withdraw("waiting")

    def _cancel_waiting_send(self) -> None:
        if self._send_timer.isActive():
            self._send_timer.stop()
            self.notices.withdraw("waiting")

    def _send_if_waiting(self, has_failed: bool) -> None:
        if self._sends_when_read and has_failed:  # it would not be the message that was meant
            self._sends_when_read = False
            self.notices.withdraw("message")
        elif self._sends_when_read:
            self.send()

    def _compared_with(self, first: Turn) -> list[LiveReply]:
        if not (target := self._compare.take()):
            return []
        options = presets.applied(target.preset, self.options) if target.preset else self.options
        second = self.service.answer_too(first, options)
        second.system_prompt = target.preset.system_prompt if target.preset else None
        names = {first.id: self._compare.own_name(target), second.id: target.name}
        self._compared[first.chat_id] = names
        return [LiveReply(second, target.model)]

    def stop(self) -> None:
        self._cancel_waiting_send()
        self._replies.stop(self.chat_id)
        self.stopped.emit()

    def act_on_last(self, act: Act, role: str = "assistant") -> None:
        for saved in reversed(self.chats.messages(self.transcript.branch[-2:])):
            if saved.message.role == role and saved.id not in self._replies.live:
                if act == "edit" and not self.is_binned:
                    self.transcript.begin_edit(saved.id)
                elif act != "continue" or can_continue(saved):
                    self.act(act, saved)
                return

    def act(self, act: Act, saved: SavedMessage) -> None:
        service, chat_id, options = self.service, self.chat_id or "", self.options
        if self.is_binned and act not in _ONLY_LOOKING:
            return
        if act == "here":
            self._session.run_here()
            act = "continue" if can_continue(saved) else "regenerate"
        with self.saving():
            if act in ("previous", "next"):
                siblings = self._tree.siblings(saved.id)
                index = siblings.index(saved.id) + (1 if act == "next" else -1)
                self._show_branch(siblings[max(0, min(index, len(siblings) - 1))])
            elif act == "speak":
                self.read_requested.emit(saved)
            elif act == "tokens":
                self.transcript.show_tokens(saved.id)
                self.tokens_shown.emit(saved)
            elif act == "reuse" and saved.details:
                self.set_options(presets.settings_of(saved.details, self.options))
            elif act == "save":
                self._replies.save_again(saved.id)
            elif act == "continue":
                self._outside.look()
                with self.changing():
                    turn = service.continue_(chat_id, saved, options)
                    self.stop()
                    self._begin(LiveReply(turn))
            else:
                if act == "unloop":
                    options = presets.against_loops(options, saved.details)
                with self.changing():
                    self._branch_off(service.regenerate(chat_id, saved, options))

    def fork(self, saved: SavedMessage, start: Trace) -> None:
        with self.saving(), self.changing():
            self._branch_off(self.service.fork(self.chat_id or "", saved, start, self.options))

    def _save_edit(self, saved: SavedMessage, text: str) -> None:
        with self.saving(), self.changing():
            self._branch_off(self.service.edit(self.chat_id or "", saved, text, self.options))
            self.composer.setFocus()

    def _branch_off(self, turn: Turn | None) -> None:
        self._compared.pop(self.chat_id or "", None)
        self.stop()
        self._begin(*([LiveReply(turn)] if turn else []))

    def _begin(self, *replies: LiveReply) -> None:
        for reply in replies:
            reply.service = self.service
        if replies:
            self._replies.add(*replies)
        self.refresh()
        if not replies or replies[0].id in self.transcript.branch[-1:]:
            self.transcript.follow_end()
        self.chats_changed.emit()

    def _reply_ended(self, reply: LiveReply) -> None:
        failure, turn, chat_id = reply.failure, reply.turn, reply.chat_id
        store = self._store_of(chat_id)
        if store.unsent.queued(chat_id) and not self._replies.active_in(chat_id):
            # After a comparison, the person has yet to say which reply it follows.
            if reply.has_finished and chat_id not in self._compared:
                with self.saving():
                    self._send_queued(store, chat_id)
            if not self._replies.active_in(chat_id):
                self._return_queued(chat_id)
        if chat_id != self.chat_id:
            return
        if failure and turn.was_refused(failure) and turn.question and turn.chat_before:
            self._take_back(turn, turn.question)
            self.notices.post("message", failure)
        else:
            self.refresh()

    def _take_back(self, turn: Turn, question: SavedMessage) -> None:
        self.flush()
        store, chat = self._open.store, self._open.saved
        self._compared.pop(turn.chat_id, None)
        self.service.take_back(turn)
        self.stop()
        if chat and not self._open.saved:
            text = joined([*chat.edits.values(), self.composer.text])
            typed = Message.of("user", text, after=self.tray.parts)
            self.drafts.clear()
            self._open.become_new(chat)
            self.drafts.enter(store, None)
            self.drafts.give_back(store, None, typed)
            self.opened.emit()
        self.drafts.give_back(store, self.chat_id, question.message)
        self.rebuild()
        self.chats_changed.emit()
