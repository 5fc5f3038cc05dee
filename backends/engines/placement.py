"""Falling back from a GPU, the same way for every engine."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from backends.engines.base import Engine
from backends.formats.model_config import ModelConfig
from backends.hardware import system
from backends.hardware.gpus import installed_card_vendors
from backends.planning.memory_plan import Plan, choose_gpus, plan_load
from backends.protocol.events import Listener, Notice
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Load
from backends.protocol.results import Device


def load_with_fallback(
    request: Load,
    config: ModelConfig,
    available: Sequence[Device],
    start: Callable[[Plan, Sequence[Device]], Engine],
    emit: Listener,
    driver_problems: Mapping[str, str] | None = None,
) -> Engine:
    """Try as many layers on the GPU as should fit, then fewer, then the CPU; and say why."""
    options = request.options
    gpus = choose_gpus(available, options.device)
    plan = plan_load(config, system.memory().within(request.free_bytes), gpus, options)
    why_cpu = None
    trouble = _driver_problems_to_report(driver_problems or {}, options.device)
    if not gpus and trouble:
        why_cpu = trouble
    elif not gpus and options.device not in ("auto", "cpu"):
        why_cpu = f"{request.engine} has no {options.device} device here"
    elif gpus and not plan.gpu_layers and options.gpu_layers is None:
        why_cpu = f"{gpus[0].name} has too little free memory"

    engine = None
    layers = plan.gpu_layers
    for attempt in dict.fromkeys(n for n in (layers, layers * 3 // 4, layers // 2) if n):
        try:
            engine, why_cpu = start(replace(plan, gpu_layers=attempt), gpus), None
            break
        except HomespunError as error:
            why_cpu = f"{gpus[0].name} could not be set up ({error.failure.message.rstrip('.')})"
            if error.failure.kind != "memory":
                break
    if engine is None:
        engine = start(
            plan_load(config, system.memory().within(request.free_bytes), (), options), ()
        )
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
