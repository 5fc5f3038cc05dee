"""A deterministic test double that can stall, refuse a rewind or abort.

Its model is a JSON file of `Behaviour`. It knows the tiny test models' grammar, and answers from
what its cache holds, so a stale cache gives a wrong answer here as it would on a real engine.
"""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np

from backends.engines.base import Buffer, Checkpoint, DecodeInput, Engine, Placement, Vocabulary
from backends.engines.placement import load_with_fallback
from backends.engines.positions import Positions
from backends.formats.model_config import Layer, ModelConfig
from backends.planning.memory_plan import Plan
from backends.protocol.events import Listener, TryingGpu
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Load, Probe
from backends.protocol.results import Device, EngineReport
from backends.sampling.sampler import SamplerState, sample

_ADDED = ("<|im_start|>", "<|im_end|>", "<s>", "<think>", "</think>")
_END, _BOS = 257, 258
_HEADER = b"<|im_start|>assistant\n"
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class Behaviour(msgspec.Struct, forbid_unknown_fields=True):
    reply: str | None = None  # said whatever is asked
    # For any template. The reply is that of the cue which comes last in the prompt; "" always
    # matches. Markers in it are written as their tokens.
    script: dict[str, str] = {}
    control_tokens: tuple[str, ...] = ()  # besides the usual few
    template: str | None = _TEMPLATE
    context: int = 4096  # the longest that it was made for
    wants_bos: bool = False
    trims: bool = False
    load_s: float = 0
    prefill_s: float = 0  # for each prompt token
    step_s: float = 0
    nan_at: int | None = None
    abort_at: int | None = None
    abort_on_load: bool = False
    weight_bytes: int = 5000  # as planned; none are really held
    gpu: str | None = None  # "works", "fails", "aborts", or "small" for one that takes two layers


def probe(request: Probe) -> EngineReport:
    if request.with_gpus and request.architecture == "aborts":
        os.abort()
    return EngineReport("1", ["cpu"], [])


def _behaviour(path: Path) -> Behaviour:
    return msgspec.json.decode(path.read_bytes(), type=Behaviour)


def read_config(path: Path) -> ModelConfig:
    behaviour = _behaviour(path)
    fifth, size = behaviour.weight_bytes // 5, ByteVocabulary(False, behaviour.control_tokens).size
    layers = (Layer(fifth, 16),) * 4
    return ModelConfig("dummy", "", behaviour.context, 8, size, layers, fifth, behaviour.template)


def load(request: Load, emit: Listener) -> Engine:
    behaviour, config = _behaviour(Path(request.path)), read_config(Path(request.path))
    available = []
    if behaviour.gpu and request.options.device != "cpu":
        emit(TryingGpu())
        available = [Device("cuda", "Test GPU", 8 << 30, 8 << 30, shared=False)]

    def start(plan: Plan, gpus: Sequence[Device]) -> Engine:
        time.sleep(behaviour.load_s)
        if behaviour.abort_on_load or (gpus and behaviour.gpu == "aborts"):
            os.abort()
        if gpus and behaviour.gpu == "fails":
            raise HomespunError("engine", "The driver is too old.", "Update it.")
        if behaviour.gpu == "small" and plan.gpu_layers > 2:
            raise HomespunError("memory", "Out of memory.", "Use less.")
        placement = Placement(gpus[0].kind, gpus[0].name) if gpus else Placement()
        return DummyEngine(behaviour, config, plan, placement)

    return load_with_fallback(request, config, available, start, emit)


class ByteVocabulary(Vocabulary):
    def __init__(self, wants_bos: bool = False, control_tokens: Sequence[str] = ()) -> None:
        self._added = tuple(dict.fromkeys([*_ADDED, *control_tokens]))
        self._ids = {text: 256 + n for n, text in enumerate(self._added)}
        longest_first = sorted(self._added, key=len, reverse=True)
        self._markers = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        self.size = 256 + len(self._added)
        self.bos, self.eos, self.wants_bos = _BOS, _END, wants_bos
        self.end_tokens = frozenset({_END})
        self.added_tokens = frozenset(range(256, self.size))
        self.control_tokens = frozenset({256, _END, _BOS, *map(self._ids.get, control_tokens)})

    def encode(self, text: str) -> list[int]:
        tokens: list[int] = []
        for piece in self._markers.split(text):
            tokens += [self._ids[piece]] if piece in self._ids else piece.encode()
        return tokens

    def token_bytes(self, token: int) -> bytes:
        return bytes([token]) if token < 256 else self._added[token - 256].encode()


