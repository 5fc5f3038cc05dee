"""Says whether a model will run here, and how fast: from a calibration, corrected by real use."""

import contextlib
import math
import statistics
import threading
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import psutil

from backends.client import ask_engine
from backends.common.units import speed_text
from backends.formats.metadata import read_config
from backends.formats.model_config import ModelConfig
from backends.hardware import cores, system
from backends.hardware.system import Memory
from backends.planning.computer import ComputerDescription
from backends.planning.memory_plan import Plan, choose_gpus
from backends.planning.planner import best_plan
from backends.planning.speed import formats_to_time, tokens_per_second
from backends.planning.split import plan_of
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.options import EngineName, LoadOptions, Share
from backends.protocol.requests import Calibrate, Probe
from backends.protocol.results import Device, Rates
from desktop import __version__
from desktop.cluster.trust import PEERS
from desktop.inference.pool import ModelPool
from desktop.models import catalogue, settings
from desktop.models.model import default_engine
from desktop.models.overview import ModelVariant, starter_overview
from desktop.models.registry import ModelRegistry
from desktop.models.settings import Calibration, LastUse

if TYPE_CHECKING:
    from desktop.cluster.placement import SplitPlanner

Level = Literal["good", "caution", "bad"]

NEW_CHAT_DEPTH = 128
READABLE_SPEED, BEARABLE_SPEED = 10, 3  # tokens a second
_USES_CONSULTED = 5
_SMALLEST_TELLING_MODEL = 50e6  # bytes; a toy's speed says nothing about a real model's
# A calibration and a reply that differ by more were not timed alike: other work slowed one.
_LARGEST_BORROWED_CORRECTION = 2
_BUSY_CORES = 0.5
_RETRY_S = 20
_PACKAGES: dict[EngineName, str] = {"llama.cpp": "llama-cpp-python", "mlx": "mlx"}


@dataclass(frozen=True)
class Estimate:
    plan: Plan
    verdict: str
    level: Level
    free_bytes: int  # in all the memory that the model could use
    supported: bool = True
    tokens_per_s: float | None = None  # in a new chat
    tokens_per_s_full: float | None = None  # with the context full
    shares: tuple[Share, ...] = ()  # if it would be split
    unsplit: str = ""  # why the paired computers do not help

    @property
    def summary(self) -> str:
        speed = self.tokens_per_s
        if speed is None or self.level == "bad":
            return self.verdict
        return f"{self.verdict} · about {speed_text(speed)}"


