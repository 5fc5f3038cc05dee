"""Collects a reply from the engine's events, and saves it as it grows."""

import contextlib
import time
from dataclasses import dataclass

import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta, Event, Listener, Started
from backends.protocol.failure import Cancelled, HomespunError, failure_from
from backends.protocol.messages import CallPart, Message, Part
from backends.protocol.requests import ChatPrompt, Generate
from backends.protocol.results import Completion, Trace
from backends.protocol.sampling_params import SAMPLING_PARAMS
from desktop.inference.chat_runner import ChatRunner
from desktop.store.chats import Chats
from desktop.store.records import ReplyDetails, Sources

_SAVE_INTERVAL_S = 0.5
EMPTY_REPLY = Message.of("assistant", "")


@dataclass(frozen=True)
class AssistantPrefix:
    """What a reply starts with. Its tokens are exact, but only for the model that sampled them."""

    message: Message
    model: str = ""
    trace: Trace | None = None
    edited: bool = False
    reasoning_s: float = 0
    sources: Sources | None = None
    summarised: int = 0  # how many messages it saw as a summary


def after_rounds(request: Generate, settled: tuple[Part, ...]) -> Generate:
    """The request for the round that follows a reply's tool calls and their results."""
    if not (settled and isinstance(request.prompt, ChatPrompt)):
        return request
    messages = (*request.prompt.messages, Message("assistant", settled).for_model)
    prompt = msgspec.structs.replace(request.prompt, messages=messages)
    return msgspec.structs.replace(request, prompt=prompt)


class ReplyWriter:
    def __init__(
        self,
        runner: ChatRunner,
        request: Generate,
        saved_as: tuple[Chats, str] | None = None,
        prefix: AssistantPrefix | None = None,
        sources: Sources | None = None,
        summarised: int = 0,
    ) -> None:
        self._runner, self._saved_as = runner, saved_as
        begun = prefix.message if prefix else EMPTY_REPLY
        self._settled, self._before = begun.settled, begun.rounds[-1]
        self._known = prefix.trace if prefix and prefix.model == runner.model.name else None
        start = self._known.tokens if self._known else prefix and self._before
        self._request = msgspec.structs.replace(request, prefix=start or request.prefix)
        self._saved_at = 0.0
        self.text = self.reasoning = ""
        self.calls: list[CallPart] = []
        self.trace: Trace | None = None
        self.details = ReplyDetails(
            model=runner.model.name,
            engine=runner.info.engine,
            device=runner.info.device,
            sampling={name: getattr(request.sampling, name) for name in SAMPLING_PARAMS},
            temperature_last=request.sampling.temperature_last,
            seed=request.seed,
            think=request.prompt.think if isinstance(request.prompt, ChatPrompt) else None,
            edited=bool(prefix and prefix.edited),
            reasoning_s=prefix.reasoning_s if prefix else 0,
            is_json=bool(request.constraint.schema),
            sources=sources,
            summarised_messages=summarised,
        )

    @property
    def settled(self) -> tuple[Part, ...]:
        return self._settled

    @property
    def message(self) -> Message:
        """A reply that is continued keeps its old text until the engine has sent that again."""
        last = self._before
        if self.text or self.reasoning or self.calls:
            last = Message.of("assistant", self.text, self.reasoning)
        return Message("assistant", (*self._settled, *last.parts, *self.calls))

    def settle(self, *results: Part) -> tuple[Part, ...]:
        """Close a round that ended in calls, or add their results. `run` then writes the next."""
        self._settled = (*self.message.settled, *results)
        self._request = msgspec.structs.replace(self._request, prefix=None)
        self._before, self._known, self.trace = EMPTY_REPLY, None, None
        self.text, self.reasoning, self.calls = "", "", []
        self.save(finish_reason="tool_calls", reasoning_s=0)
        return self._settled

    def run(self, listener: Listener, cancel: CancelToken) -> Completion:
        """Block until the reply ends. However it ends, the text so far is kept."""

        def collect(event: Event) -> None:
            self._collect(event)
            listener(event)

        request = after_rounds(self._request, self._settled)
        try:
            done = self._runner.generate(request, collect, cancel)
        except (Cancelled, KeyboardInterrupt, BrokenPipeError):
            self.save(finish_reason="cancelled")
            raise
        except Exception as error:
            self.save(failure=failure_from(error))
            raise
        if (trace := done.trace) and self._known:
            trace = msgspec.structs.replace(
                trace,
                probs=(self._known.probs + trace.probs[len(self._known.probs) :])[
                    : len(trace.probs)
                ],
            )
        self.trace = None if self.calls else trace
        self.save(
            finish_reason=done.finish_reason,
            cached_tokens=done.cached_tokens,
            tokens=len(done.tokens),
            context_full=done.context_full,
            first_token_s=done.first_token_s,
            reasoning_s=self.details.reasoning_s + done.reasoning_s,
            tokens_per_s=done.tokens_per_s,
        )
        return done

    def save(self, **changes: object) -> None:
        self.details = msgspec.structs.replace(self.details, **changes)
        if self._saved_as:
            chats, reply_id = self._saved_as
            chats.update_reply(reply_id, self.message, self.details, self.trace)

    def _collect(self, event: Event) -> None:
        # On a full disk the reply goes on. The save at its end then says so.
        with contextlib.suppress(HomespunError):
            if isinstance(event, Started):
                self.save(
                    prompt_tokens=event.prompt_length,
                    dropped_messages=event.dropped_messages,
                    finish_reason=None,
                )
            elif isinstance(event, Delta):
                self.text += event.text
                self.reasoning += event.reasoning
                self.calls += event.calls
                if time.monotonic() - self._saved_at >= _SAVE_INTERVAL_S:
                    self._saved_at = time.monotonic()
                    self.save()
