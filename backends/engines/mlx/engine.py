"""MLX, with mlx-lm's model definitions and caches. Each slot has a cache of its own."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mlx.core as mx
import mlx_lm
from mlx.utils import tree_flatten
from mlx_lm.utils import load_adapters

from backends.engines.base import (
    Buffer,
    Checkpoint,
    DecodeInput,
    Engine,
    ImageChunk,
    Placement,
    unusable_adapter,
)
from backends.engines.folder_vocabulary import FolderVocabulary
from backends.engines.mlx import errors, layer_caches, mrope, row_attention, two_way
from backends.engines.mlx.batch import Batch, can_batch
from backends.engines.mlx.opening import open_lazily
from backends.engines.mlx.pending_token import PendingToken, sampled_lazily
from backends.engines.positions import Positions
from backends.formats import idefics3, projectors
from backends.formats.convertible import rope_settings
from backends.formats.model_config import ModelConfig
from backends.formats.model_folder import ModelFolder
from backends.hardware import system
from backends.planning.memory_plan import Plan
from backends.protocol.events import Listener, Progress
from backends.protocol.requests import Load
from backends.protocol.results import Device

if TYPE_CHECKING:
    from backends.engines.mlx.tiled_vision import TiledVision
    from backends.engines.mlx.vision import MlxVision

_LOAD_STEPS = 25
_CACHE_BITS = {"q8_0": 8, "q4_0": 4}
_MOST_SPARE_BYTES = 256 << 20  # of freed buffers, which MLX keeps to use again


def find_gpus() -> list[Device]:
    kind = "metal" if mx.metal.is_available() else "cuda" if mx.cuda.is_available() else None
    if kind is None:
        return []
    info = mx.device_info(mx.gpu)
    total = info.get("max_recommended_working_set_size") or info["total_memory"]
    free = info.get("free_memory", total)
    return [Device(kind, info.get("device_name", kind), free, total, kind == "metal")]


def placed(config: ModelConfig, plan: Plan, gpus: Sequence[Device]) -> tuple[Plan, Placement]:
    """MLX runs all that it holds on one device."""
    if not gpus:
        return plan, Placement("cpu", system.processor_name())
    if gpus[0].kind == "metal":
        mx.set_wired_limit(gpus[0].total)  # or macOS pages the weights out between tokens
    return replace(plan, gpu_layers=len(config.layers) + 1), Placement(gpus[0].kind, gpus[0].name)


@dataclass
class MlxSlot:
    cache: list[Any]
    length: int = 0
    logits_ahead: Any = None  # for the last sampled token, which is already in the cache


class MlxEngine(Engine):
    name = "mlx"
    allows_vision = True
    vocabulary: FolderVocabulary

    def __init__(
        self,
        request: Load,
        config: ModelConfig,
        plan: Plan,
        placement: Placement,
        widen_to_float32: bool,
        emit: Listener,
    ) -> None:
        self.config, self.plan, self.placement = config, plan, placement
        path, options = Path(request.path), request.options
        self._cache_bits = _CACHE_BITS.get(plan.cache_type or "")
        on_cpu = placement.device == "cpu"
        self.chunk_range = (1 if on_cpu else 32, plan.batch)
        mx.set_default_device(mx.cpu if on_cpu else mx.gpu)
        self._folder = ModelFolder(path)
        self.vocabulary = FolderVocabulary(self._folder)
        self.supports_vision = self.allows_vision and projectors.supports_vision(path, config)
        self.positions, self._rope_state = Positions(), mrope.RopeState()
        self._vision: MlxVision | TiledVision | None = None
        self._batch: Batch | None = None
        self._batch_slots: Sequence[int] = ()
        with errors.loading(path):
            self._model = _opened(path, widen_to_float32)
            if self._cache_bits:
                layer_caches.check_quantisable(self._model, self._cache_bits, path)
            row_attention.install()
            # Before it is sharded, since another rank may hold the layers that cannot.
            self._batches = plan.slots > 1 and can_batch(self._model, self._cache_bits)
            self._shard(self._model)
            _read_weights(self._model, emit)
            if options.adapter:
                self._attach_adapter(Path(options.adapter))
            if self.supports_vision:
                rope = rope_settings(self._folder.text_config)
                mrope.install(self._model, rope, self._rope_state)
            self._slots = [MlxSlot(self._new_cache()) for _ in range(plan.slots)]
            # Build the kernels now, while a failure can still fall back.
            mx.eval(self._model(mx.array([[0]]), cache=self._new_cache()))
        self.needs_checkpoints = not all(map(layer_caches.always_trims, self._slots[0].cache))
        self.trims_drafts = not self.needs_checkpoints
        layout = (placement.device, self._cache_bits, widen_to_float32, self.supports_vision)
        self.state_format = f"mlx {mx.__version__} {mlx_lm.__version__} {layout}"

    def _shard(self, model: Any) -> None:
        """Called before any weight is read. A model that is not split keeps them all."""

    def _attach_adapter(self, path: Path) -> None:
        try:
            load_adapters(self._model, str(path)).eval()
        except (OSError, ValueError, RuntimeError, LookupError, AttributeError) as error:
            raise unusable_adapter(path, repr(error)) from None

    def _new_cache(self) -> list[Any]:
        return layer_caches.new_cache(self._model, self._cache_bits)

    @errors.running()
    def prefill(self, slot: int, tokens: Sequence[int], stopped: Callable[[], bool]) -> bool:
        self._forward([slot], self._checked(tokens)[None])
        mx.eval(self._state([slot]))  # the logits are never computed
        self._free_buffers()
        return True

    def tokenize_image(self, image: bytes) -> Sequence[int | ImageChunk]:
        from backends.engines.mlx.tiled_vision import TiledVision
        from backends.engines.mlx.vision import MlxVision  # takes seconds, so only for an image

        vision = TiledVision if idefics3.is_idefics3(self._folder.config) else MlxVision
        with errors.loading(self._folder.path):
            self._vision = self._vision or vision(self._folder.path, self._model, self.vocabulary)
            return self._vision.tokenize_image(image)

    @errors.running()
    def prefill_image(self, slot: int, chunk: ImageChunk) -> None:
        assert self._vision
        mx.eval(chunk.encoded)
        self._forward(
            [slot],
            mx.zeros((1, chunk.cells), mx.int32),  # placeholders
            chunk.source,
            cache=two_way.for_image(self._slots[slot].cache, self._vision.config),
            input_embeddings=chunk.encoded[None],
        )
        mx.eval(self._state([slot]))
        mx.clear_cache()  # no later pass has a use for the encoder's buffers

    @errors.running()
    def step(self, feeds: Sequence[DecodeInput]) -> list[Iterator[int]]:
        plain = [feed for feed in feeds if not feed.draft]
        pending = iter(self._run_ahead(plain) if plain else ())
        return [
            self._verify(feed) if feed.draft else map(PendingToken.result, [next(pending)])
            for feed in feeds
        ]

    def _run_ahead(self, feeds: Sequence[DecodeInput]) -> list[PendingToken]:
        held = [self._slots[feed.slot] for feed in feeds]
        unfed = {
            feed.slot: feed.tokens[each.logits_ahead is not None :]
            for feed, each in zip(feeds, held, strict=True)
        }
        self._advance({slot: self._checked(tokens) for slot, tokens in unfed.items() if tokens})
        pending = PendingToken.start(
            [each.logits_ahead for each in held], [feed.sampler for feed in feeds]
        )
        # Queue the next pass before reading these tokens, so the device never waits for Python.
        going_on = {
            feed.slot: mx.maximum(each.token, 0)[None]
            for feed, each in zip(feeds, pending, strict=True)
            if not feed.is_last
        }
        for each in held:
            each.logits_ahead = None
        self._advance(going_on)
        mx.async_eval([self._slots[slot].logits_ahead for slot in going_on])
        self._free_buffers()
        return pending

    def _advance(self, tokens: Mapping[int, Any]) -> None:
        for slots in self._passes(tokens):
            logits = self._forward(slots, mx.stack([tokens[slot] for slot in slots]))
            for row, slot in enumerate(slots):
                self._slots[slot].logits_ahead = logits[row, -1]

    def _passes(self, tokens: Mapping[int, Sized]) -> list[list[int]]:
        """The slots of each pass. Single tokens share one, if there is state to stack."""
        shared = [
            slot
            for slot in sorted(tokens)
            if self._batches and len(tokens[slot]) == 1 and self._slots[slot].length
        ]
        return [[slot] for slot in tokens if slot not in shared] + [shared] * bool(shared)

    def _free_buffers(self) -> None:
        """A pass reuses the last one's buffers, but a growing cache leaves some that none can."""
        if mx.get_cache_memory() > _MOST_SPARE_BYTES:
            mx.clear_cache()

    def _verify(self, feed: DecodeInput) -> Iterator[int]:
        held = self._slots[feed.slot]
        known = [] if held.logits_ahead is None else [held.logits_ahead]
        held.logits_ahead = None
        tokens = self._checked([*feed.tokens[len(known) :], *feed.draft])
        rows = self._forward([feed.slot], tokens[None])[0]
        mx.async_eval(rows)
        self._free_buffers()
        wanted = [*known, *rows][-len(feed.draft) - 1 :]
        return sampled_lazily(wanted, feed.sampler)

    def _checked(self, tokens: Sequence[int]) -> Any:
        if not 0 <= min(tokens) <= max(tokens) < self.vocabulary.size:  # MLX would crash
            raise ValueError("a token is not in the vocabulary")
        return mx.array(list(tokens))

    def _forward(self, slots: Sequence[int], tokens: Any, grid: Any = None, **inputs: Any) -> Any:
        """One pass. `tokens` and the logits have a row for each slot."""
        cache, behind = self._cache_of(slots), []
        for slot in slots:
            held = self._slots[slot]
            behind.append(held.length - self.positions.at(slot, held.length))
            held.length += tokens.shape[1]
        self._rope_state.behind = mx.array(behind) if len(slots) > 1 else behind[0]
        self._rope_state.grid = grid
        logits = self._model(tokens, **{"cache": cache} | inputs)
        if suppressed := self.vocabulary.suppressed:
            logits[:, :, mx.array(suppressed)] = -mx.inf
        return logits

    def _cache_of(self, slots: Sequence[int]) -> list[Any]:
        if len(slots) == 1:
            return self._unbatched(slots[0]).cache
        if self._batch is None or slots != self._batch_slots:
            mx.async_eval(self._disband())
            self._batch = Batch([self._slots[slot].cache for slot in slots])
            self._batch_slots = slots
        return self._batch.cache

    def _unbatched(self, slot: int) -> MlxSlot:
        """The slot, with all of its cache in its own hands."""
        if slot in self._batch_slots:
            mx.async_eval(self._disband())
        return self._slots[slot]

    def _disband(self) -> list[Any]:
        batch, self._batch, self._batch_slots = self._batch, None, ()
        return batch.disband() if batch else []

    def _state(self, slots: Sequence[int]) -> list[Any]:
        """Everything that the last pass over these slots wrote."""
        stacked = self._batch.state if self._batch and len(slots) > 1 else []
        return [stacked, *(layer.state for slot in slots for layer in self._slots[slot].cache)]

    def checkpoint(self, slot: int) -> Checkpoint:
        held = self._unbatched(slot)
        saved = [
            None if layer_caches.always_trims(layer) else layer_caches.copied(layer)
            for layer in held.cache
        ]
        return Checkpoint(held.length, sum(layer.nbytes for layer in saved if layer), saved)

    def rewind(self, slot: int, length: int, checkpoint: Checkpoint | None = None) -> int:
        held = self._slots[slot]
        held.logits_ahead = None
        if length >= held.length:
            return held.length
        if slot in self._batch_slots:
            self._disband()  # not evaluated, since a rewind also follows a pass that failed
        if length and self._can_trim(held):
            saved = [None] * len(held.cache)
        elif checkpoint:
            length, saved = checkpoint.length, checkpoint.state
        else:
            self._slots[slot] = MlxSlot(self._new_cache())
            return 0
        for index, layer in enumerate(saved):
            if layer is None:
                held.cache[index].trim(held.length - length)
            else:
                held.cache[index] = layer_caches.copied(layer)
        held.length = length
        return length

    def _can_trim(self, held: MlxSlot) -> bool:
        return all(map(layer_caches.trims_now, held.cache))

    def export(self, slot: int, checkpoints: Sequence[Checkpoint]) -> list[Buffer]:
        caches = [self._unbatched(slot).cache, *(saved.state for saved in checkpoints)]
        return [
            layer_caches.packed([each for each in cache if each is not None]) for cache in caches
        ]

    def restore(self, slot: int, parts: Sequence[tuple[int, Buffer]]) -> list[Checkpoint] | None:
        try:
            cache, *others = [layer_caches.unpacked(data) for _, data in parts]
        except (ValueError, RuntimeError, LookupError):
            return None
        self._slots[slot] = MlxSlot(cache, parts[0][0])
        checkpoints = []
        for (length, data), layers in zip(parts[1:], map(iter, others), strict=True):
            saved = [None if layer_caches.always_trims(layer) else next(layers) for layer in cache]
            checkpoints.append(Checkpoint(length, len(data), saved))
        return checkpoints

    def close(self) -> None:
        mx.synchronize()
        del self._model, self._slots, self._batch
        mx.clear_cache()


def _opened(path: Path, widen_to_float32: bool) -> Any:
    model = open_lazily(path)
    if widen_to_float32:
        model.set_dtype(mx.float32)
    return model


def _read_weights(model: Any, emit: Listener) -> None:
    weights = [weight for _, weight in tree_flatten(model.parameters())]
    for step in range(_LOAD_STEPS):
        emit(Progress("load", step, _LOAD_STEPS))
        mx.eval(
            weights[len(weights) * step // _LOAD_STEPS : len(weights) * (step + 1) // _LOAD_STEPS]
        )
