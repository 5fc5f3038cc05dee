"""Falling back from a GPU, the same way for every engine."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from backends.engines.base import Engine
from backends.formats.model_config import ModelConfig
from backends.hardware import system
from backends.hardware.gpus import installed_card_vendors
from backends.planning.memory_plan import SYSTEM_RESERVE, Plan, choose_gpus
from backends.planning.planner import Corrections, plan_load
from backends.protocol.events import Listener, Notice
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Load
from backends.protocol.results import Device

_RETRY_SHARES = (None, 0.75, 0.5)  # of the layers' bytes that the GPU first failed to hold


def load_with_fallback(
    request: Load,
    config: ModelConfig,
    available: Sequence[Device],
    start: Callable[[Plan, Sequence[Device]], Engine],
    emit: Listener,
    driver_problems: Mapping[str, str] | None = None,
    dry_run: Callable[[Plan, Sequence[Device]], Corrections] | None = None,
) -> Engine:
    """Try as much on the GPU as should fit, then less, then the CPU; and say why."""
    options, memory = request.options, system.memory().within(request.free_bytes)

    def checked(gpus: Sequence[Device]) -> Corrections:
        plan = plan_load(config, memory, gpus, options)
        # It takes as long as loading the tokenizer, so not where even a large error would fit.
        has_room = 2 * (plan.system_bytes + plan.usage.cache) < memory.available - SYSTEM_RESERVE
        return dry_run(plan, gpus) if dry_run and (gpus or not has_room) else Corrections()

    gpus = choose_gpus(available, options.device)
    plan = plan_load(config, memory, gpus, options)
    why_cpu = None
    trouble = _driver_problems_to_report(driver_problems or {}, options.device)
    if not gpus and trouble:
        why_cpu = trouble
    elif not gpus and options.device not in ("auto", "cpu"):
        why_cpu = f"{request.engine} has no {options.device} device here"
    elif gpus and options.gpu_layers != 0:
        why_cpu = f"{gpus[0].name} has too little free memory"

    engine, corrections = None, None
    for share in _RETRY_SHARES if plan.gpu_layers else ():
        try:
            corrections = corrections or checked(gpus)
            limit = share * plan.layer_bytes if share else math.inf
            attempt = plan_load(
                config, memory, gpus, options, replace(corrections, most_layer_bytes=limit)
            )
            if attempt.gpu_layers:
                plan = plan if share else attempt
                engine, why_cpu = start(attempt, gpus), None
            break
        except HomespunError as error:
            if error.failure.code == "cache_type_unsupported":
                raise
            why_cpu = f"{gpus[0].name} could not be set up ({error.failure.message.rstrip('.')})"
            if error.failure.kind != "memory":
                break
    if engine is None:
        engine = start(plan_load(config, memory, (), options, checked(())), ())
    if why_cpu:
        text = f"Running on the CPU, because {why_cpu}. `homespun doctor` says more."
        emit(Notice(text, "gpu_failed"))
    elif trouble:
        emit(Notice(f"Running on {gpus[0].kind.capitalize()}, because {trouble}.", "gpu_failed"))
    for warning in engine.plan.warnings:
        emit(Notice(warning))
    return engine


def _driver_problems_to_report(problems: Mapping[str, str], wanted: str) -> str:
    """Every installer has Vulkan, so its failure is expected where there is no graphics card."""
    expected = wanted != "auto" or sys.platform != "linux" or installed_card_vendors()
    return ", and ".join(why for kind, why in problems.items() if expected or kind != "vulkan")
