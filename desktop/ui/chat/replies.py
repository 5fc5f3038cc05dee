"""Replies that are waiting or running, whichever chat is open."""

import contextlib
import queue
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
from PySide6.QtCore import QObject, Signal

from backends.formats.metadata import read_config
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta, Event, Listener, Notice, Progress
from backends.protocol.failure import Cancelled, Failure, HomespunError
from backends.protocol.messages import CallPart, Part
from backends.protocol.requests import Outputs
from backends.protocol.results import Completion
from desktop.chat.conversation import (
    EMPTY_REPLY,
    ReplyWriter,
    history,
    make_request,
    with_chat_options,
    with_shortcuts,
)
from desktop.chat.repetition import is_looping
from desktop.chat.tool_loop import Decision, ToolLoop
from desktop.documents.context_builder import searched_in
from desktop.documents.library import Documents
from desktop.inference.runner import LoadedModel, ModelRunner
from desktop.models.model import Model
from desktop.models.resolve import resolve
from desktop.store.chats import Chats
from desktop.store.records import ReplyDetails
from desktop.tools.registry import ToolRegistry
from desktop.ui.chat.live_reply import LiveReply, Question
from desktop.ui.models.manager import ModelManager


class Replies(QObject):
    starting = Signal()
    changed = Signal(object)
    asked = Signal(object)
    ended = Signal(object)

    def __init__(
        self,
        parent: QObject,
        chats: Chats,
        manager: ModelManager,
        tool_registry: ToolRegistry,
        documents: Documents,
    ) -> None:
        super().__init__(parent)
        self._chats, self._manager, self._tool_registry = chats, manager, tool_registry
        self.documents = documents
        self._models, self._worker = manager.session, manager.worker
        self.live: dict[str, LiveReply] = {}
        self.unsaved: dict[str, LiveReply] = {}  # ended on a full disk, and now only in memory
        self._models.changed.connect(self._start_ready)

    def active_in(self, chat_id: str | None) -> list[LiveReply]:
        return [r for r in self.live.values() if r.chat_id == chat_id and not r.stopped]

    def add(self, *replies: LiveReply) -> None:
        self.starting.emit()
        self.live |= {reply.id: reply for reply in replies}
        for reply in self.live.values():
            reply.had_company |= len(self.live) > 1
        self._models.ensure_loaded()
        self._start_ready()

    def wake_model(self) -> None:
        if not any(reply.rival for reply in self.live.values()):  # which may have its memory
            self._models.wake()

    def stop(self, chat_id: str | None) -> None:
        for reply in reversed(self.active_in(chat_id)):
            if reply.cancel:
                reply.cancel.cancel()
                self.changed.emit(reply)
            else:
                self._end(reply)

    def save_again(self, reply_id: str) -> None:
        if writer := self.unsaved[reply_id].writer:
            writer.save()
        self.ended.emit(self.unsaved.pop(reply_id))

    def _start_ready(self) -> None:
        # A stopped reply saves its last words before the next one in its chat reads the history.
        stopping = {reply.chat_id for reply in self.live.values() if reply.stopped}
        for reply in list(self.live.values()):
            if reply.cancel or reply.id not in self.live:
                continue
            if reply.chat_id in stopping:
                pass
            elif reply.rival:
                self._advance_rival(reply, reply.rival)
            elif self._models.ready:
                self._run(reply, partial(self._write, reply, self._models.borrow()))
            self.changed.emit(reply)

    def _advance_rival(self, reply: LiveReply, rival: Model) -> None:
        """It runs beside the chat's model if both fit, and else once that has been unloaded."""
        registry, is_alone = self._manager.registry, all(each.rival for each in self.live.values())

        def fits(_: Listener, cancel: CancelToken) -> bool:
            options = registry.settings_for(rival.name).load
            return self._manager.machine.estimator.fits_beside(
                read_config(Path(rival.path)), rival.engine, options, cancel
            )

        def decided(fits_beside: bool) -> None:
            reply.rival_fits = fits_beside
            self._start_ready()

        def write(listener: Listener, cancel: CancelToken) -> Completion:
            with ModelRunner() as host:
                model = resolve(rival.choice, registry, listener, cancel, offline=True)
                loaded = host.load(model, registry.settings_for(model.name).load, listener, cancel)
                return self._write(reply, loaded, listener, cancel)

        if reply.rival_fits is None and self._models.ready:
            reply.rival_fits = False
            self._worker.start(fits, decided, on_failure=lambda _: decided(False))
        elif reply.rival_fits or is_alone:
            reply.cancel = CancelToken()  # so that unloading does not start it a second time
            if not reply.rival_fits:
                self._models.unload()
            self._run(reply, write)

    def _write(
        self, reply: LiveReply, loaded: LoadedModel, listener: Listener, cancel: CancelToken
    ) -> Completion:
        """Runs on a worker thread."""
        registry, messages = self._manager.registry, history(self._chats, reply.chat_id, reply.id)
        if reply.prefix:  # its words follow from the passages that it had
            reply.sources = reply.prefix.sources
        else:
            reply.sources = self.documents.retrieve(messages, loaded, listener, cancel)
        reply.searched = searched_in(self.documents.context_builder.plan(messages, loaded, cancel))
        messages = self.documents.brief(messages, loaded, cancel, reply.sources)
        request = make_request(
            loaded, messages, reply.options, registry.settings_for(loaded.model.name).template
        )
        request = msgspec.structs.replace(request, outputs=Outputs(token_probs=True))
        request = with_shortcuts(request, registry.settings, reply.chat_id)
        request = with_chat_options(request, registry.settings, reply.options)
        reply.writer = ReplyWriter(
            loaded, request, (self._chats, reply.id), reply.prefix, reply.sources
        )
        rounds = ToolLoop(
            self._tool_registry.bind(reply.options.tools),
            loaded.info.context,  # as characters, which is about a quarter of it
            partial(self._ask, reply),
            lambda parts: self._worker.post(partial(self._settle, reply, parts)),
        )
        done = rounds.run(reply.writer, listener, cancel)
        registry.note_use(loaded, None if reply.had_company else done)
        return done

    def _ask(self, reply: LiveReply, call: CallPart, cancel: CancelToken) -> Decision:
        """Runs on a worker thread."""
        answers: queue.SimpleQueue[Decision | None] = queue.SimpleQueue()

        def decide(decision: Decision) -> None:
            reply.asking = None
            self.changed.emit(reply)
            self.asked.emit(reply)
            answers.put(decision)

        def show() -> None:
            reply.asking = Question(call, decide)
            self.changed.emit(reply)
            self.asked.emit(reply)

        self._worker.post(show)
        with cancel.on_cancel(lambda: answers.put(None)):
            if (decision := answers.get()) is None:
                raise Cancelled
        return decision

    def _settle(self, reply: LiveReply, parts: tuple[Part, ...]) -> None:
        reply.settled, reply.text, reply.reasoning, reply.calling = parts, "", "", 0
        self.changed.emit(reply)

    def _run(self, reply: LiveReply, write: Callable[[Listener, CancelToken], Completion]) -> None:
        reply.cancel = self._worker.start(
            write,
            on_done=partial(self._end, reply),
            on_event=partial(self.follow, reply),
            on_failure=partial(self._end, reply),
            on_cancelled=partial(self._end, reply),
        )

    def follow(self, reply: LiveReply, event: Event) -> None:
        if isinstance(event, Delta):
            reply.text += event.text
            reply.reasoning += event.reasoning
            reply.calling = event.calling
            reply.looping = reply.looping or is_looping(reply.text or reply.reasoning)
        elif isinstance(event, Notice):
            self._manager.notices.post("reply", event.text)
        reply.progress = event if isinstance(event, Progress) else None
        self.changed.emit(reply)

    def _end(self, reply: LiveReply, outcome: Completion | Failure | None = None) -> None:
        reply.failure = failure = outcome if isinstance(outcome, Failure) else None
        reply.done = outcome if isinstance(outcome, Completion) else None
        reply.asking = None
        del self.live[reply.id]
        if reply.cancel and not reply.rival:
            self._models.give_back(failure)
        if failure and failure.kind == "storage" and reply.writer:
            self.unsaved[reply.id] = reply
        elif not reply.writer and not (
            reply.shown.text or reply.shown.reasoning or reply.shown.calls
        ):
            with contextlib.suppress(HomespunError):  # it then shows as unanswered, which it is
                details = ReplyDetails(
                    failure=failure, finish_reason=None if failure else "cancelled"
                )
                self._chats.update_reply(reply.id, EMPTY_REPLY, details)
        self.ended.emit(reply)
        if any(not each.rival for each in self.live.values()) and reply.rival:
            self._models.ensure_loaded()
        self._start_ready()
