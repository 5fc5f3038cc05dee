"""The one way from messages to a reply, for the window and the command line alike."""

import contextlib
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Delta, Event, Listener, Started
from backends.protocol.failure import Cancelled, HomespunError, failure_from
from backends.protocol.messages import CallPart, Message, Part
from backends.protocol.options import TemplateName
from backends.protocol.requests import ChatPrompt, Constraint, Generate
from backends.protocol.results import Completion, Trace
from backends.protocol.sampling_params import SAMPLING_PARAMS, Sampling
from desktop.common.schema_input import read_schema
from desktop.documents.wording import with_sources
from desktop.inference.runner import LoadedModel
from desktop.models import catalogue
from desktop.models.settings import CACHE_LIMIT_GB, SPECULATE
from desktop.store import cache_folders
from desktop.store.chats import Chats
from desktop.store.records import ReplyDetails, ReplyOptions, SavedMessage, Sources
from desktop.store.settings import Settings
from desktop.tools.mcp.provider import McpProvider
from desktop.tools.registry import ToolRegistry

_SAVE_INTERVAL_S = 0.5
EMPTY_REPLY = Message.of("assistant", "")


def thinks(loaded: LoadedModel, wanted: bool | None) -> bool:
    entry = catalogue.entry_for(loaded.model.repository)
    if wanted is None:
        wanted = loaded.info.thinks_by_default if not entry or entry.think is None else entry.think
    return loaded.info.can_think and wanted


def recommended_sampling(loaded: LoadedModel, think: bool | None) -> Sampling:
    sampling = Sampling().updated(loaded.info.sampling)
    entry = catalogue.entry_for(loaded.model.repository)
    return sampling.updated(entry.sampling_for(thinks(loaded, think))) if entry else sampling


def make_request(
    loaded: LoadedModel,
    messages: Sequence[Message],
    options: ReplyOptions,
    template: TemplateName | None = None,
) -> Generate:
    sampling = recommended_sampling(loaded, options.think).updated(options.sampling)
    think = thinks(loaded, options.think)
    return Generate(
        ChatPrompt(tuple(messages), think if loaded.info.can_think else None, template),
        sampling=msgspec.structs.replace(sampling, temperature_last=options.temperature_last),
        seed=secrets.randbits(32) if options.seed is None else options.seed,
        max_tokens=options.max_tokens,
        stop=options.stop,
        repeatable=options.seed is not None or sampling.temperature == 0,
        constraint=Constraint(options.schema),
    )


def with_shortcuts(request: Generate, stored: Settings, chat_id: str | None) -> Generate:
    """With speculation and the chat's cache on disk, unless the person has turned them off."""
    cache = cache_folders.cache_for(chat_id, stored.get(CACHE_LIMIT_GB)) if chat_id else None
    speculates = request.speculates and stored.get(SPECULATE)
    return msgspec.structs.replace(request, cache=cache, speculates=speculates)


def with_chat_options(request: Generate, stored: Settings, options: ReplyOptions) -> Generate:
    """With the tools that are chosen for a chat, and its schema as that was typed."""
    tools = tuple(
        offer.tool for offer in ToolRegistry(McpProvider(stored)).bind(options.tools).values()
    )
    schema = read_schema(options.schema) if options.schema else None
    return msgspec.structs.replace(
        request,
        prompt=msgspec.structs.replace(request.prompt, tools=tools),
        constraint=Constraint(schema),
    )


def history(chats: Chats, chat_id: str, reply_id: str) -> list[Message]:
    """The system prompt and the messages that lead to a reply."""
    chat = chats.get(chat_id)
    path = chats.tree(chat_id).path_to(reply_id)
    if chat is None or not path:
        raise Cancelled  # deleted while it waited
    return as_the_model_sees(chat.system_prompt, chats.messages(path[:-1]))


def as_the_model_sees(system_prompt: str, saved: Sequence[SavedMessage]) -> list[Message]:
    system = [Message.of("system", system_prompt)] if system_prompt.strip() else []
    messages = [EMPTY_REPLY if each.damaged else each.message for each in saved]
    for at, reply in enumerate(saved[1:]):
        messages[at] = with_sources(messages[at], reply.details.sources if reply.details else None)
    return system + messages


@dataclass(frozen=True)
class AssistantPrefix:
    """What a reply starts with. Its tokens are exact, but only for the model that drew them."""

    message: Message
    model: str = ""
    trace: Trace | None = None
    edited: bool = False
    reasoning_s: float = 0
    sources: Sources | None = None


class ReplyWriter:
    """Collects one reply. Given a saved reply's id, it also saves it as it grows."""

    def __init__(
        self,
        loaded: LoadedModel,
        request: Generate,
        saved_as: tuple[Chats, str] | None = None,
        prefix: AssistantPrefix | None = None,
        sources: Sources | None = None,
    ) -> None:
        self._loaded, self._saved_as = loaded, saved_as
        begun = prefix.message if prefix else EMPTY_REPLY
        self._settled, self._before = begun.settled, begun.rounds[-1]
        self._known = prefix.trace if prefix and prefix.model == loaded.model.name else None
        start = self._known.tokens if self._known else prefix and self._before
        self._request = msgspec.structs.replace(request, prefix=start or request.prefix)
        self._saved_at = 0.0
        self.text = self.reasoning = ""
        self.calls: list[CallPart] = []
        self.trace: Trace | None = None
        self.details = ReplyDetails(
            model=loaded.model.name,
            engine=loaded.info.engine,
            device=loaded.info.device,
            sampling={name: getattr(request.sampling, name) for name in SAMPLING_PARAMS},
            temperature_last=request.sampling.temperature_last,
            seed=request.seed,
            think=request.prompt.think if isinstance(request.prompt, ChatPrompt) else None,
            edited=bool(prefix and prefix.edited),
            reasoning_s=prefix.reasoning_s if prefix else 0,
            is_json=bool(request.constraint.schema),
            sources=sources,
        )

    @property
    def message(self) -> Message:
        """A reply that is carried on keeps its old text until the engine has sent that again."""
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

        request = self._request
        if self._settled and isinstance(request.prompt, ChatPrompt):
            messages = (*request.prompt.messages, Message("assistant", self._settled))
            request = msgspec.structs.replace(
                request, prompt=msgspec.structs.replace(request.prompt, messages=messages)
            )
        try:
            done = self._loaded.generate(request, collect, cancel)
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
