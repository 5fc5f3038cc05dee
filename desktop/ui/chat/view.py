"""Shows the open chat, with its draft, settings and model. `page.py` adds to it."""

import contextlib
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import cached_property, partial

from msgspec.structs import replace
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart
from desktop.chat import settings
from desktop.chat.generation import GenerationController
from desktop.chat.live_reply import LiveReply
from desktop.chat.open_chat import ChatStore, OpenChat
from desktop.chat.run_code import start_code
from desktop.chat.service import ChatService
from desktop.chat.session import ModelSession
from desktop.chat.temporary import UNSTARTED, TemporaryChat
from desktop.store.chats import Chats
from desktop.store.records import LongFiles, Project, ReplyOptions
from desktop.store.settings import Settings
from desktop.store.tree import Tree
from desktop.tools.provider import ToolOutput
from desktop.tools.registry import ToolRegistry
from desktop.ui.chat.compare import CompareView, ComparisonChooser
from desktop.ui.chat.composer import Composer
from desktop.ui.chat.drafts import Drafts
from desktop.ui.chat.find_bar import FindBar
from desktop.ui.chat.outside_watch import OutsideWatch
from desktop.ui.chat.transcript import Transcript
from desktop.ui.documents.attach_button import AttachButton
from desktop.ui.documents.chips import Source
from desktop.ui.documents.long_files import LongFilesButton
from desktop.ui.documents.message_tray import MessageTray
from desktop.ui.notices import Notices
from desktop.ui.tools.chooser import ToolChooser
from desktop.ui.tools.switches import ToolSwitches
from desktop.ui.widgets import Frame, centred, column
from desktop.ui.worker import Worker

BUSY = "A terminal is writing a reply in this chat."


class ChatView(QWidget):
    opened = Signal()
    flushing = Signal()  # the chat is being left, so whatever is typed must be saved now
    options_changed = Signal()
    prompt_changed = Signal()
    project_changed = Signal()
    chats_changed = Signal()
    refreshed = Signal()
    tokens_shown = Signal(object)
    acted = Signal(str, object)  # in the transcript, or on either side of a comparison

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
        self.switches = switches = ToolSwitches(
            lambda: self.options, self.set_options, stored, notices
        )
        self.tray = MessageTray(self.history, session, worker, notices)
        self.attach = AttachButton(service.documents, self.tray, stored, notices)
        self._is_entering = False
        self.transcript = Transcript(service.chats)
        self.transcript.start_code = partial(self._start_code, tools)
        self.long_files = LongFilesButton(self.tray, self._choose_long_files)
        buttons = switches.calculate, switches.web, self.long_files, self.tools, compare
        self.composer = Composer(self.tray, self.attach, *buttons)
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
        self._outside = OutsideWatch(self, service.chats, replies)
        self._connect()

    def _connect(self) -> None:
        edit, replies = self.composer.edit, self._replies
        self.options_changed.connect(self._show_options)
        self._outside.outdated.connect(self._catch_up)
        self.drafts.failed.connect(lambda failure: self.notices.post("message", failure))
        edit.typed.connect(lambda: self._session.wake())
        edit.file_pasted.connect(self.tray.add_path)
        edit.image_pasted.connect(self.tray.add_image)
        self.tools.counted.connect(self.composer.show_tool_count)
        self.switches.web.toggled.connect(self.composer.show_web)
        self.tray.changed.connect(lambda: self.switches.follow_tray(self.tray.parts))
        self.tray.added.connect(self.composer.setFocus)
        self.tray.changed.connect(lambda: self.composer.show_attached(bool(self.tray.parts)))
        for signal in (self.tray.measured, self.tray.changed, self.refreshed, self.options_changed):
            signal.connect(self._offer_long_files)
        self.transcript.viewed.connect(self._view)
        self.find_bar.closed.connect(self.composer.setFocus)
        self._session.changed.connect(self._note_model)
        replies.changed.connect(self._show_live)
        self.transcript.acted.connect(self.acted)

    @cached_property
    def comparison(self) -> CompareView:
        self._pages.addWidget(view := CompareView(self.chats))
        view.kept.connect(self._keep)
        for side in view.sides:
            side.acted.connect(self.acted)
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
    def store(self) -> ChatStore:
        return self._open.store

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
        self.switches.refresh()
        self.tray.follow_options(self.options)
        self._compare.options = self.options

    def _start_code(
        self, tools: ToolRegistry, code: str, done: Callable[[ToolOutput], None]
    ) -> CancelToken:
        chat_id, last_id = self.chat_id or "", self.transcript.branch[-1]
        return start_code(self._worker, tools, self.service, chat_id, last_id, code, done)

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
        self.drafts.enter(store, self.chat_id)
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
                raise HomespunError("usage", BUSY, "Try again when that has ended.")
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
