"""Which place in a reply is charted, and fetching the model's candidates for it."""

from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Failure
from backends.protocol.results import UNFINISHED, Candidates, Trace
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
        self._page, self._usual_service = page, service
        self._replies, self._session, self._worker = replies, session, worker
        self.spot: Spot | None = None
        self.note = ""  # in place of a chart, or while one is on its way
        self._job: CancelToken | None = None
        self._chat_id = page.chat_id
        self._example: Spot | None = None
        self._example_job: CancelToken | None = None
        self._exampled = ""  # the model that was last asked for an example
        self._wanted: tuple[SavedMessage, int] | None = None  # once the model is back
        page.transcript.token_chosen.connect(self.inspect)
        page.tokens_shown.connect(self._inspect_least_likely)
        page.opened.connect(self._follow_chat)
        page.refreshed.connect(self._follow_chat)
        replies.starting.connect(self._abandon)
        replies.ended.connect(self._show_closest_call)
        self._session.changed.connect(self._follow_model)

    def inspect(self, saved: SavedMessage, position: int) -> None:
        details, trace = saved.details or ReplyDetails(), self._page.chats.trace(saved.id)
        chat_id, session = self._page.chat_id, self._session
        if not (trace and chat_id):
            return
        self._abandon()
        self._page.transcript.mark_token(saved.id, position)
        if not session.is_chosen(details.model):
            self._show(None, f"Choose {friendly_title(details.model)} to chart its reply.")
        elif not session.ready:
            self._wanted = saved, position
            self._show(None, "Loading the model…")
            session.ensure_loaded()
        else:
            self._show(self.spot, "Asking the model…")
            self._fetch(chat_id, saved, trace, position)

    def _fetch(self, chat_id: str, saved: SavedMessage, trace: Trace, position: int) -> None:
        lease, options, tokens = self._session.lease(), self._page.options, trace.tokens[:position]
        service = self._page.service

        def work(listener: Listener, cancel: CancelToken) -> Candidates | None:
            with lease:
                runner = lease.wait(listener, cancel)
                return candidates_after(service, runner, chat_id, saved, tokens, options, cancel)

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
    def can_step(self) -> bool:
        spot, runner = self.spot, self._session.runner
        is_shown = spot and spot.saved and spot.saved.id in self._page.transcript.branch
        return bool(is_shown and spot and runner and runner.model.name == spot.model)

    @property
    def can_branch(self) -> bool:
        return self.can_step and not self._page.is_binned

    def branch(self, place: int, chance: float) -> None:
        """Start a new reply that is the same up to the charted place, and then takes this token."""
        if (spot := self.spot) and spot.saved and (old := spot.trace) and self.can_branch:
            found, at = spot.candidates, spot.candidates.position
            start = Trace(
                [*old.tokens[:at], found.tokens[place]],
                [*old.texts[:at], found.pieces[place].rstrip(UNFINISHED)],
                [*old.probs[:at], chance],
            )
            self._page.fork(spot.saved, start)

    def _inspect_least_likely(self, saved: SavedMessage) -> None:
        if self.spot and self.spot.saved == saved:
            self._page.transcript.mark_token(saved.id, self.spot.candidates.position)
        elif (trace := self._page.chats.trace(saved.id)) and trace.probs:
            # A token with no text only begins a character, so its rivals have nothing to show.
            ranks = [(not t, p or 1) for t, p in zip(trace.texts, trace.probs, strict=True)]
            self.inspect(saved, ranks.index(min(ranks)))

    def _show_closest_call(self, reply: LiveReply) -> None:
        done, found = reply.done, self._page.chats.messages([reply.id])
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

    def _follow_chat(self) -> None:
        """The chart quotes only the open chat, and no message that has been deleted."""
        page, saved = self._page, self.spot and self.spot.saved
        if page.chat_id != self._chat_id or (saved and not page.chats.messages([saved.id])):
            self._chat_id = page.chat_id
            self._abandon()
            self._show_example()
            self._fetch_example()
        else:
            self.changed.emit()  # the charted reply may have left the screen

    def _follow_model(self) -> None:
        session = self._session
        if self._wanted and session.ready:
            self.inspect(*self._wanted)
        elif self._wanted and not session.busy:  # it did not load
            self._abandon()
        elif self.spot and not session.is_chosen(self.spot.model):
            self._show_example()
        self._fetch_example()

    def _fetch_example(self) -> None:
        """Once for each model, and only while there is nothing better to chart."""
        runner = self._session.runner if self._session.ready else None
        if not runner or runner.model.name == self._exampled or self.spot or self._replies.live:
            return
        model = runner.model.name

        def done(found: Candidates | None) -> None:
            if found and not job.cancelled:
                self._example = Spot(found, EXAMPLE_START, model)
                if not (self.spot or self.note):
                    self._show_example()

        if self._example_job:
            self._example_job.cancel()
        self._exampled, self._example = model, None
        self._show(None)
        work = partial(example_candidates, self._usual_service)
        job = self._example_job = self._session.run_when_idle(work, done)

    def _show_example(self) -> None:
        example = self._example
        self._show(example if example and self._session.is_chosen(example.model) else None)

    def _abandon(self) -> None:
        if self._job:
            self._job.cancel()
        self._job = self._wanted = None
        if self.note and self.spot:
            self._show(self.spot)
        elif self.note:
            self._show_example()

    def _show(self, spot: Spot | None, note: str = "") -> None:
        self.spot, self.note = spot, note
        self.changed.emit()
