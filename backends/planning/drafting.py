"""The memory of speculative decoding: a draft model, an MTP head, and recurrent rollback."""

import contextlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from backends.formats.metadata import read_config
from backends.formats.model_config import ModelConfig
from backends.planning.memory_plan import SLOTS, Plan, cache_bytes, scratch_bytes, tokenizer_bytes
from backends.protocol.failure import HomespunError
from backends.protocol.options import LoadOptions

ROLLBACK = 3  # draft tokens; each takes a copy of the recurrent state in every slot
HEAD_BATCH = 128
KEPT_HIDDEN_STATES = 512  # for each slot
_LONGEST_HEAD_CONTEXT = 4096
# Snapshots cost a CPU more than one checkpoint does. They save feeding accepted tokens again.
_WEIGHTS_PER_STATE = 20
# llama.cpp has both for more architectures, but aborts on a head that it does not expect.
_TESTED = ("qwen35", "qwen35moe")


def draft_model_bytes(path: str | None, context: int, batch: int) -> int:
    if not (path and (draft := _config_at(path))):
        return 0
    caches = cache_bytes(draft.layers, context, SLOTS, batch)
    untrimmable = [each for each in draft.layers if each.window or each.state_bytes]
    checkpoint = cache_bytes(untrimmable, context, 1, 0)
    scratch = scratch_bytes(draft, context, SLOTS, batch, LoadOptions())
    return draft.weight_bytes + caches + checkpoint + scratch + tokenizer_bytes(draft)


@lru_cache(maxsize=8)
def _config_at(path: str) -> ModelConfig | None:
    with contextlib.suppress(HomespunError, OSError):  # its load says why it is not used
        return read_config(Path(path))
    return None


def has_head(config: ModelConfig) -> bool:
    return bool(config.head) and config.architecture in _TESTED


def head_context(plan: Plan) -> int:
    return min(plan.context, _LONGEST_HEAD_CONTEXT)


def head_bytes(config: ModelConfig, plan: Plan, options: LoadOptions) -> int:
    """0 if there is no head to use. A draft model that was chosen takes its place."""
    if not (config.head and has_head(config)) or options.draft_model:
        return 0
    context = head_context(plan)
    scratch = scratch_bytes(config, context, 1, HEAD_BATCH, options)
    return config.head.weight_bytes + cache_bytes([config.head], context, 1) + scratch


def rollback_bytes(config: ModelConfig, plan: Plan) -> int:
    """The snapshots, and one layer's again in the working memory. 0 where a copy is cheaper."""
    states = [layer.state_bytes for layer in config.layers]
    is_cheaper = plan.gpu_layers or config.step_bytes >= _WEIGHTS_PER_STATE * sum(states)
    if config.architecture not in _TESTED or not is_cheaper:
        return 0
    return ROLLBACK * plan.slots * (sum(states) + max(states))


def hidden_state_bytes(config: ModelConfig, plan: Plan) -> int:
    """What a head reads, in float32: each slot's latest, and llama.cpp's for one batch."""
    return 4 * config.width * (plan.slots * KEPT_HIDDEN_STATES + plan.batch)


def with_drafting(config: ModelConfig, plan: Plan, head: int = 0, rollback: int = 0) -> Plan:
    """The plan with these many bytes for each, in place of what it had."""
    on_device = head + rollback - plan.head_bytes - plan.rollback_bytes
    in_ram = (bool(head) - bool(plan.head_bytes)) * hidden_state_bytes(config, plan)
    usage, is_on_card = plan.usage, plan.system_bytes < plan.usage.total
    return replace(
        plan,
        usage=replace(
            usage,
            working=usage.working + on_device + in_ram,
            on_gpu=usage.on_gpu + on_device * bool(plan.gpu_layers),
        ),
        system_bytes=plan.system_bytes + in_ram + on_device * (not is_on_card),
        head_bytes=head,
        rollback_bytes=rollback,
    )
