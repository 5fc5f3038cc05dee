"""Choosing GPUs and falling back from them, the same way for every engine."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from backends import hardware
from backends.engines.base import Engine
from backends.events import Device, Listener, Notice
from backends.failure import HomespunError
from backends.fit import Plan, plan_load
from backends.metadata import ModelFacts
from backends.requests import Load

_PREFERENCE = ("cuda", "metal", "vulkan")


def choose_gpus(available: Sequence[Device], wanted: str) -> list[Device]:
    """GPUs of one back end, since two back ends may list one card; discrete ones if any."""
    kinds = [*_PREFERENCE, *(gpu.kind for gpu in available)] if wanted == "auto" else [wanted]
    for kind in kinds:
        if matching := [gpu for gpu in available if gpu.kind == kind]:
            return [gpu for gpu in matching if not gpu.shared] or matching[:1]
    return []


def load_with_fallback(
    request: Load,
    facts: ModelFacts,
    available: Sequence[Device],
    start: Callable[[Plan, Sequence[Device]], Engine],
    emit: Listener,
) -> Engine:
    """Try as many layers on the GPU as should fit, then fewer, then the CPU; and say why."""
    gpus = choose_gpus(available, request.device)
    plan = plan_load(facts, hardware.memory(), gpus, request.context)
    why_cpu = None
    if not gpus and request.device not in ("auto", "cpu"):
        why_cpu = f"{request.engine} has no {request.device} device here"
    elif gpus and not plan.gpu_layers:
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
        engine = start(plan_load(facts, hardware.memory(), (), request.context), ())
    if why_cpu:
        text = f"Running on the CPU, because {why_cpu}. `homespun doctor` says more."
        emit(Notice(text, "gpu_failed"))
    for warning in engine.plan.warnings:
        emit(Notice(warning))
    return engine
