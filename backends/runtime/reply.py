"""One request's reply as it grows: when it ends, what it says, and how fast it came."""

import threading
import time

from backends.engines.base import Vocabulary
from backends.events import Completion, Delta, Failed, Finished, FinishReason, Listener
from backends.failure import Failure
from backends.requests import Generate
from backends.runtime.prompt import Prompt
from backends.runtime.reply_text import ReplyText
from backends.runtime.tracer import Tracer
from backends.sampler import SamplerState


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
        drops_leading_space: bool,
        send_every_s: float,
    ) -> None:
        self.request, self.prompt, self.emit, self.stop = request, prompt, emit, stop
        self.tokens = list(prompt.tokens)  # the prompt, then everything drawn
        self.sampler = SamplerState(request.sampling, request.seed, prompt.tokens)
        self.cached_tokens: int | None = None
        self._vocabulary = vocabulary
        self._context = context
        self._drops_leading_space = drops_leading_space
        dialect = prompt.template.dialect
        self._marker_text = "".join(dialect.markers).encode()
        self._text = ReplyText(dialect, prompt.reasoning_open, request.stop + prompt.template.stops)
        self._asked_at, self._send_every_s = asked_at, send_every_s
        self._first_at = self._last_at = self._reasoned_until = self._sent_at = 0.0
        self._tracer = Tracer(vocabulary, self.sampler) if request.with_odds else None
        self.drawn = self.drafted = self.accepted = 0
        for token in prompt.start:
            self._append(token)

    def _append(self, token: int) -> None:
        if self._tracer:
            self._tracer.note(token)
        self.tokens.append(token)
        self.sampler.accept(token)
        if token in self._vocabulary.end_tokens:
            return
        data = self._vocabulary.token_bytes(token)
        if self._drops_leading_space and self.sampler.position == 1:
            data = data.removeprefix(b" ")
        if token not in self._vocabulary.control_tokens or data in self._marker_text:
            self._text.add(data)

    @property
    def is_whole(self) -> bool:
        """Whether the given start is a finished reply already."""
        ends = bool(self.prompt.start) and self.tokens[-1] in self._vocabulary.end_tokens
        return ends or self._text.stopped

    def accept(self, token: int) -> FinishReason | None:
        """Take a drawn token, and say whether it ends the reply."""
        self._last_at = now = time.perf_counter()
        self._first_at = self._first_at or now
        self.drawn += 1
        self._append(token)
        if token in self._vocabulary.end_tokens:
            return "stop"
        if self._text.is_reasoning:
            self._reasoned_until = now
        if self._text.stopped:
            return "stop"
        if self.drawn == self.request.max_tokens or len(self.tokens) >= self._context:
            return "length"
        if now - self._sent_at >= self._send_every_s:
            self.send_text()
        return None

    def send_text(self) -> None:
        text, reasoning = self._text.take()
        if text or reasoning:
            self._sent_at = self._last_at
            self.emit(Delta(text, reasoning))

    def fail(self, failure: Failure) -> None:
        self._text.finish()
        self.send_text()
        self.emit(Failed(failure))

    def finish(self, reason: FinishReason) -> None:
        self._text.finish()
        self.send_text()
        drawn = self.tokens[len(self.prompt.tokens) :]
        decoding_s = self._last_at - self._first_at
        named = self.tokens if self.request.with_pieces else []
        completion = Completion(
            finish_reason=reason,
            prompt_tokens=self.prompt.tokens,
            tokens=[token for token in drawn if token not in self._vocabulary.end_tokens],
            cached_tokens=self.cached_tokens or 0,
            dropped_messages=self.prompt.dropped_messages,
            context_full=reason == "length" and self.drawn != self.request.max_tokens,
            first_token_s=max(0.0, self._first_at - self._asked_at),
            reasoning_s=max(0.0, self._reasoned_until - self._first_at),
            tokens_per_s=(self.drawn - 1) / decoding_s if decoding_s else 0.0,
            pieces={token: self._vocabulary.token_text(token) for token in named},
            trace=self._tracer.trace if self._tracer else None,
            closest_call=self._tracer.closest_call() if self._tracer else None,
            drafted_tokens=self.drafted,
            accepted_tokens=self.accepted,
        )
        self.emit(Finished(completion))
