"""The open chat: what is shown, its draft and settings, and sending."""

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
from desktop.chat.service import ChatService, Turn, can_continue
from desktop.chat.session import ModelSession
from desktop.common.text_input import MAX_INPUT_BYTES
from desktop.store.chats import title_from
from desktop.store.records import Chat, LongFiles, ReplyOptions, SavedMessage
from desktop.store.settings import Settings
from desktop.store.tree import Tree
from desktop.tools.registry import ToolRegistry
from desktop.ui.chat.compare import CompareView, ComparisonChooser
from desktop.ui.chat.composer import Composer
from desktop.ui.chat.find_bar import FindBar
from desktop.ui.chat.footer import Act
from desktop.ui.chat.outside_watch import OutsideWatch
from desktop.ui.chat.transcript import Transcript
from desktop.ui.documents.attach_button import AttachButton
from desktop.ui.documents.chips import Source
from desktop.ui.documents.long_files import LongFilesButton
from desktop.ui.documents.tray import Tray
from desktop.ui.notices import Notices, announce
from desktop.ui.tools.chooser import ToolChooser
from desktop.ui.widgets import Button, Frame, centred, column
from desktop.ui.worker import Worker

_DRAFT_DELAY_MS = 400
_RETRY_MS = 100
_BUSY = "A terminal is writing a reply in this chat."


