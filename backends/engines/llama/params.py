"""From a load plan to llama.cpp's parameters, and a dry run that checks the plan's arithmetic."""

import ctypes
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp

from backends.engines.llama import ggml_backends, library
from backends.formats.gguf_header import shard_names
from backends.formats.metadata import EXPERT_TENSORS
from backends.formats.model_config import ModelConfig
from backends.planning import drafting
from backends.planning.memory_plan import LONGEST_DRAFT, Plan
from backends.planning.planner import Corrections
from backends.protocol.options import LoadOptions

_FLASH_ATTENTION = {None: -1, False: 0, True: 1}
_CACHE_TYPES = {"q8_0": llama_cpp.GGML_TYPE_Q8_0, "q4_0": llama_cpp.GGML_TYPE_Q4_0}
_CACHE_SIZE = re.compile(r"^llama_(?:kv_cache|memory_recurrent): size = +([\d.]+) MiB", re.M)
_SCRATCH_SIZE = re.compile(r"(\S+) compute buffer size = +([\d.]+) MiB")


class ModelParams:
    """Keep it for as long as the model, which points into it."""

    def __init__(self, config: ModelConfig, layers: Sequence[tuple[int, int]], on_cpu: str) -> None:
        """`layers` has each device's handle and count, in the model's order, the output last."""
        self.config = config
        self.value = params = llama_cpp.llama_model_default_params()
        counts = [count for _, count in layers]
        if counts:  # llama.cpp counts MTP blocks, loaded or not, just before the output
            counts[-1] += config.prediction_layers
        params.n_gpu_layers = sum(counts)
        self._devices = (ctypes.c_void_p * (len(layers) + 1))(*(handle for handle, _ in layers))
        params.devices = ctypes.addressof(self._devices)
        self._shares = (ctypes.c_float * llama_cpp.llama_max_devices())(*counts)
        params.tensor_split = self._shares
        self._pattern = ctypes.create_string_buffer(on_cpu.encode())
        # One (pattern, buffer type) pair, and an empty one to end the list.
        self._overrides = (ctypes.c_void_p * 4)(
            ctypes.addressof(self._pattern), ggml_backends.cpu_buffer_type()
        )
        if on_cpu:
            params.tensor_buft_overrides = ctypes.addressof(self._overrides)

    def open(self, path: Path) -> Any:
        return library.open_model(path.with_name(shard_names(path.name)[0]), self.value)


def expert_pattern(layers: int) -> str:
    """The experts of that many layers, from the first."""
    return rf"^blk\.({'|'.join(map(str, range(layers)))}){EXPERT_TENSORS}" if layers else ""


def context_params(config: ModelConfig, plan: Plan, options: LoadOptions, threads: int) -> Any:
    params = llama_cpp.llama_context_default_params()
    params.n_ctx = plan.context
    params.n_batch = params.n_ubatch = max(plan.batch, config.picture_batch)
    params.n_seq_max = plan.slots
    params.n_rs_seq = drafting.ROLLBACK * bool(plan.rollback_bytes)
    params.n_outputs_max = max(plan.slots, LONGEST_DRAFT + 1)
    params.flash_attn_type = _FLASH_ATTENTION[options.flash_attention]
    params.n_threads = params.n_threads_batch = threads
    params.kv_unified = True  # or each slot gets only its share of the context
    params.swa_full = False
    params.no_perf = True
    if cache_type := _CACHE_TYPES.get(plan.cache_type or ""):
        params.type_k = params.type_v = cache_type
    return params


def head_params(plan: Plan, options: LoadOptions, threads: int) -> Any:
    params = llama_cpp.llama_context_default_params()
    params.ctx_type = llama_cpp.LLAMA_CONTEXT_TYPE_MTP
    params.n_ctx = drafting.head_context(plan)
    params.n_batch = params.n_ubatch = drafting.HEAD_BATCH
    params.n_seq_max = params.n_outputs_max = 1
    params.flash_attn_type = _FLASH_ATTENTION[options.flash_attention]
    params.n_threads = params.n_threads_batch = threads
    params.no_perf = True
    return params


def dry_run(path: Path, params: ModelParams, plan: Plan, options: LoadOptions) -> Corrections:
    """Builds the model's graph without allocating, and reads the sizes from the log.

    Drafting is sized apart, so that an error in its figures cannot cost the context or a layer.
    """
    config, plain = params.config, drafting.with_drafting(params.config, plan)
    params.value.no_alloc, params.value.load_mode = True, llama_cpp.LLAMA_LOAD_MODE_NONE
    params.value.load_mtp, head_scale, rollback_scale = bool(plan.head_bytes), 1.0, 1.0
    model = params.open(path)
    try:
        if not (sizes := _sizes(model, context_params(config, plain, options, 1), plan)):
            raise library.load_error(path)
        if plan.rollback_bytes:
            wider = _sizes(model, context_params(config, plan, options, 1), plan) or sizes
            rollback_scale = max(0, sum(wider) - sum(sizes)) / plan.rollback_bytes
        if plan.head_bytes and config.head:
            own = _sizes(model, head_params(plan, options, 1), plan)
            head_scale = (config.head.weight_bytes + sum(own)) / plan.head_bytes if own else 0
    finally:
        llama_cpp.llama_model_free(model)
    cache, scratch = sizes
    cache_scale = cache / plan.usage.cache if cache and plan.usage.cache else 1
    extra_scratch = round(scratch) - plan.scratch
    return Corrections(
        cache_scale, extra_scratch, head_scale=head_scale, rollback_scale=rollback_scale
    )


def _sizes(model: Any, params: Any, plan: Plan) -> tuple[float, float] | None:
    """A context's cache and scratch, in bytes. None if llama.cpp refuses it."""
    with library.listening() as lines:
        context = llama_cpp.llama_init_from_model(model, params)
    if not context:
        return None
    llama_cpp.llama_free(context)
    logged = "".join(lines)
    cache = sum(map(float, _CACHE_SIZE.findall(logged))) * 2**20
    sizes = dict(_SCRATCH_SIZE.findall(logged))
    on_gpus = [size for name, size in sizes.items() if not re.search("CPU|Host", name)]
    return cache, max(map(float, on_gpus or sizes.values()), default=plan.scratch / 2**20) * 2**20
