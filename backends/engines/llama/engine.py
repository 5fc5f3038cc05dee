"""llama.cpp through its low-level API. Slots are sequences in one unified KV cache."""

import contextlib
import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import llama_cpp
import numpy as np

from backends.engines.base import (
    Buffer,
    Checkpoint,
    DecodeInput,
    Engine,
    ImageChunk,
    Placement,
    unusable_adapter,
)
from backends.engines.llama import ggml_backends, library, rpc
from backends.engines.llama.mtp import MtpHead
from backends.engines.llama.params import (
    ModelParams,
    context_params,
    dry_run,
    expert_pattern,
    head_params,
)
from backends.engines.llama.vocabulary import LlamaVocabulary
from backends.engines.placement import load_with_fallback
from backends.engines.positions import Positions
from backends.formats.gguf_header import shard_names
from backends.formats.image_input import ImageInput, image_input
from backends.formats.metadata import read_config
from backends.formats.model_config import ModelConfig
from backends.formats.projectors import projector_for
from backends.hardware import cores, system
from backends.planning.drafting import with_drafting
from backends.planning.memory_plan import Plan, choose_gpus
from backends.planning.offload import fill_order
from backends.planning.planner import Corrections
from backends.planning.split import plan_of
from backends.protocol.events import Listener, Notice, Progress, TryingGpu
from backends.protocol.failure import HomespunError
from backends.protocol.options import Split
from backends.protocol.requests import Load, Probe, ServeShard
from backends.protocol.results import Device, EngineReport
from backends.sampling.sampler import Logits, SamplerState, sample

if TYPE_CHECKING:
    from backends.engines.llama.vision import LlamaVision

_WHOLE = 0
_UNTRIMMABLE_PART = llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY
_logits_address = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int32)(
    ("llama_get_logits_ith", llama_cpp.llama_cpp._lib)
)
_NO_ABORT = llama_cpp.ggml_abort_callback()
_OUTPUT_TENSORS = r"^(output|output_norm|token_embd)\."  # token_embd, for tied embeddings
_FEWEST_ON_CPU, _FEWEST_ON_GPU = 16, 32


def probe(request: Probe) -> EngineReport:
    from backends.engines.llama.synthetic_model import knows_architecture

    found = ggml_backends.gpus(request.device) if request.with_gpus else []
    return EngineReport(
        llama_cpp.__version__,
        ggml_backends.built(),
        [device for _, device in found],
        knows_architecture(request.architecture) if request.architecture else None,
        ggml_backends.start_cpu(),
        ggml_backends.problems,
        llama_cpp.__version__ * ("rpc" in ggml_backends.built()),
        ["pipeline"],
        not ggml_backends.has_kernels(),
    )


def serve_shard(request: ServeShard, _: Listener) -> None:
    rpc.serve(request)


def load(request: Load, emit: Listener) -> Engine:
    config = read_config(Path(request.path), request.projector)
    found = []
    if request.options.device != "cpu" and ggml_backends.built_for_gpus():
        emit(TryingGpu())
        found = ggml_backends.gpus(request.options.device)
    options = request.options
    threads = (
        options.threads or cores.thread_count(),
        options.prompt_threads or options.threads or cores.prompt_thread_count(),
    )

    def start(plan: Plan, gpus: Sequence[Device]) -> Engine:
        placement = Placement("cpu", system.processor_name(), *threads)
        if used := [gpu for gpu, _ in shares(plan, gpus)]:
            placement = Placement(used[0].kind, " + ".join(gpu.name for gpu in used), *threads)
        layers, plain = layers_on(plan, gpus), with_drafting(config, plan)
        if plan != plain and not request.is_drafter:
            with contextlib.suppress(HomespunError):  # drafting is never worth a failed load
                return LlamaEngine(request, config, plan, placement, layers, emit)
        return LlamaEngine(request, config, plain, placement, layers, emit)

    def shares(plan: Plan, gpus: Sequence[Device]) -> list[tuple[Device, int]]:
        """In the order of the model's layers."""
        if request.split:
            return list(zip(gpus, request.split.shares[0].gpu_layers, strict=False))
        ordered = [(gpus[index], plan.gpu_split[index]) for index in reversed(fill_order(gpus))]
        return [(gpu, count) for gpu, count in ordered if count]

    def layers_on(plan: Plan, gpus: Sequence[Device]) -> list[tuple[int, int]]:
        return [(ggml_backends.handles_of([gpu], found)[0], n) for gpu, n in shares(plan, gpus)]

    def check(plan: Plan, gpus: Sequence[Device]) -> Corrections:
        llama_cpp.llama_backend_init()
        params = ModelParams(config, layers_on(plan, gpus), expert_pattern(plan.experts_on_cpu))
        return dry_run(Path(request.path), params, plan, options)

    devices = [device for _, device in found]
    if split := request.split:
        planned = len(split.shares[0].gpu_layers)
        return start(plan_of(split, config), choose_gpus(devices, options.device)[:planned])
    return load_with_fallback(request, config, devices, start, emit, ggml_backends.problems, check)


