"""Chooses a load plan: the context, slots and KV cache type that suit the memory that is free."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from backends.common.units import size_text
from backends.formats.model_config import ModelConfig
from backends.hardware.system import Memory
from backends.planning.drafting import draft_model_bytes, head_bytes, rollback_bytes, with_drafting
from backends.planning.memory_plan import (
    BATCH,
    COMFORTABLE_CONTEXT,
    CPU_BATCH,
    PROCESS_BYTES,
    SLOTS,
    SYSTEM_RESERVE,
    MemoryUsage,
    Plan,
    automatic_contexts,
    cache_bytes,
    checkpoint_budget,
    scratch_bytes,
    tokenizer_bytes,
)
from backends.planning.offload import offload, room_on
from backends.protocol.failure import HomespunError
from backends.protocol.options import CacheType, LoadOptions
from backends.protocol.results import Device

FEW_PER_CENT = 0.05  # of a plan's memory: never worth half of its context
_PROJECTOR_ACTIVATIONS = 0.3  # of its weights
_FEWEST_CHECKPOINTS = 2


@dataclass(frozen=True)
class Corrections:
    """What the engine has said that the arithmetic got wrong."""

    cache_scale: float = 1
    extra_scratch: int = 0
    most_layer_bytes: float = math.inf  # on the GPUs, after they ran out of memory
    head_scale: float = 1  # 0 if the engine has none to give
    rollback_scale: float = 1  # the same


_NONE = Corrections()


def best_plan(
    config: ModelConfig,
    memory: Memory,
    gpus: Sequence[Device],
    options: LoadOptions,
    corrections: Corrections = _NONE,
) -> Plan:
    """The best plan that fits, else the least that is still of use."""
    return _Planner(config, memory, gpus, options, corrections).best()


def plan_load(
    config: ModelConfig,
    memory: Memory,
    gpus: Sequence[Device],
    options: LoadOptions,
    corrections: Corrections = _NONE,
) -> Plan:
    """`best_plan` with its warnings, or a refusal with the numbers before anything is allocated."""
    planner = _Planner(config, memory, gpus, options, corrections)
    if (plan := planner.best()).fit == "too_large":
        raise planner.refusal(plan)
    warnings = []
    if plan.context > config.trained_context:
        warnings.append(
            f"This model was trained on {config.trained_context:,} tokens of context; "
            "replies may degrade beyond that."
        )
    if plan.fit == "tight":
        warnings.append(
            f"This model needs about {size_text(plan.system_bytes)} of memory and "
            f"{size_text(max(0, planner.spared(plan)))} can be spared, so it may be "
            "slow. Closing other programs will help."
        )
    return replace(plan, warnings=tuple(warnings))


@dataclass(frozen=True)
class _Planner:
    config: ModelConfig
    memory: Memory
    gpus: Sequence[Device]
    options: LoadOptions
    corrections: Corrections

    def best(self) -> Plan:
        memory, options = self.memory, self.options
        contexts = [options.context] if options.context else list(automatic_contexts(self.config))
        large = [size for size in contexts[:-1] if size > COMFORTABLE_CONTEXT]
        modest = contexts[len(large) :]
        useful = self._without_false_savings(modest)
        free = memory.available - SYSTEM_RESERVE
        # A large context is not worth a slower model, a lossy cache, or other programs' memory.
        for plan in (self.plan(size, SLOTS, options.cache_type) for size in large):
            if self._is_cheap(plan) and plan.system_bytes <= free - memory.compressible:
                return self._finished(plan)
        for size in useful:
            limits = [free, memory.available] if size == useful[-1] else [free]
            for limit in limits:
                if fitting := [each for each in self._ways(size) if self._fits(each, limit)]:
                    return self._finished(self._fastest(fitting))
        for size in modest[len(useful) - 1 :]:
            last_resort = self.plan(size, 1, self._cache_types[-1])
            if last_resort.system_bytes <= memory.total:
                ways = [each for each in self._ways(size) if each.system_bytes <= memory.total]
                return self._finished(
                    replace(_best_for_its_size(ways or [last_resort]), fit="tight")
                )
        return replace(last_resort, fit="too_large")

    def _without_false_savings(self, contexts: list[int]) -> list[int]:
        """Down to the one below which halving saves only a few per cent."""
        sizes = [self.plan(size, 2, self._cache_types[-1]).usage.total for size in contexts]
        count = 1
        while count < len(sizes) and sizes[count] < (1 - FEW_PER_CENT) * sizes[count - 1]:
            count += 1
        return contexts[:count]

    def _ways(self, context: int) -> list[Plan]:
        """Best first. An 8-bit cache loses far less than half of the context would."""
        plain, least = self._cache_types[0], self._cache_types[-1]
        if context < min(COMFORTABLE_CONTEXT, self.config.trained_context):
            plain = least
        ways = dict.fromkeys([(SLOTS, plain), (SLOTS, least), (2, least)])
        return [self.plan(context, slots, cache_type) for slots, cache_type in ways]

    def _fastest(self, plans: list[Plan]) -> Plan:
        if whole := [each for each in plans if each.is_all_on_gpu(self.config)]:
            return whole[0]
        return _best_for_its_size(plans) if plans[-1].gpu_layers else plans[0]

    @cached_property
    def _cache_types(self) -> list[CacheType | None]:
        options = self.options
        may_quantise = self.config.can_quantise_cache and options.flash_attention is not False
        is_ours_to_choose = may_quantise and not (options.cache_type or options.context)
        return [options.cache_type, "q8_0"] if is_ours_to_choose else [options.cache_type]

    @cached_property
    def _is_shared(self) -> bool:
        return any(gpu.shared for gpu in self.gpus)

    def _is_cheap(self, plan: Plan) -> bool:
        if self.gpus and not (plan.is_all_on_gpu(self.config) and self._fits(plan, math.inf)):
            return False
        is_on_cards = bool(self.gpus) and not self._is_shared
        return is_on_cards or plan.usage.cache <= self.memory.total // 6

    def _fits(self, plan: Plan, free: float) -> bool:
        # MLX cannot leave layers on the CPU, so it may exceed Metal's working set.
        overflows = self.config.is_mlx and plan.usage.on_gpu > sum(gpu.free for gpu in self.gpus)
        return plan.system_bytes <= free and not overflows

    def spared(self, plan: Plan) -> int:
        is_gpu_short = not self._fits(plan, math.inf)
        return min(self.memory.available, self.gpus[0].free if is_gpu_short else self.memory.total)

    def _finished(self, plan: Plan) -> Plan:
        """With no checkpoint, a hybrid or sliding-window model prefills its chat at every edit."""
        untrimmable = [each for each in self.config.layers if each.window or each.state_bytes]
        one = cache_bytes(untrimmable, plan.context, 1, 0, plan.cache_type)
        spare = self.memory.available - SYSTEM_RESERVE - plan.system_bytes
        checkpoints = max(checkpoint_budget(spare), _FEWEST_CHECKPOINTS * one)
        return self._with_drafting(replace(plan, checkpoint_bytes=checkpoints))

    def _with_drafting(self, plan: Plan) -> Plan:
        """An MTP head and rollback only save time, so they get only what a finished plan leaves."""
        config, memory, corrections = self.config, self.memory, self.corrections
        used = [gpu for gpu, count in zip(self.gpus, plan.gpu_split, strict=False) if count]
        is_on_one_device = not used or (len(used) == 1 and plan.is_all_on_gpu(config))
        if plan.fit != "fits" or not is_on_one_device or corrections.most_layer_bytes < math.inf:
            return plan
        free = memory.available - memory.compressible - SYSTEM_RESERVE - plan.checkpoint_bytes
        most_in_ram = (plan.system_bytes + free) // 2  # half of the rest stays for other programs
        head = round(head_bytes(config, plan, self.options) * corrections.head_scale)
        rollback = round(rollback_bytes(config, plan) * corrections.rollback_scale)
        # Prompt lookup alone has no use for rollback: the drafts that pay are too long for it.
        has_drafter = bool(head or self.options.draft_model)
        for sizes in ((head, rollback * has_drafter), (head, 0)):
            wider = with_drafting(config, plan, *sizes)
            fits_gpu = all(wider.usage.on_gpu <= room_on(gpu) for gpu in used)
            if any(sizes) and fits_gpu and wider.system_bytes <= most_in_ram:
                return wider
        return plan

    def plan(self, context: int, slots: int, cache_type: CacheType | None) -> Plan:
        config, options, corrections = self.config, self.options, self.corrections
        batch = options.batch or (BATCH if self.gpus else CPU_BATCH)
        widest = max(batch, config.picture_batch)
        caches = [
            round(
                cache_bytes([layer], context, slots, widest, cache_type, config.is_mlx)
                * corrections.cache_scale
            )
            for layer in config.layers
        ]
        scratch = scratch_bytes(config, context, slots, widest, options) + corrections.extra_scratch
        draft = draft_model_bytes(options.draft_model, context, batch)
        projector = round(config.projector_bytes * (1 + _PROJECTOR_ACTIVATIONS))
        # A draft model on the CPU would be no quicker than the main one, so it is served first.
        gpus = _less(self.gpus, draft)
        placed = offload(config, caches, scratch, gpus, options, corrections.most_layer_bytes)
        layers = sum(placed.counts)
        # Pictures are few, so the projector takes only what the layers leave.
        is_whole = layers > len(config.layers) and not placed.experts_on_cpu
        has_projector = bool(layers) and (
            config.is_mlx or self._is_shared or (is_whole and projector <= placed.spare)
        )
        on_gpu = placed.bytes + (draft + projector * has_projector) * bool(layers)
        scratches = max(scratch, placed.bytes - placed.layer_bytes)
        working = scratches + PROCESS_BYTES + tokenizer_bytes(config) + draft + projector
        usage = MemoryUsage(config.weight_bytes, sum(caches), working, on_gpu)
        return Plan(
            *(context, slots, layers, placed.experts_on_cpu, usage),
            usage.total - (0 if self._is_shared else on_gpu),
            *(batch, cache_type),
            gpu_split=placed.counts,
            layer_bytes=placed.layer_bytes,
            scratch=max(scratch, placed.scratch * bool(layers)),
            projector_on_gpu=has_projector,
        )

    def refusal(self, plan: Plan) -> HomespunError:
        smaller, memory = plan.context // 2, self.memory
        while smaller >= 512 and self._needs(smaller) > memory.available:
            smaller //= 2
        on_cards = plan.usage.total - plan.system_bytes
        return HomespunError(
            "memory",
            f"This model needs about {size_text(plan.usage.total)} of memory "
            f"({size_text(plan.usage.weights)} of weights, and {size_text(plan.usage.cache)} for a "
            f"context of {plan.context:,} tokens), but this computer has {size_text(memory.total)}"
            + f", and its GPU can take {size_text(on_cards)}" * bool(on_cards)
            + ".",
            f"Use a context of {smaller:,} tokens or fewer."
            if smaller >= 512
            else "Choose a smaller model or quantisation, or pair a computer to split it with.",
        )

    def _needs(self, context: int) -> int:
        return self.plan(context, 1, self.options.cache_type).system_bytes


def _best_for_its_size(plans: list[Plan]) -> Plan:
    least = min(each.usage.total for each in plans)
    return next(each for each in plans if (1 - FEW_PER_CENT) * each.usage.total <= least)


def _less(gpus: Sequence[Device], size: int) -> list[Device]:
    largest = max(gpus, key=lambda gpu: gpu.free, default=None)
    return [msgspec.structs.replace(gpu, free=gpu.free - size * (gpu is largest)) for gpu in gpus]
