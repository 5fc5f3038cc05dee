"""The open chat: what is shown, and sending."""

import contextlib
from collections import ChainMap
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace
from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from backends.common.units import size_text
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart, Message
from backends.protocol.results import Trace
from desktop.chat import presets, settings
from desktop.chat.generation import GenerationController
from desktop.chat.live_reply import LiveReply
from desktop.chat.open_chat import ChatStore, OpenChat
from desktop.chat.service import ChatService, Turn, can_continue
from desktop.chat.session import ModelSession
from desktop.chat.temporary import UNSTARTED, TemporaryChat
from desktop.common.text_input import MAX_INPUT_BYTES
from desktop.store.chats import Chats, title_from
from desktop.store.records import LongFiles, Project, ReplyOptions, SavedMessage
from desktop.store.settings import Settings
from desktop.store.tree import Tree
from desktop.tools.registry import ToolRegistry
from desktop.ui.chat.compare import CompareView, ComparisonChooser
from desktop.ui.chat.composer import Composer
from desktop.ui.chat.drafts import Drafts
from desktop.ui.chat.find_bar import FindBar
from desktop.ui.chat.footer import Act
from desktop.ui.chat.message_actions import MessageActions
from desktop.ui.chat.outside_watch import OutsideWatch
from desktop.ui.chat.transcript import Transcript
from desktop.ui.documents.attach_button import AttachButton
from desktop.ui.documents.chips import Source
from desktop.ui.documents.long_files import LongFilesButton
from desktop.ui.documents.message_tray import MessageTray
from desktop.ui.notices import Notices
from desktop.ui.tools.chooser import ToolChooser
from desktop.ui.widgets import Frame, centred, column
from desktop.ui.worker import Worker

_RETRY_MS = 100
_BUSY = "A terminal is writing a reply in this chat."
_ONLY_LOOKING = ("previous", "next", "tokens")