class LlamaEngine(Engine):
    name = "llama.cpp"
    vocabulary: LlamaVocabulary
    head: MtpHead | None

    def __init__(
        self,
        request: Load,
        config: ModelConfig,
        plan: Plan,
        placement: Placement,
        gpu_handles: Sequence[tuple[int, int]],
        emit: Listener,
    ) -> None:
        self.config, self.plan, self.placement = config, plan, placement
        self._engines_on_cpu = 1
        path, self._options = Path(request.path), request.options
        self.chunk_range = (_FEWEST_ON_GPU if gpu_handles else _FEWEST_ON_CPU, plan.batch)
        self.interruptible = not (gpu_handles or request.split)
        self._remote_handles: list[int] = []
        if request.split:
            self.configure_for_split(request.split)
        self._projector = projector_for(path, config.width, request.projector)
        self._image_input = image_input(self._projector) if self._projector else ImageInput()
        self._vision_gpu = gpu_handles[-1][0] if gpu_handles and plan.projector_on_gpu else None
        llama_cpp.llama_backend_init()
        self._model = self._open_model(path, gpu_handles, request.split, emit)
        self._context = llama_cpp.llama_init_from_model(
            self._model, context_params(config, plan, self._options, placement.threads)
        )
        if not self._context:
            llama_cpp.llama_model_free(self._model)
            raise library.load_error(path)
        self._memory = llama_cpp.llama_get_memory(self._context)
        self._batch = llama_cpp.llama_batch_ext_init(self._context)
        self._position = (llama_cpp.llama_pos * 4)()
        self._lengths, self.positions = [0] * plan.slots, Positions()
        self._cells: list[tuple[int, int]] = []  # the slot and cell of each row in the batch
        self._vision: LlamaVision | None = None
        self.supports_vision = self._projector is not None
        self.vocabulary = LlamaVocabulary(self._model, config.end_tokens)
        self._row_type: Any = ctypes.c_float * self.vocabulary.size
        self._views: dict[int, Logits] = {}
        self._window = llama_cpp.llama_model_n_swa(self._model)
        self._recurrent = any(
            test(self._model)
            for test in (llama_cpp.llama_model_is_recurrent, llama_cpp.llama_model_is_hybrid)
        )
        self.needs_checkpoints = self._recurrent or self._window > 0
        self.trims_drafts = not self._recurrent
        self.rollback = llama_cpp.llama_n_rs_seq(self._context)
        self._verified: int | None = None  # the slot whose draft was in the last pass
        layout = (placement.device, plan.cache_type, plan.slots, self._options.flash_attention)
        self.state_format = f"llama.cpp {llama_cpp.__version__} {layout}"
        if self._image_input.batch:  # the same picture, scaled otherwise, fills other cells
            self.state_format += f" {self._image_input}"
        try:
            if self._options.adapter:
                self._attach_adapter(Path(self._options.adapter))
            if plan.head_bytes:
                self.head = self._open_head(path)
            self._warm_up(path, bool(gpu_handles) and not request.split)
        except HomespunError:
            self.close()
            raise

    def _open_model(
        self,
        path: Path,
        gpu_handles: Sequence[tuple[int, int]],
        split: Split | None,
        emit: Listener,
    ) -> Any:
        reported = -1

        def report(fraction: float, _: object) -> bool:
            nonlocal reported
            if (percent := int(fraction * 100)) > reported:
                reported = percent
                emit(Progress("load", percent, 100))
            return True

        layers, on_cpu = list(gpu_handles), expert_pattern(self.plan.experts_on_cpu)
        if split:
            remote = [each for share in split.shares[1:] for each in rpc.devices_of(share)]
            self._remote_handles = [handle for handle, _ in remote]
            # The last takes the output layer; with no local GPU, the override moves it back.
            on_cpu = "" if layers else _OUTPUT_TENSORS
            *layers, (last, count) = remote + layers
            layers.append((last, count + 1))
        self._params = params = ModelParams(self.config, layers, on_cpu)
        params.value.progress_callback = llama_cpp.llama_progress_callback(report)
        params.value.load_mtp = bool(self.plan.head_bytes)
        if split:  # mmap would hold the whole file
            params.value.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
        model = params.open(path)
        # Weights that were repacked or uploaded stay mapped, and would be counted twice.
        system.release_mapped([path.with_name(name) for name in shard_names(path.name)])
        return model

    def _open_head(self, path: Path) -> MtpHead:
        params = head_params(self.plan, self._options, self.placement.threads)
        if not (context := llama_cpp.llama_init_from_model(self._model, params)):
            raise library.load_error(path)
        return MtpHead(context, self._context, self.config, self.plan, self.positions)

    def _attach_adapter(self, path: Path) -> None:
        library.errors.clear()
        adapter = llama_cpp.llama_adapter_lora_init(self._model, os.fsencode(path))
        if not adapter:
            raise unusable_adapter(path, "\n".join(library.errors))
        adapters = (llama_cpp.llama_adapter_lora_p_ctypes * 1)(adapter)
        llama_cpp.llama_set_adapters_lora(self._context, adapters, 1, (ctypes.c_float * 1)(1))

    def _warm_up(self, path: Path, on_gpu: bool) -> None:
        """Page the weights in and build GPU kernels now, while a failure can still fall back."""
        token = self.vocabulary.bos or 0
        library.errors.clear()
        try:
            # A batch has kernels of its own, and Metal reports a failed pass only with the next.
            if on_gpu:
                self.prefill(0, [token] * self.chunk_range[0], lambda: False)
            self._add(0, token, wants_logits=True)
            self._process()
            if self.head:
                self.head.warm_up([token] * (self._lengths[0] + 1))
        except HomespunError as error:
            explained = library.load_error(path)  # short of memory, fewer layers are tried
            raise (explained if explained.failure.kind == "memory" else error) from None
        llama_cpp.llama_synchronize(self._context)
        self.rewind(0, 0)

    def prefill(self, slot: int, tokens: Sequence[int], stopped: Callable[[], bool]) -> bool:
        for token in tokens:
            self._add(slot, token, wants_logits=False)
        # Set only where it can work: it calls into Python once for every graph node on the CPU.
        abort = llama_cpp.ggml_abort_callback(lambda _: stopped())
        if self.interruptible:
            llama_cpp.llama_set_abort_callback(self._context, abort, None)
        try:
            with self._prefilling():
                return self._process()
        finally:
            llama_cpp.llama_set_abort_callback(self._context, _NO_ABORT, None)

    @contextlib.contextmanager
    def _prefilling(self) -> Iterator[None]:
        """Ends when the devices have, since a GPU only queues a pass that gives no logits."""
        self._use_threads(self.placement.prompt_threads)
        try:
            yield
            llama_cpp.llama_synchronize(self._context)
            rpc.wait_for(self._remote_handles)
        finally:
            self._use_threads(self.placement.threads)

    def tokenize_image(self, image: bytes) -> Sequence[int | ImageChunk]:
        from backends.engines.llama.tiled_vision import open_vision

        assert self._projector
        if not self._vision:  # lazily, since most chats have no image
            self._vision = open_vision(
                self._projector,
                self.vocabulary,
                self._image_input,
                self._model,
                self.placement.prompt_threads,
                self._vision_gpu,
            )
        return list(self._vision.tokenize_image(image))

    def prefill_image(self, slot: int, chunk: ImageChunk) -> None:
        assert self._vision
        position = self.positions.at(slot, self._lengths[slot])
        self._lengths[slot] += chunk.cells
        self._verified = None
        with self._prefilling():
            self._vision.prefill(self._context, slot, position, chunk)

    def take_notices(self) -> list[Notice]:
        return self._vision.take_notices() if self._vision else []

    def share_cores(self, engines: int) -> None:
        self._engines_on_cpu = engines
        self._use_threads(self.placement.threads)

    def _use_threads(self, count: int) -> None:
        count = max(1, count // self._engines_on_cpu)
        llama_cpp.llama_set_n_threads(self._context, count, count)
        if self.head:
            self.head.use_threads(count)

    def step(self, feeds: Sequence[DecodeInput]) -> list[Iterator[int]]:
        samples = []
        for slot, tokens, sampler, draft, _ in feeds:
            for token in tokens[:-1]:
                self._add(slot, token, wants_logits=False)
            rows = [self._add(slot, token, wants_logits=True) for token in (tokens[-1], *draft)]
            samples.append(self._samples(rows, sampler))
        self._process()
        if len(feeds) == 1 and feeds[0].draft:
            self._verified = feeds[0].slot
        return samples

    def _samples(self, rows: list[int], sampler: SamplerState) -> Iterator[int]:
        for row in rows:
            yield sample(self.logits(row), sampler)

    def logits(self, row: int) -> Logits:
        """A view of the last step's output, valid until the next."""
        address = _logits_address(self._context, row)
        if (logits := self._views.get(address)) is None:  # making one costs more than an argmax
            logits = np.frombuffer(self._row_type.from_address(address), np.float32)
            self._views[address] = logits
        if self.vocabulary.suppressed:
            logits[self.vocabulary.suppressed] = -np.inf
        return logits

    def _add(self, slot: int, token: int, wants_logits: bool) -> int:
        row = llama_cpp.llama_batch_ext_add_token(self._batch, slot, token)
        if row < 0:
            llama_cpp.llama_batch_ext_clear(self._batch)
            self._cells.clear()
            raise ValueError(f"llama.cpp refused token {token} with code {row}")
        self._position[0] = self.positions.at(slot, self._lengths[slot])
        self._cells.append((slot, self._lengths[slot]))
        self._lengths[slot] += 1
        llama_cpp.llama_batch_ext_set_pos(self._batch, row, self._position)
        if wants_logits:
            llama_cpp.llama_batch_ext_set_output_logits(self._batch, row, True)
        return int(row)

    def _process(self) -> bool:
        cells, self._cells, self._verified = self._cells, [], None
        is_done = library.process(self._context, self._batch)
        if is_done and self.head:
            self.head.note(cells)
        return is_done

    def checkpoint(self, slot: int) -> Checkpoint:
        state = self._state(slot, _UNTRIMMABLE_PART)
        return Checkpoint(self._lengths[slot], len(state), state)

    def export(self, slot: int, checkpoints: Sequence[Checkpoint]) -> list[Buffer]:
        return [self._state(slot, _WHOLE), *(saved.state for saved in checkpoints)]

    def restore(self, slot: int, parts: Sequence[tuple[int, Buffer]]) -> list[Checkpoint] | None:
        (length, whole), *others = parts
        if not self._set_state(slot, whole, _WHOLE):
            self._trim(slot, 0)
            return None
        self._lengths[slot] = length
        return [Checkpoint(length, len(state), state) for length, state in others]

    def _state(self, slot: int, flags: int) -> Buffer:
        size = llama_cpp.llama_state_seq_get_size_ext(self._context, slot, flags)
        state = np.empty(size, np.uint8).data
        llama_cpp.llama_state_seq_get_data_ext(self._context, _pointer(state), size, slot, flags)
        return state

    def _set_state(self, slot: int, state: Buffer, flags: int) -> bool:
        set_data = llama_cpp.llama_state_seq_set_data_ext
        return bool(set_data(self._context, _pointer(state), len(state), slot, flags))

    def rewind(self, slot: int, length: int, checkpoint: Checkpoint | None = None) -> int:
        if length >= self._lengths[slot] > 0:
            return self._lengths[slot]
        length = min(length, self._lengths[slot])
        if length and self._can_trim(slot, length) and self._trim(slot, length):
            return length
        restored = checkpoint and self._set_state(slot, checkpoint.state, _UNTRIMMABLE_PART)
        if checkpoint and restored and self._trim(slot, checkpoint.length):
            return checkpoint.length
        self._trim(slot, 0)
        return 0

    def _can_trim(self, slot: int, length: int) -> bool:
        if self._recurrent:  # once cells have moved, llama.cpp may accept another slot's snapshots
            return slot == self._verified and self._lengths[slot] - length <= self.rollback
        # Trimming a sliding window reports success even when the tokens it needs have gone.
        oldest = llama_cpp.llama_memory_seq_pos_min(self._memory, slot)
        return bool(0 <= oldest <= (max(0, length - self._window) if self._window else 0))

    def _trim(self, slot: int, length: int) -> bool:
        self._lengths[slot], self._verified = length, None
        if self.head:
            self.head.trim(slot, length)
        first = self.positions.at(slot, length) or -1
        return bool(llama_cpp.llama_memory_seq_rm(self._memory, slot, first, -1))

    def close(self) -> None:
        if self._vision:
            self._vision.close()
        if self.head:
            self.head.close()
        llama_cpp.llama_batch_ext_free(self._batch)
        llama_cpp.llama_free(self._context)
        llama_cpp.llama_model_free(self._model)


def _pointer(state: Buffer) -> Any:
    return np.frombuffer(state, np.uint8).ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
