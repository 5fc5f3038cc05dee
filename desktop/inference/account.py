"""The one account of memory: what this computer has for models, and what the loaded ones take."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil
from msgspec.structs import replace

from backends.client import probe
from backends.formats.metadata import read_config
from backends.formats.model_config import ModelConfig
from backends.hardware import system
from backends.hardware.system import Memory
from backends.planning.memory_plan import COMFORTABLE_CONTEXT, SYSTEM_RESERVE, Plan, choose_gpus
from backends.planning.planner import best_plan, plan_load
from backends.protocol.cancel import CancelToken
from backends.protocol.options import EngineName, LoadOptions
from backends.protocol.requests import Probe
from backends.protocol.results import Device, EngineReport
from desktop.inference.room import Footprint, Room, RoomTest
from desktop.models.model import Model

_GPU_REPORT_LIFE_S = 30


class MemoryAccount:
    """`memory` and `gpus` answer as if no model were loaded. Any thread may call it.

    A loaded model is charged what was planned for it, and not what it holds now: its KV cache is
    touched only as a chat grows, and the system counts mapped weights as free.
    """

    def __init__(self, runners: Callable[[], Sequence[Footprint]]) -> None:
        self._runners = runners
        self._lock = threading.Lock()
        self._gpus: dict[tuple[EngineName, str], tuple[float, list[Device]]] = {}

    def memory(self) -> Memory:
        now, held = system.memory(), sum(map(_private_bytes, self._runners()))
        return Memory(now.total, min(now.total, now.available + held), now.compressible)

    def free_bytes(self, beside: Sequence[Footprint]) -> int:
        return self.memory().available - sum(each.system_bytes for each in beside)

    def gpus(self, engine: EngineName, cancel: CancelToken, device: str = "auto") -> list[Device]:
        with self._lock:
            asked_at, devices = self._gpus.get((engine, device), (None, []))
            can_change = any(not gpu.shared for gpu in devices)
            if asked_at is None or (
                can_change and time.monotonic() - asked_at > _GPU_REPORT_LIFE_S
            ):
                self.probe(Probe(engine, device=device), cancel)
            return self._gpus[engine, device][1]

    def probe(self, request: Probe, cancel: CancelToken) -> EngineReport:
        report = probe(request, cancel)
        held = sum(each.gpu_bytes for each in self._runners() if each.pid)
        devices = _adjusted(report.devices, held)
        self._gpus[request.engine, request.device] = time.monotonic(), devices
        return report

    def plan(
        self, config: ModelConfig, engine: EngineName, options: LoadOptions, cancel: CancelToken
    ) -> Plan:
        """With the computer to itself."""
        return best_plan(config, self.memory(), self.chosen_gpus(engine, options, cancel), options)

    def chosen_gpus(
        self, engine: EngineName, options: LoadOptions, cancel: CancelToken
    ) -> list[Device]:
        found = [] if options.device == "cpu" else self.gpus(engine, cancel, options.device)
        return choose_gpus(found, options.device)

    def room_test(
        self, model: Model, options: LoadOptions, may_split: bool, cancel: CancelToken
    ) -> RoomTest:
        """Raises for a model that cannot load even alone, so that none is evicted in vain."""
        config = read_config(Path(model.path), model.projector)
        gpus = self.chosen_gpus(model.engine, options, cancel)
        if not may_split:
            plan_load(config, self.memory(), gpus, options)

        def room(beside: Sequence[Footprint]) -> Room:
            memory = self.memory()
            alone = best_plan(config, memory, gpus, options)
            left = memory.within(memory.available - sum(each.system_bytes for each in beside))
            gpus_left = _adjusted(gpus, -sum(each.gpu_bytes for each in beside))
            plan = best_plan(config, left, gpus_left, options)
            is_as_fast = (
                plan.fit == "fits"
                and plan.system_bytes <= left.available - SYSTEM_RESERVE
                and plan.gpu_layers >= alone.gpu_layers
                and plan.experts_on_cpu <= alone.experts_on_cpu
            )
            if not is_as_fast or plan.context < min(alone.context, COMFORTABLE_CONTEXT):
                return Room.NONE
            is_same = (plan.context, plan.slots) == (alone.context, alone.slots)
            return Room.FULL if is_same and plan.cache_type == alone.cache_type else Room.REDUCED

        return room


def _adjusted(gpus: Sequence[Device], by: int) -> list[Device]:
    """Engines divide a model among cards by their size."""
    totals = {gpu.kind: sum(each.total for each in gpus if each.kind == gpu.kind) for gpu in gpus}
    shares = [by * gpu.total // max(1, totals[gpu.kind]) for gpu in gpus]
    return [
        replace(gpu, free=max(0, min(gpu.total, gpu.free + share)))
        for gpu, share in zip(gpus, shares, strict=True)
    ]


def resident_bytes(runner: Footprint) -> int:
    """What its process has in RAM now, with the mapped weights that it has touched."""
    if pid := runner.pid:
        with contextlib.suppress(psutil.Error):
            return int(psutil.Process(pid).memory_info().rss)
    return 0


def _private_bytes(runner: Footprint) -> int:
    if pid := runner.pid:
        with contextlib.suppress(psutil.Error):
            held = psutil.Process(pid).memory_info()
            return int(held.rss - getattr(held, "shared", 0))
    return 0
