"""Which place in a reply is charted, and fetching the model's candidates for it."""

from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Failure
from backends.protocol.results import Candidates, Trace
from desktop.chat.candidates import EXAMPLE_START, candidates_after, example_candidates
from desktop.chat.generation import GenerationController
from desktop.chat.live_reply import LiveReply
from desktop.chat.service import ChatService
from desktop.chat.session import ModelSession
from desktop.models.catalogue import friendly_title
from desktop.store.records import ReplyDetails, SavedMessage
from desktop.ui.chat.page import ChatPage
from desktop.ui.worker import Worker


@dataclass(frozen=True)
class Spot:
    candidates: Candidates
    lead: str  # the words before it
    model: str
    saved: SavedMessage | None = None  # None for the example
    trace: Trace | None = None

    @property
    def sampled(self) -> int | None:
        tokens = self.trace.tokens if self.trace else []
        return next(iter(tokens[self.candidates.position :]), None)


class Inspector(QObject):
    changed = Signal()

    def __init__(
        self,
        page: ChatPage,
        service: ChatService,
        replies: GenerationController,
        session: ModelSession,
        worker: Worker,
    ) -> None:
        super().__init__(page)
        self._page, self._service, self._chats = page, service, service.chats
        self._replies, self._session, self._worker = replies, session, worker
        self.spot: Spot | None = None
        self.note = ""  # in place of a chart, or while one is on its way
        self._job: CancelToken | None = None
        self._exampled = ""  # the model that was last asked for an example
        self._wanted: tuple[SavedMessage, int] | None = None  # once the model is back
        page.transcript.token_chosen.connect(self.inspect)
        page.tokens_shown.connect(self._inspect_least_likely)
        page.refreshed.connect(self.changed)  # the charted reply may have left the screen
        replies.starting.connect(self._abandon)
        replies.ended.connect(self._show_closest_call)
        self._session.changed.connect(self._follow_model)

    def inspect(self, saved: SavedMessage, position: int) -> None:
        details, trace = saved.details or ReplyDetails(), self._chats.trace(saved.id)
        chat_id, runner = self._page.chat_id, self._session.runner
        if not (trace and chat_id):
            return
        self._abandon()
        self._page.transcript.mark_token(saved.id, position)
        if not runner or runner.model.name != details.model:
            self._show(None, f"Choose {friendly_title(details.model)} to chart its reply.")
        elif not self._session.ready:
            self._wanted = saved, position
            self._session.ensure_loaded()
        else:
            self._show(self.spot, "Asking the model…")
            self._fetch(chat_id, saved, trace, position)

    def _fetch(self, chat_id: str, saved: SavedMessage, trace: Trace, position: int) -> None:
        lease, options, tokens = self._session.lease(), self._page.options, trace.tokens[:position]

        def work(listener: Listener, cancel: CancelToken) -> Candidates | None:
            with lease:
                runner = lease.wait(listener, cancel)
                return candidates_after(
                    self._service, runner, chat_id, saved, tokens, options, cancel
                )

        def done(found: Candidates | None) -> None:
            if not job.cancelled:
                lead = "".join(trace.texts[:position])
                self._show(Spot(found, lead, lease.model.name, saved, trace) if found else None)

        def failed(failure: Failure) -> None:
            if not job.cancelled:
                self._show(None, str(failure))

        job = self._job = self._worker.start(work, done, on_failure=failed)

    def step(self, by: int) -> None:
        if (spot := self.spot) and spot.saved and spot.trace:
            position = spot.candidates.position + by
            if 0 <= position < len(spot.trace.tokens):
                self._page.transcript.show_tokens(spot.saved.id)
                self.inspect(spot.saved, position)

    @property
    def can_branch(self) -> bool:
        spot, runner = self.spot, self._session.runner
        is_shown = spot and spot.saved and spot.saved.id in self._page.transcript.branch
        return bool(is_shown and spot and runner and runner.model.name == spot.model)

    def branch(self, place: int, chance: float) -> None:
        """Start a new reply that is the same up to the charted place, and then takes this token."""
        if (spot := self.spot) and spot.saved and (old := spot.trace) and self.can_branch:
            found, at = spot.candidates, spot.candidates.position
            start = Trace(
                [*old.tokens[:at], found.tokens[place]],
                [*old.texts[:at], found.pieces[place]],
                [*old.probs[:at], chance],
            )
            self._page.fork(spot.saved, start)

    def _inspect_least_likely(self, saved: SavedMessage) -> None:
        if self.spot and self.spot.saved == saved:
            self._page.transcript.mark_token(saved.id, self.spot.candidates.position)
        elif (trace := self._chats.trace(saved.id)) and trace.probs:
            self.inspect(saved, min(range(len(trace.probs)), key=lambda at: trace.probs[at] or 1))

    def _show_closest_call(self, reply: LiveReply) -> None:
        done, found = reply.done, self._chats.messages([reply.id])
        if (
            done
            and done.closest_call
            and reply.turn.writer
            and (trace := reply.turn.writer.trace)
            and found
        ):
            lead = "".join(trace.texts[: done.closest_call.position])
            if reply.chat_id == self._page.chat_id and not reply.other_model:
                self._show(
                    Spot(done.closest_call, lead, reply.turn.writer.details.model, found[0], trace)
                )

    def forget(self, chat_id: str) -> None:
        """The chart must not go on quoting a chat that was deleted."""
        if (
            self.spot
            and self.spot.saved
            and self.spot.saved.id in self._chats.tree(chat_id).parents
        ):
            self._abandon()
            self._show(None)
            self._exampled = ""
            self._follow_model()

    def _follow_model(self) -> None:
        runner = self._session.runner
        if not (runner and self._session.ready):
            return
        if self._wanted:
            self.inspect(*self._wanted)
        elif runner.model.name != self._exampled and not self._replies.live:
            self._exampled = runner.model.name
            if not self.spot or self.spot.model != runner.model.name:
                self._show(None)
                self._fetch_example(runner.model.name)

    def _fetch_example(self, model: str) -> None:
        def done(found: Candidates | None) -> None:
            if found and not job.cancelled:
                self._show(Spot(found, EXAMPLE_START, model))

        work = partial(example_candidates, self._service)
        job = self._job = self._session.run_when_idle(work, done)

    def _abandon(self) -> None:
        if self._job:
            self._job.cancel()
        self._job = self._wanted = None
        if self.note:
            self._show(self.spot)

    def _show(self, spot: Spot | None, note: str = "") -> None:
        self.spot, self.note = spot, note
        self.changed.emit()
