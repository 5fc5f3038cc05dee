"""How fast a model is on this computer, and which load settings make it fastest."""

import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any

import msgspec

from backends.planning.memory_plan import SLOTS
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Notice
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from backends.protocol.options import LARGEST_BATCH, SMALLEST_BATCH, LoadOptions
from backends.protocol.requests import ChatPrompt, Generate, Priority
from backends.protocol.results import Completion
from backends.protocol.sampling_params import Sampling
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.pool import ModelPool
from desktop.models.model import Model

_SENTENCE = "On day {} the keeper climbed the stairs and trimmed the lamp. "
_SENTENCE_TOKENS = 17
_PROMPT_TOKENS, _REPLY_TOKENS = 512, 32
_TYPICAL_TURN = (300, 300)  # prompt and reply tokens
_CLEAR_GAIN = 1.05  # less is within the noise


class Speed(msgspec.Struct):
    """In tokens a second."""

    prefill: float
    decode: float
    decode_long: float  # after that prompt
    decode_together: float  # in all, for several replies at once
    prompt_tokens: int

    @property
    def turn_s(self) -> float:
        prompt, reply = _TYPICAL_TURN
        return prompt / self.prefill + reply / self.decode_long


class _Trials:
    def __init__(self, runner: ChatRunner, cancel: CancelToken) -> None:
        self._runner, self._cancel = runner, cancel
        self.length = min(_REPLY_TOKENS, runner.info.context // (4 * SLOTS))

    def reply(self, number: int, sentences: int) -> Completion:
        """It starts with its number, so that none is in the cache, and has no drafts."""
        text = f"{number}. " + "".join(map(_SENTENCE.format, range(sentences)))
        never_ends = Sampling(logit_bias=dict.fromkeys(self._runner.info.end_tokens, -1000))
        request = Generate(
            ChatPrompt((Message.of("user", text),)), never_ends, 0, self.length, speculates=False
        )
        return self._runner.generate(request, lambda _: None, self._cancel)


def measure(runner: ChatRunner, rounds: int, cancel: CancelToken) -> Speed:
    trials, samples = _Trials(runner, cancel), []
    sentences = max(1, min(_PROMPT_TOKENS, runner.info.context // 6) // _SENTENCE_TOKENS)
    for turn in range(rounds):
        short, long = trials.reply(turn, 0), trials.reply(100 + turn, sentences)
        began = perf_counter()
        with ThreadPoolExecutor(SLOTS) as pool:
            together = list(pool.map(trials.reply, range(SLOTS), [0] * SLOTS))
        in_all = sum(len(each.tokens) for each in together) / (perf_counter() - began)
        prefill = (len(long.prompt_tokens) - long.cached_tokens) / long.first_token_s
        samples.append((prefill, short.tokens_per_s, long.tokens_per_s, in_all))
    prefill, decode, decode_long, in_all = map(statistics.median, zip(*samples, strict=True))
    return Speed(prefill, decode, decode_long, in_all, len(long.prompt_tokens))


def tune(
    pool: ModelPool,
    model: Model,
    options: LoadOptions,
    rounds: int,
    listener: Listener,
    cancel: CancelToken,
) -> LoadOptions:
    """Change one setting at a time, and keep a change that wins twice against the best so far."""

    def turn_s(tried: LoadOptions) -> float:
        with pool.acquire(
            ChatRunner, model, tried, Priority.WINDOW, lambda _: None, cancel
        ) as runner:
            return measure(runner, rounds, cancel).turn_s

    with pool.acquire(ChatRunner, model, options, Priority.WINDOW, listener, cancel) as runner:
        alternatives = list(_alternatives(runner))
    best_s = turn_s(options)
    for name, value in alternatives:
        tried = msgspec.structs.replace(options, **{name: value})
        try:
            gain = best_s / turn_s(tried)
            if gain > _CLEAR_GAIN:  # the computer may only have become less busy
                gain = min(gain, (best_s := turn_s(options)) / turn_s(tried))
        except HomespunError as error:
            listener(Notice(f"{name} {value}: {error.failure.message}"))
            continue
        listener(Notice(f"{name} {value}: {gain:.2f} times as fast"))
        if gain > _CLEAR_GAIN:
            options, best_s = tried, best_s / gain
    return options


def _alternatives(runner: ChatRunner) -> Iterator[tuple[str, Any]]:
    info = runner.info
    if info.engine == "llama.cpp":
        yield "flash_attention", runner.options.flash_attention is False
        if info.gpu_layers < info.layers:
            for name, now in (("threads", info.threads), ("prompt_threads", info.prompt_threads)):
                counts = {now // 2, now * 3 // 4, info.prompt_threads} - {0, now}
                yield from ((name, count) for count in sorted(counts, reverse=True))
    for batch in (info.batch // 2, info.batch * 2):
        if SMALLEST_BATCH <= batch <= LARGEST_BATCH:
            yield "batch", batch