class DummyEngine(Engine):
    name = "dummy"
    chunk_range = (8, 64)
    state_format = "dummy"

    def __init__(
        self, behaviour: Behaviour, config: ModelConfig, plan: Plan, placement: Placement
    ) -> None:
        self.config, self.plan, self.placement = config, plan, placement
        self.vocabulary = ByteVocabulary(behaviour.wants_bos, behaviour.control_tokens)
        self.needs_checkpoints = not behaviour.trims
        self.trims_drafts = behaviour.trims
        self._behaviour, self.positions = behaviour, Positions()
        self._slots: list[list[int]] = [[] for _ in range(plan.slots)]

    def prefill(self, slot: int, tokens: Sequence[int], stopped: Callable[[], bool]) -> bool:
        for token in tokens:
            self._append(slot, token)
            if self._behaviour.prefill_s:
                time.sleep(self._behaviour.prefill_s)
            if stopped():
                return False
        return True

    def step(self, feeds: Sequence[DecodeInput]) -> list[Iterator[int]]:
        time.sleep(self._behaviour.step_s * sum(1 + len(feed.draft) for feed in feeds) / len(feeds))
        samples: list[Iterator[int]] = []
        for slot, tokens, sampler, draft, _ in feeds:
            for token in (*tokens, *draft):
                self._append(slot, token)
            held = self._slots[slot]
            seen = [held[: len(held) - left] for left in range(len(draft), -1, -1)]
            samples.append(map(self._sample, seen, [sampler] * len(seen)))
        return samples

    def _append(self, slot: int, token: int) -> None:
        self.vocabulary.token_bytes(token)  # raises for an unknown token
        if sum(map(len, self._slots)) >= self.plan.context:
            raise OverflowError("the shared cache is full")
        self._slots[slot].append(token)

    def _sample(self, tokens: list[int], sampler: SamplerState) -> int:
        if sampler.position == self._behaviour.abort_at:
            os.abort()
        whole, at = self._reply(tokens, sampler.position)
        logits = np.zeros(self.vocabulary.size, np.float32)
        logits[whole[at] if at < len(whole) else _END] = 30
        if sampler.position == self._behaviour.nan_at:
            logits[0] = np.nan
        return sample(logits, sampler)

    def _reply(self, tokens: list[int], position: int) -> tuple[Sequence[int], int]:
        """Its tokens, and how many of them have been written."""
        spelt = self.vocabulary.token_bytes
        if script := self._behaviour.script:
            prompt = b"".join(map(spelt, tokens[: len(tokens) - position])) if any(script) else b""
            cue = max(script, key=lambda cue: prompt.rfind(cue.encode()) if cue else -0.5)
            return self.vocabulary.encode(script[cue]), position
        chat, _, said = b"".join(map(spelt, tokens)).rpartition(_HEADER)
        reply = self._behaviour.reply
        whole = (_answer(chat.decode(errors="replace")) if reply is None else reply).encode()
        return whole, len(said) if chat else position

    def checkpoint(self, slot: int) -> Checkpoint:
        return Checkpoint(len(self._slots[slot]), 100, tuple(self._slots[slot]))

    def rewind(self, slot: int, length: int, checkpoint: Checkpoint | None = None) -> int:
        if self._behaviour.trims or length >= len(self._slots[slot]):
            del self._slots[slot][length:]
        else:
            self._slots[slot] = list(checkpoint.state) if checkpoint else []
        return len(self._slots[slot])

    def export(self, slot: int, checkpoints: Sequence[Checkpoint]) -> list[Buffer]:
        return [*map(msgspec.json.encode, [self._slots[slot], *(c.state for c in checkpoints)])]

    def restore(self, slot: int, parts: Sequence[tuple[int, Buffer]]) -> list[Checkpoint] | None:
        self._slots[slot], *states = (msgspec.json.decode(data) for _, data in parts)
        return [Checkpoint(len(state), 100, state) for state in states]

    def close(self) -> None:
        self._slots.clear()


def _answer(chat: str) -> str:
    question = chat.rpartition("<|im_start|>user\n")[2].partition("<|im_end|>")[0]
    if question.startswith("say "):
        return question.removeprefix("say ")
    if question.startswith("the code is"):
        return "Noted."
    if question == "code?":
        codes = re.findall(r"the code is (\d+)", chat)
        return f"It is {codes[-1]}." if codes else "No code."
    return "I do not know."
