"""Distributed inference over MLX's ring. Rank 0 leads, and the others repeat each of its steps.

Every rank must evaluate the same arrays in the same order, so nothing here is left lazy.
"""

import contextlib
import inspect
import itertools
import os
import sys
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mlx.core as mx
import msgspec
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.models.pipeline import PipelineMixin

from backends.engines.base import Checkpoint, DecodeInput
from backends.engines.mlx import layer_caches, ring
from backends.engines.mlx.engine import MlxEngine, MlxSlot, find_gpus, placed
from backends.engines.mlx.pending_token import PendingToken, sampled_lazily
from backends.formats.metadata import read_config
from backends.planning.split import plan_of
from backends.protocol.events import Listener
from backends.protocol.options import Split, SplitMode
from backends.protocol.requests import Load, ServeShard


class _Pass(msgspec.Struct, tag=True, array_like=True):
    slots: list[int]
    tokens: list[list[int]]  # a row for each slot
    wants_logits: bool


class _Mark(msgspec.Struct, tag=True, array_like=True):
    slot: int
    checkpoint: int
    forgotten: list[int]


class _Rewind(msgspec.Struct, tag=True, array_like=True):
    slot: int
    length: int
    checkpoint: int | None


_Step = _Pass | _Mark | _Rewind


def modes_of(model: type) -> list[SplitMode]:
    """Known from the class alone, so before any download."""
    modules = [sys.modules[each.__module__] for each in model.__mro__]
    stages: list[Any] = [
        each
        for module in modules
        for each in vars(module).values()
        if inspect.isclass(each) and each is not PipelineMixin and issubclass(each, PipelineMixin)
        if each.__module__ == module.__name__
    ]
    able: dict[SplitMode, bool] = {
        "pipeline": any("split" in inspect.signature(s.pipeline).parameters for s in stages),
        "tensor": hasattr(model, "shard"),
    }
    return [mode for mode, can in able.items() if can]


class _Rank(MlxEngine):
    allows_vision = False  # an image's embeddings would have to be sent to every rank

    def __init__(self, request: Load, split: Split, rank: int, emit: Listener) -> None:
        self._split, self._group = split, ring.join(split, rank)
        config = read_config(Path(request.path))
        gpus = find_gpus() if split.shares[rank].gpu_layers else []
        super().__init__(
            request, config, *placed(config, plan_of(split, config), gpus), split.widens, emit
        )
        self.configure_for_split(split)
        # Judged by the whole model, since a rank cannot tell what kinds of layer the others have.
        self.needs_checkpoints, self.trims_drafts = not self._trims, self._trims

    def _shard(self, model: Any) -> None:
        self._trims = all(map(layer_caches.always_trims, make_prompt_cache(model)))
        if self._split.mode == "tensor":
            model.shard(self._group)
        else:
            stage = next(part for part in model.modules() if isinstance(part, PipelineMixin))
            stage.pipeline(self._group, [share.layers for share in self._split.shares])

    def _can_trim(self, held: MlxSlot) -> bool:
        return self._trims

    def _pass(self, step: _Pass) -> Any:
        logits = self._forward(step.slots, mx.array(step.tokens))
        mx.eval(self._state(step.slots), [logits] * step.wants_logits)
        self._free_buffers()
        return logits


class Leader(_Rank):
    def __init__(self, request: Load, split: Split, emit: Listener) -> None:
        self._followers = [ring.call_app(share.port) for share in split.shares[1:]]
        self._numbers: weakref.WeakKeyDictionary[Checkpoint, int] = weakref.WeakKeyDictionary()
        self._counter, self._forgotten = itertools.count(), deque[int]()
        super().__init__(request, split, 0, emit)

    @contextlib.contextmanager
    def _together(self, step: _Step) -> Iterator[None]:
        try:
            for follower in self._followers:
                follower.sendall(msgspec.json.encode(step) + b"\n")
            yield
        except Exception:  # the ranks are now out of step, and the next pass would hang
            traceback.print_exc()
            os._exit(1)

    def _run(self, step: _Pass) -> Any:
        for tokens in step.tokens:
            self._checked(tokens)
        with self._together(step):
            return self._pass(step)

    def prefill(self, slot: int, tokens: Sequence[int], stopped: Callable[[], bool]) -> bool:
        self._run(_Pass([slot], [list(tokens)], wants_logits=False))
        return True

    def step(self, feeds: Sequence[DecodeInput]) -> list[Iterator[int]]:
        tokens = {feed.slot: [*feed.tokens, *feed.draft] for feed in feeds}
        rows: dict[int, Any] = {}
        for slots in self._passes(tokens):
            logits = self._run(_Pass(slots, [tokens[slot] for slot in slots], wants_logits=True))
            rows.update(zip(slots, logits, strict=True))
        plain = [feed for feed in feeds if not feed.draft]
        last = [rows[feed.slot][-1] for feed in plain]
        pending = iter(PendingToken.start(last, [feed.sampler for feed in plain]))
        return [
            sampled_lazily(rows[feed.slot][-len(feed.draft) - 1 :], feed.sampler)
            if feed.draft
            else map(PendingToken.result, [next(pending)])
            for feed in feeds
        ]

    def checkpoint(self, slot: int) -> Checkpoint:
        forgotten = [self._forgotten.popleft() for _ in range(len(self._forgotten))]
        with self._together(step := _Mark(slot, next(self._counter), forgotten)):
            saved = super().checkpoint(slot)
        # Its size here says nothing of the other ranks'.
        saved = replace(saved, size=max(saved.size, sum(n.state_bytes for n in self.config.layers)))
        self._numbers[saved] = step.checkpoint
        weakref.finalize(saved, self._forgotten.append, step.checkpoint)
        return saved

    def rewind(self, slot: int, length: int, checkpoint: Checkpoint | None = None) -> int:
        with self._together(
            _Rewind(slot, length, self._numbers[checkpoint] if checkpoint else None)
        ):
            return super().rewind(slot, length, checkpoint)


def follow(request: ServeShard, emit: Listener) -> None:
    """Returns when rank 0 has gone."""
    leader = ring.call_app(request.port)
    rank = _Rank(Load(request.folder, "mlx"), request.split, request.rank, emit)
    saved: dict[int | None, Checkpoint] = {}
    for line in leader.makefile("rb"):
        match step := msgspec.json.decode(line, type=_Step):
            case _Pass():
                rank._pass(step)
            case _Mark():
                saved = {
                    number: each for number, each in saved.items() if number not in step.forgotten
                }
                saved[step.checkpoint] = rank.checkpoint(step.slot)
            case _Rewind():
                rank.rewind(step.slot, step.length, saved.get(step.checkpoint))
