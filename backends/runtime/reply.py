"""One request's reply as it grows: when it ends, what it says, and how fast it came."""

import threading
import time
from typing import TYPE_CHECKING

from backends.engines.base import Vocabulary
from backends.protocol.events import Delta, Failed, Finished, Listener
from backends.protocol.failure import Failure, HomespunError
from backends.protocol.messages import Message
from backends.protocol.requests import Generate
from backends.protocol.results import Completion, FinishReason
from backends.runtime.calls import CallChecker
from backends.runtime.logprobs import Logprobs
from backends.runtime.prompt import Prompt
from backends.runtime.reply_text import ReplyText
from backends.runtime.thinking_budget import ThinkingBudget
from backends.runtime.tracer import Tracer
from backends.sampling.sampler import SamplerState

if TYPE_CHECKING:
    from backends.runtime.grammar import Grammar, StrictCalls

Outcome = FinishReason | Failure


class Reply:
    def __init__(
        self,
        request: Generate,
        prompt: Prompt,
        vocabulary: Vocabulary,
        context: int,
        emit: Listener,
        stop: threading.Event,
        asked_at: float,
        grammar: "Grammar | StrictCalls | None",
        send_every_s: float,
        prefill_only: bool,
    ) -> None:
        self.prefill_only = prefill_only
        self.request, self.prompt, self.emit, self.stop = request, prompt, emit, stop
        self.tokens = list(prompt.tokens)  # the prompt, then the generated tokens
        self.sampler = SamplerState(request.sampling, request.seed, prompt.tokens)
        self.cached_tokens: int | None = None
        self._vocabulary = vocabulary
        self._context = context
        self._grammar = grammar
        checker = CallChecker(prompt.call_format, request.tools) if prompt.call_format else None
        stops, constraint = request.stop + prompt.stops, request.constraint
        self._text = ReplyText(
            prompt.reasoning_format,
            prompt.reasoning_open,
            () if isinstance(request.prefix, Message) else stops,  # the model did not write that
            checker,
            is_constrained=bool(constraint.schema or constraint.grammar),
        )
        self._budget = None
        if request.thinking_budget is not None and prompt.reasoning_ends:
            self._budget = ThinkingBudget(
                request.thinking_budget, prompt.reasoning_ends, vocabulary.size
            )
        self._asked_at, self._send_every_s = asked_at, send_every_s
        self._first_at = self._last_at = self._reasoned_until = self._sent_at = 0.0
        self._tracer = Tracer(vocabulary, self.sampler) if request.outputs.token_probs else None
        self._logprobs = None
        if request.outputs.logprobs is not None:
            self._logprobs = Logprobs(vocabulary, self.sampler, request.outputs.logprobs)
        self.sampled = self.drafted = self.accepted = self._reasoned = self._calls_sent = 0
        for token in prompt.prefix:
            self._append(token)
        self._text.stop_at(stops)
        if not request.outputs.echo_prefix:
            self._text.forget()
        self._constrain()

    def _append(self, token: int) -> None:
        if self._tracer:
            self._tracer.note(token)
        self.tokens.append(token)
        self.sampler.accept(token)
        if token in self._vocabulary.end_tokens:
            return
        data = self._vocabulary.token_bytes(token)
        if self.prompt.drops_leading_space and self.sampler.position == 1:
            data = data.removeprefix(b" ")
        is_shown = True
        if token in self._vocabulary.control_tokens:
            is_shown = self._text.add_control(data)
        else:
            self._text.add(data)
        if self._grammar:
            self._grammar.accept(token, self._text.open_call)
        if not is_shown:
            return
        if self._logprobs and self._text.may_be_answer:
            self._logprobs.note(token, data)
        elif self._logprobs:
            self.send_text()
            self._logprobs.discard()

    def _constrain(self) -> None:
        mask = self._budget.forbidden(self._text, self._reasoned) if self._budget else None
        if mask is None and self._grammar:
            mask = self._grammar.forbidden()
        self.sampler.forbidden = mask

    @property
    def is_whole(self) -> bool:
        """Whether the assistant prefix is a finished reply already."""
        ends = bool(self.prompt.prefix) and self.tokens[-1] in self._vocabulary.end_tokens
        return ends or self._text.stopped

    def accept(self, token: int) -> Outcome | None:
        """Take a sampled token, and say whether it ends the reply."""
        self._last_at = now = time.perf_counter()
        self._first_at = self._first_at or now
        self.sampled += 1
        self._append(token)
        if token in self._vocabulary.end_tokens:
            return "stop"
        if self._text.is_reasoning:
            self._reasoned_until, self._reasoned = now, self._reasoned + 1
        if self._text.stopped or (self.request.constraint.one_call and self._text.calls):
            return "stop"
        if self.sampled == self.request.max_tokens or len(self.tokens) >= self._context:
            return "length"
        if now - self._sent_at >= self._send_every_s or len(self._text.calls) > self._calls_sent:
            self.send_text()
        try:
            self._constrain()
        except HomespunError as error:  # this reply's alone, so the others go on
            return error.failure
        return None

    def send_text(self) -> None:
        text, reasoning = self._text.take()
        calls = self._text.calls[self._calls_sent : 1 if self.request.constraint.one_call else None]
        self._calls_sent = len(self._text.calls)
        if text or reasoning or calls or self._text.call_length:
            self._sent_at = self._last_at
            logprobs = self._logprobs.take(text) if self._logprobs else ()
            self.emit(Delta(text, reasoning, tuple(calls), self._text.call_length, logprobs))

    def fail(self, failure: Failure) -> None:
        self._text.finish(by_itself=False)
        self.send_text()
        self.emit(Failed(failure))

    def finish(self, reason: FinishReason) -> None:
        self._text.finish(by_itself=reason == "stop")
        self.send_text()
        if reason == "stop" and any(not c.problem or c.is_readable for c in self._text.calls):
            reason = "tool_calls"
        sampled = self.tokens[len(self.prompt.tokens) :]
        decoding_s = self._last_at - self._first_at
        named = self.tokens if self.request.outputs.pieces else []
        completion = Completion(
            finish_reason=reason,
            prompt_tokens=[max(token, -1) for token in self.prompt.tokens],
            tokens=[token for token in sampled if token not in self._vocabulary.end_tokens],
            cached_tokens=self.cached_tokens or 0,
            dropped_messages=self.prompt.dropped_messages,
            context_full=reason == "length" and self.sampled != self.request.max_tokens,
            first_token_s=max(0.0, self._first_at - self._asked_at),
            reasoning_s=max(0.0, self._reasoned_until - self._first_at),
            tokens_per_s=(self.sampled - 1) / decoding_s if decoding_s else 0.0,
            pieces={token: self._vocabulary.token_text(token) for token in named if token >= 0},
            trace=self._tracer.trace if self._tracer else None,
            closest_call=self._tracer.closest_call() if self._tracer else None,
            drafted_tokens=self.drafted,
            accepted_tokens=self.accepted,
            sampled_tokens=self.sampled,
            reasoning_tokens=self._reasoned,
            stop_text=self._text.stop_text,
        )
        self.emit(Finished(completion))
