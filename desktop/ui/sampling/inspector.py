"""Which place in a reply is charted, and fetching the model's candidates for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import Failure
from backends.protocol.messages import Message
from backends.protocol.requests import ChatPrompt, Generate, Outputs, Priority
from backends.protocol.results import Candidates, Trace
from backends.protocol.sampling_params import Sampling
from desktop.chat.conversation import history
from desktop.inference.runner import LoadedModel
from desktop.models.catalogue import friendly_title
from desktop.store.chats import Chats
from desktop.store.records import ReplyDetails, SavedMessage
from desktop.tools.mcp.provider import McpProvider
from desktop.tools.registry import ToolRegistry
from desktop.ui.chat.live_reply import LiveReply
from desktop.ui.chat.page import ChatPage
from desktop.ui.chat.replies import Replies
from desktop.ui.models.manager import ModelManager

_EXAMPLE = (
    Message.of("user", "Tell me a story."),
    Message.of("assistant", "Once upon a time, there was a"),
)


@dataclass(frozen=True)
class Spot:
    candidates: Candidates
    lead: str  # the words before it
    model: str
    saved: SavedMessage | None = None  # None for the example
    trace: Trace | None = None

    @property
    def drawn(self) -> int | None:
        tokens = self.trace.tokens if self.trace else []
        return next(iter(tokens[self.candidates.position :]), None)


class Inspector(QObject):
    changed = Signal()

    def __init__(
        self, page: ChatPage, chats: Chats, replies: Replies, manager: ModelManager
    ) -> None:
        super().__init__(page)
        self._page, self._chats, self._manager, self._session = (
            page,
            chats,
            manager,
            manager.session,
        )
        self._replies = replies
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
        chat_id, loaded = self._page.chat_id, self._session.loaded
        if not (trace and chat_id):
            return
        self._abandon()
        self._page.transcript.mark_token(saved.id, position)
        if not loaded or loaded.model.name != details.model:
            self._show(None, f"Choose {friendly_title(details.model)} to chart its reply.")
        elif not self._session.ready:
            self._wanted = saved, position
            self._session.ensure_loaded()
        else:
            seen = partial(self._seen, chat_id, saved, details, loaded)
            self._show(self.spot, "Asking the model…")
            self._ask(
                seen,
                details.think,
                trace.tokens[:position],
                "".join(trace.texts[:position]),
                saved,
                trace,
            )

    def _seen(
        self, chat_id: str, reply: SavedMessage, details: ReplyDetails, loaded: LoadedModel
    ) -> tuple[Message, ...]:
        """What the model was given for that reply."""
        messages = history(self._chats, chat_id, reply.id)
        messages = self._replies.documents.brief(messages, loaded, CancelToken(), details.sources)
        if settled := reply.message.settled:
            messages.append(Message("assistant", settled))
        first = next((n for n, each in enumerate(messages) if each.role != "system"), 0)
        return (*messages[:first], *messages[first + details.dropped_messages :])

    def step(self, by: int) -> None:
        if (spot := self.spot) and spot.saved and spot.trace:
            position = spot.candidates.position + by
            if 0 <= position < len(spot.trace.tokens):
                self._page.transcript.show_tokens(spot.saved.id)
                self.inspect(spot.saved, position)

    @property
    def can_branch(self) -> bool:
        spot, loaded = self.spot, self._session.loaded
        is_shown = spot and spot.saved and spot.saved.id in self._page.transcript.branch
        return bool(is_shown and spot and loaded and loaded.model.name == spot.model)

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
        if done and done.closest_call and reply.writer and (trace := reply.writer.trace) and found:
            lead = "".join(trace.texts[: done.closest_call.position])
            if reply.chat_id == self._page.chat_id and not reply.rival:
                self._show(
                    Spot(done.closest_call, lead, reply.writer.details.model, found[0], trace)
                )

    def _follow_model(self) -> None:
        loaded = self._session.loaded
        if not (loaded and self._session.ready):
            return
        if self._wanted:
            self.inspect(*self._wanted)
        elif loaded.model.name != self._exampled and not self._replies.live:
            self._exampled = loaded.model.name
            if not self.spot or self.spot.model != loaded.model.name:
                self._show(None)
                think = False if loaded.info.can_think else None
                self._ask(lambda: _EXAMPLE[:1], think, _EXAMPLE[1], _EXAMPLE[1].text)

    def _ask(
        self,
        messages: Callable[[], tuple[Message, ...]],
        think: bool | None,
        start: list[int] | Message,
        lead: str,
        saved: SavedMessage | None = None,
        trace: Trace | None = None,
    ) -> None:
        loaded = self._session.loaded
        assert loaded is not None
        offered = ToolRegistry(McpProvider(self._manager.registry.settings)).bind(
            self._page.options.tools if saved else ()
        )
        request = Generate(
            ChatPrompt(
                (), think, self._session.template, tuple(offer.tool for offer in offered.values())
            ),
            Sampling(temperature=0),
            seed=0,
            max_tokens=1,
            priority=Priority.WINDOW if saved else Priority.IDLE,
            outputs=Outputs(token_probs=True),
            prefix=start,
        )

        def work(listener: Listener, cancel: CancelToken) -> Candidates | None:
            return loaded.generate(
                replace(request, prompt=replace(request.prompt, messages=messages())),
                listener,
                cancel,
            ).closest_call

        def done(found: Candidates | None) -> None:
            if not job.cancelled:
                self._show(Spot(found, lead, loaded.model.name, saved, trace) if found else None)

        def failed(failure: Failure) -> None:
            if not job.cancelled:
                self._show(None, str(failure) if saved else "")

        job = self._job = self._manager.worker.start(work, done, on_failure=failed)

    def _abandon(self) -> None:
        if self._job:
            self._job.cancel()
        self._job = self._wanted = None
        if self.note:
            self._show(self.spot)

    def _show(self, spot: Spot | None, note: str = "") -> None:
        self.spot, self.note = spot, note
        self.changed.emit()