class Estimator:
    """Its methods block, the first time for a few seconds. They are safe on any thread."""

    def __init__(self, registry: ModelRegistry, pool: ModelPool) -> None:
        self._registry, self.account, self._idle = registry, pool.account, pool.idle
        self._lock = threading.RLock()
        self._known: Calibration | None = None
        self._disturbed, self._retry_at = False, 0.0

    def estimate(
        self,
        config: ModelConfig,
        engine: EngineName,
        options: LoadOptions,
        cancel: CancelToken,
        name: str = "",
    ) -> Estimate:
        """`name` is an installed model's, whose own last load then counts before any other's."""
        self._drop_disturbed_timings()
        supported = self._supports(engine, config.architecture, cancel)
        gpus = self.account.chosen_gpus(engine, options, cancel)
        memory = self.account.memory()  # the pool makes room for a model, if it must
        plan = best_plan(config, memory, gpus, options)
        free = _free_bytes(memory, gpus)
        if not supported:
            return Estimate(plan, "Not supported", "bad", free, supported=False)
        unsplit = ""
        if options.peers or (options.peers is None and plan.fit != "fits" and PEERS.any()):
            try:
                found = self._split_planner.arrange(
                    config, engine, options, memory, gpus, name, cancel
                )
                shares = found.split.shares
                across = replace(plan_of(found.split, config), fit=plan.fit)
                verdict = f"Fits across {len(shares)} computers"
                return Estimate(across, verdict, "caution", found.free, shares=shares)
            except HomespunError as error:
                unsplit = str(error)
                if options.peers:
                    return Estimate(plan, "Cannot be split now", "bad", free, unsplit=unsplit)
        correction = self._correction(engine, gpus, name, cancel)
        speeds = [
            self._speed(config, engine, plan, depth, cancel) * correction
            for depth in (NEW_CHAT_DEPTH, plan.context)
        ]
        return Estimate(
            plan,
            *_verdict(plan, config, speeds[0]),
            free,
            True,
            speeds[0],
            speeds[1],
            unsplit=unsplit,
        )

    def estimate_on(
        self,
        computer: ComputerDescription,
        variant: ModelVariant,
        wanted: LoadOptions,
        cancel: CancelToken,
    ) -> Estimate:
        """For another computer, whose speed cannot be known here."""
        config, memory = variant.config, computer.usable_memory
        gpus = choose_gpus(computer.devices, wanted.device)
        plan, free = best_plan(config, memory, gpus, wanted), _free_bytes(memory, gpus)
        with contextlib.suppress(HomespunError):  # this computer may not have that engine
            if not self._supports(variant.engine, config.architecture, cancel):
                return Estimate(plan, "Not supported", "bad", free, supported=False)
        return Estimate(plan, *_verdict(plan, config, math.inf), free)

    @cached_property
    def _split_planner(self) -> "SplitPlanner":
        from desktop.cluster.placement import SplitPlanner

        return SplitPlanner()

    def estimate_variant(
        self, variant: ModelVariant, wanted: LoadOptions, cancel: CancelToken
    ) -> Estimate:
        """With the model's own settings, where `wanted` leaves a choice."""
        name = variant.choice.text
        options = wanted.over(self._registry.settings_for(name).load).over(variant.own_options)
        return self.estimate(variant.config, variant.engine, options, cancel, name)

    def starters(self, cancel: CancelToken) -> tuple[catalogue.CatalogueEntry, dict[str, Estimate]]:
        """The recommendation for this computer, and an estimate for each starter model."""
        estimates = {
            entry.name: self.estimate_variant(
                starter_overview(entry).variants[0], LoadOptions(), cancel
            )
            for entry in catalogue.entries()
        }
        return recommend(estimates, system.memory().total), estimates

    def forget(self) -> None:
        """Calibrate again at the next estimate."""
        with self._lock:
            self._known, self._disturbed = None, False
            self._registry.settings.set(settings.CALIBRATION, Calibration())

    def _correction(
        self, engine: EngineName, gpus: Sequence[Device], name: str, cancel: CancelToken
    ) -> float:
        """Real speed over estimated: this model's own, or else that of the latest few."""
        ratio = partial(self._real_over_estimated, gpus=gpus, cancel=cancel)
        alike = {
            model: use
            for model, use in self._registry.uses().items()
            if use.engine == engine and (use.options.device != "cpu") == bool(gpus)
            if not (use.options.threads or use.options.adapter or use.options.peers)
        }
        if name in alike and (own := ratio(alike[name])):
            return own
        telling = [
            use
            for use in sorted(alike.values(), key=lambda use: -use.at)[:_USES_CONSULTED]
            if (config := _config_of(use.path)) and config.weight_bytes >= _SMALLEST_TELLING_MODEL
        ]
        borrowed = statistics.median(list(filter(None, map(ratio, telling))) or [1.0])
        return min(max(borrowed, 1 / _LARGEST_BORROWED_CORRECTION), _LARGEST_BORROWED_CORRECTION)

    def _real_over_estimated(
        self, use: LastUse, gpus: Sequence[Device], cancel: CancelToken
    ) -> float | None:
        if not (use.tokens_per_s and (config := _config_of(use.path))):
            return None
        plan = best_plan(config, system.memory(), gpus, use.options)
        return use.tokens_per_s / self._speed(config, use.engine, plan, use.depth, cancel)

    def _speed(
        self, config: ModelConfig, engine: EngineName, plan: Plan, depth: int, cancel: CancelToken
    ) -> float:
        formats, on_gpu = formats_to_time(config), plan.gpu_layers > 0
        rates = self._rates(engine, formats, on_gpu, cancel)
        split = on_gpu and not plan.is_all_on_gpu(config)
        cpu = self._rates(engine, formats, False, cancel) if split else rates
        return tokens_per_second(config, plan, cpu, rates, depth)

    def _rates(
        self, engine: EngineName, formats: list[str], on_gpu: bool, cancel: CancelToken
    ) -> Rates:
        with self._lock:
            known, key = self._calibration().rates, f"{engine} {'gpu' if on_gpu else 'cpu'}"
            earlier = known.get(key)
            if missing := [name for name in formats if not earlier or name not in earlier.byte_s]:
                request = Calibrate(engine, tuple(missing), on_gpu, earlier)
                try:
                    known[key] = self._idle.run(partial(self._calibrate, request), cancel)
                except HomespunError:
                    if not on_gpu:
                        raise
                    # A load would fall back too, and say why.
                    return self._rates(engine, formats, False, cancel)
                self._save()
            return known[key]

    def _calibrate(self, request: Calibrate, cancel: CancelToken) -> Rates:
        """In idle time, because a reply that ran meanwhile would ruin the timings."""
        was_busy, rates = _is_busy(), ask_engine(request, cancel)
        self._disturbed |= was_busy or _is_busy()
        self._retry_at = time.monotonic() + _RETRY_S
        return rates

    def _drop_disturbed_timings(self) -> None:
        with self._lock:
            if self._disturbed and time.monotonic() > self._retry_at:
                self._retry_at = time.monotonic() + _RETRY_S
                if not _is_busy():
                    self._known, self._disturbed = None, False

    def _supports(self, engine: EngineName, architecture: str, cancel: CancelToken) -> bool:
        with self._lock:
            known, key = self._calibration().architectures, f"{engine} {architecture}"
            if architecture and key not in known:
                known[key] = bool(
                    self.account.probe(Probe(engine, architecture), cancel).knows_architecture
                )
                self._save()
            return known.get(key, True)

    def _calibration(self) -> Calibration:
        if self._known is None:
            stored, machine = self._registry.settings.get(settings.CALIBRATION), machine_name()
            self._known = stored if stored.machine == machine else Calibration(machine)
        return self._known

    def _save(self) -> None:
        if not self._disturbed:  # timings from a busy computer serve only until it is idle
            with contextlib.suppress(HomespunError, OSError):  # and so do these, on a full disk
                self._registry.settings.set(settings.CALIBRATION, self._calibration())