class ChatPage(QWidget):
    opened = Signal()
    flushing = Signal()  # the chat is being left, so whatever is typed must be saved now
    options_changed = Signal()
    prompt_changed = Signal()
    project_changed = Signal()
    chats_changed = Signal()
    refreshed = Signal()
    tokens_shown = Signal(object)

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
        super().__init__()
        self._replies, self._session, self._settings = replies, session, stored
        self._worker, self.notices = worker, notices
        self.history = ChatStore(service, stored)
        self.temporary: TemporaryChat | None = None
        self._open = OpenChat(self.history, None)
        self._followed = session.choice
        self._tree = Tree([])
        self._compare = compare
        self._compared: dict[str, dict[str, str]] = {}  # for each chat, its two replies' names
        self.tools = ToolChooser(tools, lambda: self.options, self.set_options)
        self.tray = MessageTray(self.history, session, worker, notices)
        self.attach = AttachButton(service.documents, self.tray, stored, notices)
        self._sends_when_read = self._is_entering = False
        self.transcript = Transcript(service.chats)
        self.long_files = LongFilesButton(self.tray, self._choose_long_files)
        self.composer = Composer(self.tray, self.attach, self.long_files, self.tools, compare)
        self.drafts = Drafts(self.history, self.composer, self.tray, notices)
        self.find_bar = FindBar(service.chats, self.transcript, worker)
        self._welcome, self._pages = welcome, QStackedWidget()
        self._pages.addWidget(welcome)
        self._pages.addWidget(self.transcript)
        self.notice_place = column(spacing=4)
        bottom = Frame("", column(self.notice_place, self.drafts.view, self.composer, spacing=4))
        layout = column(self.find_bar, self._pages, centred(bottom, (24, 0, 24, 18)), spacing=0)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self._send_timer = QTimer(self, singleShot=True, interval=_RETRY_MS)
        self._outside = OutsideWatch(self, service.chats, replies)
        self._connect()
        self.message_actions = MessageActions(self, worker)

    def _connect(self) -> None:
        edit, replies = self.composer.edit, self._replies
        self.options_changed.connect(self._show_options)
        self._send_timer.timeout.connect(self._send_again)
        self._outside.outdated.connect(self._catch_up)
        self.drafts.failed.connect(lambda failure: self.notices.post("message", failure))
        edit.textChanged.connect(self._cancel_waiting_send)  # or half would go
        edit.typed.connect(lambda: self._session.wake())
        edit.recalled.connect(self._recall)
        edit.file_pasted.connect(self.tray.add_path)
        edit.image_pasted.connect(self.tray.add_image)
        self.composer.send_requested.connect(self.send)
        self.composer.stop_requested.connect(self.stop)
        self.tools.counted.connect(self.composer.show_tool_count)
        self.tray.added.connect(self.composer.setFocus)
        self.tray.changed.connect(lambda: self.composer.show_attached(bool(self.tray.parts)))
        for signal in (self.tray.measured, self.tray.changed, self.refreshed, self.options_changed):
            signal.connect(self._offer_long_files)
        self.tray.read_ended.connect(self._send_if_waiting)
        self.transcript.viewed.connect(self._view)
        self.find_bar.closed.connect(self.composer.setFocus)
        self.transcript.acted.connect(self.act)
        self.transcript.edited.connect(self._save_edit)
        self._session.changed.connect(self._note_model)
        replies.changed.connect(self._show_live)
        replies.stopping.connect(self._return_queued)
        replies.ended.connect(self._reply_ended)

    @cached_property
    def comparison(self) -> CompareView:
        self._pages.addWidget(view := CompareView(self.chats))
        view.kept.connect(self._keep)
        for side in view.sides:
            side.acted.connect(self.act)
            side.viewed.connect(self._view)
        return view

    @property
    def chat_id(self) -> str | None:
        """A new chat is saved with its first message."""
        return self._open.id

    @property
    def listed_id(self) -> str | None:
        """As the sidebar knows it."""
        return self.chat_id or (UNSTARTED if self.is_temporary else None)

    @property
    def service(self) -> ChatService:
        return self._open.store.service

    @property
    def chats(self) -> Chats:
        return self._open.store.chats

    @property
    def is_temporary(self) -> bool:
        return self._open.store is not self.history

    @property
    def has_temporary(self) -> bool:
        return self.temporary is not None and self.temporary.chat is not None

    @property
    def is_binned(self) -> bool:
        return self._open.is_binned

    @property
    def project(self) -> Project | None:
        return self._open.project

    @property
    def options(self) -> ReplyOptions:
        return self._open.options

    @property
    def system_prompt(self) -> str:
        return self._open.system_prompt

    def set_system_prompt(self, text: str) -> None:
        with self.saving():
            self._open.set_system_prompt(text)
        self.prompt_changed.emit()

    def set_options(self, options: ReplyOptions) -> None:
        with self.saving():
            self._open.set_options(options)
        self.options_changed.emit()

    def follow_project(self) -> None:
        """After projects have been edited, or chats moved."""
        if (project := self._open.current_project()) != self.project:
            self._open.project = project
            if not self.chat_id:  # so it has yet to take the project's settings
                self._open = OpenChat(self._open.store, None)
                self._follow_model()
                self.options_changed.emit()
                self.prompt_changed.emit()
            self.project_changed.emit()

    def _follow_model(self) -> None:
        self._is_entering = True
        self._session.follow(self._open.model)
        self._followed, self._is_entering = self._session.choice, False

    def _note_model(self) -> None:
        if (choice := self._session.choice) != self._followed and not self._is_entering:
            self._followed = choice
            if choice:
                with self.saving():
                    self._open.set_model(choice.text)

    def _show_options(self) -> None:
        self.tools.refresh()
        self._compare.options = self.options

    def _choose_long_files(self, way: LongFiles) -> None:
        self.set_options(replace(self.options, long_files=way))

    def _offer_long_files(self) -> None:
        last = self.chats.messages(self.transcript.branch[-3:])
        self.long_files.show_for(self.chat_id, last, self.options.long_files)

    def new(self, project_name: str = "") -> None:
        """What was typed for a new chat comes along, whichever project that is in."""
        project = self.history.chats.projects.get(project_name)
        self._settings.set(settings.NEW_CHAT_PROJECT, project.id if project else "")
        self.open(None)

    def open(self, chat_id: str | None, message_id: str | None = None, sought: str = "") -> None:
        self.enter(chat_id)
        self.rebuild()
        if message_id in self._tree.parents:
            if message_id not in self.transcript.branch:
                self._show_branch(message_id)
            if message_id in self.transcript.branch:
                self.transcript.go_to(message_id, sought)

    def enter(self, chat_id: str | None) -> None:
        """Take on a chat's draft, settings and model. `refresh` then shows its messages."""
        self.flush()
        store = self._store_of(chat_id)
        self._open = OpenChat(store, None if chat_id == UNSTARTED else chat_id)
        self._pages.setCurrentWidget(self.transcript if self.chat_id else self._welcome)
        self.transcript.use(store.chats, store.service.documents.blobs, not self.is_binned)
        self.find_bar.chats = store.chats
        self.composer.setHidden(self.is_binned)
        self._sends_when_read = False
        self.drafts.enter(store, self.chat_id)
        self._cancel_waiting_send()
        self._outside.note_shown(store.chats, "", [])
        self.notices.withdraw("message", "elsewhere")
        self.notices.clear_passing()
        self.find_bar.dismiss()
        self._follow_model()
        self.opened.emit()
        self.options_changed.emit()
        self.project_changed.emit()

    def _store_of(self, chat_id: str | None) -> ChatStore:
        temporary = self.temporary
        return temporary if temporary and chat_id in (UNSTARTED, temporary.id) else self.history

    def rebuild(self) -> None:
        self.transcript.reset()
        self.transcript.mark("", None)
        self.refresh()

    def flush(self) -> None:
        self.flushing.emit()
        self.drafts.flush()

    def send(self) -> None:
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
            self.notices.post("waiting", f"{_BUSY} Yours goes as soon as that has ended.")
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

    def _view(self, thing: AttachmentPart | Source) -> None:
        from desktop.ui.documents import source_viewer, viewer

        if isinstance(thing, Source):
            saved = self.chats.with_attachments(self.transcript.branch or list(self._tree.parents))
            parts = [part for each in saved for part in each.message.attachments]
            parts += self.project.files if self.project else ()
            documents = self.service.documents
            source_viewer.SourceViewer(self, documents, self._settings, self._worker).show(
                thing, parts
            )
        else:
            about = "The model gets exactly this while it fits, and passages from it otherwise."
            blobs = self.service.documents.blobs
            viewer.show_attachment(self, self._worker, blobs, thing, about)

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

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """What cannot be saved is reported beside the composer, and what was typed stays there."""
        try:
            yield
        except HomespunError as error:
            self.notices.post("message", error.failure)

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        if self.is_binned:
            raise HomespunError("usage", "This chat is in the bin.", "Restore it first.")
        with self._lock(self.chat_id or "") as is_free:
            if not is_free:
                self._outside.look()
                raise HomespunError("usage", _BUSY, "Try again when that has ended.")
            self.notices.withdraw("message")
            with self._outside.telling(self.notices):
                yield

    def _lock(self, chat_id: str) -> contextlib.AbstractContextManager[bool]:
        """A lock is a file, and no other process can reach a temporary chat."""
        return (
            contextlib.nullcontext(True) if self.is_temporary else self._replies.changing(chat_id)
        )

    def _catch_up(self) -> None:
        if not self._outside.change():
            self.refresh()
        else:
            with self._outside.telling(self.notices):
                self._compared.pop(self.chat_id or "", None)
                self.refresh()
            self.chats_changed.emit()

    def _keep(self, side: int) -> None:
        with self.saving():
            self._show_branch(list(self._compared[self.chat_id or ""])[side])
            self.composer.setFocus()

    def _show_branch(self, message_id: str) -> None:
        if self.chat_id:
            with self._outside.telling(self.notices):
                with self.saving():
                    self.chats.show_branch(self.chat_id, message_id)
                self._compared.pop(self.chat_id, None)
                self.refresh()

    def _show_live(self, reply: LiveReply) -> None:
        if reply.chat_id == self.chat_id:
            is_compared = reply.chat_id in self._compared
            for view in self.comparison.sides if is_compared else [self.transcript]:
                view.show_live(reply)
            self.composer.show_replying(bool(self._replies.active_in(self.chat_id)))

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
        store, chat = self._open.store, self._open.saved
        self._compared.pop(turn.chat_id, None)
        self.service.take_back(turn)
        self.stop()
        if chat and not self._open.saved:
            typed = Message.of("user", self.composer.text, after=self.tray.parts)
            self.drafts.clear()
            self._open.become_new(chat)
            self.drafts.enter(store, None)
            self.drafts.give_back(store, None, typed)
            self.opened.emit()
        self.drafts.give_back(store, self.chat_id, question.message)
        self.rebuild()
        self.chats_changed.emit()

    def refresh(self) -> None:
        chat, live = self._open.saved, ChainMap(self._replies.live, self._replies.unsaved)
        self._tree = self.chats.tree(chat.id) if chat else Tree([])
        branch = self._tree.branch(chat.leaf_id if chat else None)
        if compared := self._compared.get(self.chat_id or ""):
            self._pages.setCurrentWidget(self.comparison)
            self.comparison.use(self.chats, self.service.documents.blobs)
            self.comparison.show_replies(self._tree, compared, live)
        else:
            self._pages.setCurrentWidget(self.transcript if branch else self._welcome)
        self._outside.note_shown(self.chats, self.chat_id or "", branch)
        self.transcript.running_elsewhere = self._outside.running
        self.transcript.show_branch(self._tree, branch, live)
        self.composer.show_replying(bool(self._replies.active_in(self.chat_id)))
        self.refreshed.emit()