class ChatPage(QWidget):
    opened = Signal()
    options_changed = Signal()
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
        self._service, self._replies, self._session = service, replies, session
        self._chats, self._settings = service.chats, stored
        self._worker, self.notices = worker, notices
        self.chat_id: str | None = None  # a new chat is saved with its first message
        self.options = ReplyOptions()
        self._tree = Tree([])
        self._compare = compare
        self._compared: dict[str, dict[str, str]] = {}  # for each chat, its two replies' names
        self.tools = ToolChooser(tools, lambda: self.options, self.set_options)
        self.options_changed.connect(self._show_options)
        self.tray = Tray(service.documents, session, stored, worker, notices)
        self.attach = AttachButton(service.documents, self.tray, stored, notices)
        self._sends_when_read = False
        self.transcript = Transcript(self._chats)
        self.long_files = LongFilesButton(self._chats, self.tray, self._choose_long_files)
        self.composer = Composer(self.tray, self.attach, self.long_files, self.tools, compare)
        self.find_bar = FindBar(self._chats, self.transcript, worker)
        self._welcome, self._pages = welcome, QStackedWidget()
        self._pages.addWidget(welcome)
        self._pages.addWidget(self.transcript)
        self.notice_place = column()
        bottom = Frame("", column(self.notice_place, self.composer, spacing=4))
        layout = column(self.find_bar, self._pages, centred(bottom, (24, 0, 24, 18)), spacing=0)
        layout.setStretch(1, 1)
        self.setLayout(layout)

        self._draft_timer = QTimer(self, singleShot=True, interval=_DRAFT_DELAY_MS)
        self._draft_timer.timeout.connect(self._save_draft)
        self._send_timer = QTimer(self, singleShot=True, interval=_RETRY_MS)
        self._send_timer.timeout.connect(self._send_again)
        self._outside = OutsideWatch(self, self._chats, replies)
        self._outside.outdated.connect(self._catch_up)
        self.composer.edit.textChanged.connect(self._note_typing)
        self.composer.edit.textChanged.connect(self._cancel_waiting_send)  # or half would go
        self.composer.edit.typed.connect(lambda: session.wake())
        self.composer.send_requested.connect(self.send)
        self.composer.stop_requested.connect(self.stop)
        self.tools.counted.connect(self.composer.show_tool_count)
        self.composer.edit.file_pasted.connect(self.tray.add_path)
        self.composer.edit.image_pasted.connect(self.tray.add_image)
        self.tray.changed.connect(lambda: self.composer.show_attached(bool(self.tray.parts)))
        for signal in (self.tray.measured, self.tray.changed, self.refreshed, self.options_changed):
            signal.connect(self._offer_long_files)
        self.tray.read_ended.connect(self._send_if_waiting)
        self.transcript.viewed.connect(self._view)
        self.find_bar.closed.connect(self.composer.setFocus)
        self.transcript.acted.connect(self.act)
        self.transcript.edited.connect(self._save_edit)
        replies.changed.connect(self._show_live)
        replies.asked.connect(self._point_to_question)
        replies.ended.connect(self._reply_ended)

    @cached_property
    def comparison(self) -> CompareView:
        self._pages.addWidget(view := CompareView(self._chats))
        view.kept.connect(self._keep)
        for side in view.sides:
            side.acted.connect(self.act)
            side.viewed.connect(self._view)
        return view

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
            with self._saving():
                self._chats.set_system_prompt(self.chat_id, text)

    def set_options(self, options: ReplyOptions) -> None:
        """For this chat, and for new ones from now on. Those start with no tools or schema,
        and decide for themselves about long files."""
        self.options = options
        usual = replace(options, schema=None, tools=(), long_files=None)
        self._settings.set(settings.REPLY_OPTIONS, usual)
        if self.chat_id:
            with self._saving():
                self._chats.set_options(self.chat_id, options)
        self.options_changed.emit()

    def _show_options(self) -> None:
        self.tools.refresh()
        self._compare.options = self.options

    def _choose_long_files(self, way: LongFiles) -> None:
        self.set_options(replace(self.options, long_files=way))

    def _offer_long_files(self) -> None:
        self.long_files.show_for(self.chat_id, self.transcript.branch, self.options.long_files)

    def open(self, chat_id: str | None, message_id: str | None = None, sought: str = "") -> None:
        self.enter(chat_id)
        self.rebuild()
        if message_id in self._tree.parents:
            if message_id not in self.transcript.branch:
                self._show_branch(message_id)
            if message_id in self.transcript.branch:
                self.transcript.go_to(message_id, sought)

    def enter(self, chat_id: str | None) -> None:
        """Take on a chat's draft and settings. `refresh` then shows its messages."""
        self.flush()
        chat = self._chats.get(chat_id) if chat_id else None
        self._pages.setCurrentWidget(self.transcript if chat else self._welcome)
        self.chat_id = chat.id if chat else None
        self.options = (chat and chat.options) or self._settings.get(settings.REPLY_OPTIONS)
        self.composer.set_text(chat.draft if chat else self._settings.get(settings.NEW_CHAT_DRAFT))
        self._draft_timer.stop()
        self._sends_when_read = False
        self.tray.enter(self.chat_id)
        self._cancel_waiting_send()
        self._outside.note_shown("", [])
        self.notices.withdraw("message", "elsewhere")
        self.find_bar.dismiss()
        self.opened.emit()
        self.options_changed.emit()

    def rebuild(self) -> None:
        self.transcript.reset()
        self.transcript.mark("", None)
        self.refresh()

    def flush(self) -> None:
        if self._draft_timer.isActive():
            self._save_draft()

    def send(self) -> None:
        text, attached = self.composer.text, self.tray.to_send()
        if self._replies.active_in(self.chat_id) or self.tray.warn_if_unseen():
            return
        self._sends_when_read = self.tray.is_reading
        if self._sends_when_read:
            self.notices.post("message", "This goes as soon as its attachments have been read.")
        if self._sends_when_read or not (text.strip() or attached):
            return
        with self._saving():
            if len(text.encode()) > MAX_INPUT_BYTES:
                message = f"This message is over the limit of {size_text(MAX_INPUT_BYTES)}."
                raise HomespunError("too_long", message, "Send a part of it.")
            chat = self._chat or self._chats.create(
                title_from(text.strip() or attached[0].name), self.system_prompt, self.options
            )
            with self._replies.changing(chat.id) as is_free:
                if is_free:
                    with self._telling_what_changed():
                        self._add_question(chat.id, Message.of("user", text, after=attached))
                else:
                    self._send_later()

    def _add_question(self, chat_id: str, question: Message) -> None:
        chat = self._chats.require(chat_id)  # where it ends is certain only under the lock
        turn = self._service.send(chat, [question], self.options)
        self.notices.withdraw("message")
        self.composer.set_text("")
        self._save_draft()
        self.long_files.note_sending(chat.id)
        self.tray.put(())
        self.chat_id = chat.id
        self.tray.enter(chat.id)
        self._compared.pop(chat.id, None)
        self.opened.emit()
        self._begin(LiveReply(turn), *self._compared_with(turn))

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
            saved = self._chats.with_attachments(self.transcript.branch or list(self._tree.parents))
            parts = [part for each in saved for part in each.message.attachments]
            documents = self._service.documents
            source_viewer.SourceViewer(self, documents, self._settings, self._worker).show(
                thing, parts
            )
        else:
            about = "The model gets exactly this while it fits, and passages from it otherwise."
            blobs = self._service.documents.blobs
            viewer.show_attachment(self, self._worker, blobs, thing, about)

    def _compared_with(self, first: Turn) -> list[LiveReply]:
        if not (target := self._compare.take()):
            return []
        options = presets.applied(target.preset, self.options) if target.preset else self.options
        second = self._service.answer_too(first, options)
        names = {first.id: self._compare.own_name(target), second.id: target.name}
        self._compared[first.chat_id] = names
        return [LiveReply(second, target.model)]

    def stop(self) -> None:
        self._cancel_waiting_send()
        self._replies.stop(self.chat_id)

    def act_on_last(self, act: Act, role: str = "assistant") -> None:
        for saved in reversed(self._chats.messages(self.transcript.branch[-2:])):
            if saved.message.role == role and saved.id not in self._replies.live:
                if act == "edit":
                    self.transcript.begin_edit(saved.id)
                elif act != "continue" or can_continue(saved):
                    self.act(act, saved)
                return

    def act(self, act: Act, saved: SavedMessage) -> None:
        service, chat_id, options = self._service, self.chat_id or "", self.options
        if act == "here":
            self._session.run_here()
            act = "continue" if can_continue(saved) else "regenerate"
        with self._saving():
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
                with self._changing():
                    turn = service.continue_(chat_id, saved, options)
                    self.stop()
                    self._begin(LiveReply(turn))
            else:
                if act == "unloop":
                    options = presets.against_loops(options, saved.details)
                with self._changing():
                    self._branch_off(service.regenerate(chat_id, saved, options))

    def fork(self, saved: SavedMessage, start: Trace) -> None:
        with self._saving(), self._changing():
            self._branch_off(self._service.fork(self.chat_id or "", saved, start, self.options))

    def _save_edit(self, saved: SavedMessage, text: str) -> None:
        with self._saving(), self._changing():
            self._branch_off(self._service.edit(self.chat_id or "", saved, text, self.options))
            self.composer.setFocus()

    def _branch_off(self, turn: Turn | None) -> None:
        self._compared.pop(self.chat_id or "", None)
        self.stop()
        self._begin(*([LiveReply(turn)] if turn else []))

    def _begin(self, *replies: LiveReply) -> None:
        if replies:
            self._replies.add(*replies)
        self.refresh()
        if not replies or replies[0].id in self.transcript.branch[-1:]:
            self.transcript.follow_end()
        self.chats_changed.emit()

    @contextlib.contextmanager
    def _saving(self) -> Iterator[None]:
        """What cannot be saved is reported beside the composer, and what was typed stays there."""
        try:
            yield
        except HomespunError as error:
            self.notices.post("message", error.failure)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._replies.changing(self.chat_id or "") as is_free:
            if not is_free:
                self._outside.look()
                raise HomespunError("usage", _BUSY, "Try again when that has ended.")
            self.notices.withdraw("message")
            with self._telling_what_changed():
                yield

    @contextlib.contextmanager
    def _telling_what_changed(self) -> Iterator[None]:
        """For a block that ends by showing the chat, which may have gone on elsewhere."""
        change = self._outside.change()
        yield
        self.notices.withdraw("elsewhere")
        if not change.added <= set(self.transcript.branch):
            self.notices.post("elsewhere", f"{change} What was added is behind the arrows.")
        elif change.displaced:
            self.notices.post("elsewhere", f"{change} What was shown is behind the arrows.")
        elif change:
            self.notices.post("elsewhere", str(change))

    def _catch_up(self) -> None:
        if not (change := self._outside.change()):
            self.refresh()
        elif not self.transcript.is_editing(change.displaced):  # or what was typed would go
            with self._telling_what_changed():
                self._compared.pop(self.chat_id or "", None)
                self.refresh()
            self.chats_changed.emit()

    def _keep(self, side: int) -> None:
        with self._saving():
            self._show_branch(list(self._compared[self.chat_id or ""])[side])
            self.composer.setFocus()

    def _show_branch(self, message_id: str) -> None:
        if self.chat_id:
            with self._telling_what_changed():
                with self._saving():
                    self._chats.show_branch(self.chat_id, message_id)
                self._compared.pop(self.chat_id, None)
                self.refresh()

    def _show_live(self, reply: LiveReply) -> None:
        if reply.chat_id == self.chat_id:
            is_compared = reply.chat_id in self._compared
            for view in self.comparison.sides if is_compared else [self.transcript]:
                view.show_live(reply)
            self.composer.show_replying(bool(self._replies.active_in(self.chat_id)))

    def _point_to_question(self, reply: LiveReply) -> None:
        self.notices.withdraw(topic := f"asking {reply.id}")
        if not reply.asking or not (chat := self._chats.get(reply.chat_id)):
            return
        text = f"The model asks to use {reply.asking.call.name}"
        if chat.id == self.chat_id and self.isVisible():
            announce(self, f"{text}.")
        else:
            show = Button("Show", lambda: self.open(chat.id, reply.id), name="Show the call")
            self.notices.post(topic, f"{text} in {chat.title}.", [show])

    def _reply_ended(self, reply: LiveReply) -> None:
        failure, is_open = reply.failure, reply.chat_id == self.chat_id
        self.notices.withdraw(f"asking {reply.id}")
        turn = reply.turn
        if failure and turn.was_refused(failure) and turn.question and turn.chat_before and is_open:
            self._take_back(turn, turn.question)
            self.notices.post("message", failure)
        elif is_open:
            self.refresh()
            announce(
                self,
                str(failure)
                if failure
                else "Stopped."
                if reply.stopped
                else "The reply has finished.",
            )
        elif chat := self._chats.get(reply.chat_id):
            announce(self, f"The reply in {chat.title} has finished.")

    def _take_back(self, turn: Turn, question: SavedMessage) -> None:
        attached = self.tray.parts
        draft = "\n\n".join(filter(None, [question.message.text, self.composer.text]))
        self._compared.pop(self.chat_id or "", None)
        self._service.take_back(turn)
        self.stop()
        self.open(self.chat_id)
        self.composer.set_text(draft)
        self.tray.put([*question.message.attachments, *attached])
        self._save_draft()
        self.chats_changed.emit()

    def refresh(self) -> None:
        chat, live = self._chat, ChainMap(self._replies.live, self._replies.unsaved)
        self._tree = self._chats.tree(chat.id) if chat else Tree([])
        branch = self._tree.branch(chat.leaf_id if chat else None)
        if compared := self._compared.get(self.chat_id or ""):
            self._pages.setCurrentWidget(self.comparison)
            self.comparison.show_replies(self._tree, compared, live)
        else:
            self._pages.setCurrentWidget(self.transcript if branch else self._welcome)
        self._outside.note_shown(self.chat_id or "", branch)
        self.transcript.running_elsewhere = self._outside.running
        self.transcript.show_branch(self._tree, branch, live)
        self.composer.show_replying(bool(self._replies.active_in(self.chat_id)))
        self.refreshed.emit()

    def _note_typing(self) -> None:
        if not self._draft_timer.isActive():  # not restarted, or steady typing would never be saved
            self._draft_timer.start()

    def _save_draft(self) -> None:
        self._draft_timer.stop()
        if self.chat_id:
            with self._saving():
                self._chats.set_draft(self.chat_id, self.composer.text)
        else:
            self._settings.set(settings.NEW_CHAT_DRAFT, self.composer.text)