def _is_busy() -> bool:
    busy_cores = psutil.cpu_percent(0.15) / 100 * (psutil.cpu_count() or 1)
    return busy_cores > (psutil.cpu_count() or 1) - cores.thread_count() + _BUSY_CORES


def recommend(estimates: dict[str, Estimate], total_memory: int) -> catalogue.CatalogueEntry:
    """The largest that fits and is quick; else the smallest real one, if it is bearable."""
    trial, *real = catalogue.entries()

    def runs_at(entry: catalogue.CatalogueEntry, speed: float) -> bool:
        estimate = estimates[entry.name]
        fits = entry.fits(total_memory) and estimate.plan.fit == "fits"
        return fits and (estimate.tokens_per_s or 0) >= speed

    def worth(entry: catalogue.CatalogueEntry) -> float:
        # A model that is split slows sharply when another program takes some of the GPU.
        return entry.gb if estimates[entry.name].level == "good" else entry.gb / 2

    quick = [entry for entry in real if runs_at(entry, READABLE_SPEED)]
    return max(quick, key=worth, default=real[0] if runs_at(real[0], BEARABLE_SPEED) else trial)


def _free_bytes(memory: Memory, gpus: Sequence[Device]) -> int:
    return memory.available + sum(gpu.free for gpu in gpus if not gpu.shared)


def _verdict(plan: Plan, config: ModelConfig, speed: float) -> tuple[str, Level]:
    if plan.fit != "fits":
        return ("Too large", "bad") if plan.fit == "too_large" else ("Tight fit", "caution")
    if speed < BEARABLE_SPEED:
        return "Fits, but slow", "caution"
    if not plan.gpu_layers:
        return "Fits in memory", "good"
    return ("Fits on GPU", "good") if plan.is_all_on_gpu(config) else ("GPU + RAM", "caution")


@lru_cache(maxsize=32)
def _config_of(path: str) -> ModelConfig | None:
    try:
        return read_config(Path(path))
    except (HomespunError, OSError):
        return None


def machine_name() -> str:
    import importlib.metadata

    engine = importlib.metadata.distribution(_PACKAGES[default_engine()])
    # The record has the libraries' hashes, so it tells builds of one version apart.
    build = zlib.crc32(f"{__version__} {engine.read_text('RECORD')}".encode())
    threads = cores.thread_count()
    return f"{system.processor_name()}, {threads} threads, engine {engine.version} {build:08x}"
