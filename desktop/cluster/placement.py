"""Whether a model is split, and over which computers."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from backends.client import probe
from backends.common.units import count_text, size_text
from backends.formats.metadata import read_config
from backends.formats.model_config import ModelConfig
from backends.hardware import system
from backends.hardware.system import Memory
from backends.planning.memory_plan import COMFORTABLE_CONTEXT, choose_gpus
from backends.planning.planner import best_plan
from backends.planning.split import Computer, divide, usable_devices
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Notice, Progress
from backends.protocol.failure import HomespunError
from backends.protocol.options import EngineName, LoadOptions, Split, SplitMode
from backends.protocol.requests import Probe
from backends.protocol.results import Device, EngineReport
from desktop.cluster import trust
from desktop.cluster.node_resources import version_problem
from desktop.cluster.peers import PeerStatus, survey
from desktop.cluster.trust import PEERS, Peer
from desktop.models import catalogue
from desktop.models.model import Model

MOST_PEERS = 7
_SURVEY_LIFE_S = 10
_reports: dict[Probe, EngineReport] = {}


@dataclass(frozen=True)
class SplitPlan:
    split: Split
    peers: Sequence[Peer]  # in the order of their shards
    version: str
    free: int  # on all of the computers


def _report(asked: Probe, cancel: CancelToken) -> EngineReport:
    """Starting MLX takes seconds, and only a graphics card's free memory ever changes."""
    if not (report := _reports.get(asked)) or not all(gpu.shared for gpu in report.devices):
        report = _reports[asked] = probe(asked, cancel)
    return report


def wanted_peers(options: LoadOptions) -> list[Peer]:
    if options.peers is None:
        return PEERS.all()
    return list(dict.fromkeys(map(PEERS.named, options.peers)))


def place(
    model: Model, options: LoadOptions, listener: Listener, cancel: CancelToken
) -> SplitPlan | None:
    """None keeps it here: it fits, or it nearly does and nobody can help."""
    if not (peers := wanted_peers(options)):
        return None
    config, memory = read_config(Path(model.path), model.projector), system.memory()
    if not options.peers and best_plan(config, memory, (), options).fit == "fits":
        return None
    asked = Probe(model.engine, config.architecture, options.device != "cpu", options.device)
    report = _report(asked, cancel)
    gpus = choose_gpus(report.devices, options.device)
    alone = best_plan(config, memory, gpus, options)
    if not options.peers and alone.fit == "fits":
        return None
    listener(Progress("load", note="asking the other computers"))
    statuses = survey(peers, model.engine, cancel)
    try:
        return arrange(config, model.engine, options, report, memory, gpus, statuses, model.name)
    except HomespunError as error:
        if options.peers or alone.fit == "too_large":
            raise
        listener(Notice(f"Running on this computer alone. {error.failure.message}", "unsplit"))
        return None


class SplitPlanner:
    """`arrange` with cached surveys, since estimates repeat them. Safe on any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._surveys: dict[tuple[object, ...], tuple[float, list[PeerStatus]]] = {}

    def arrange(
        self,
        config: ModelConfig,
        engine: EngineName,
        options: LoadOptions,
        memory: Memory,
        gpus: Sequence[Device],
        name: str,
        cancel: CancelToken,
    ) -> SplitPlan:
        peers = wanted_peers(options)
        asked = Probe(engine, config.architecture if engine == "mlx" else None, with_gpus=False)
        with self._lock:
            until, statuses = self._surveys.get((engine, *peers), (0, []))
            if time.monotonic() > until:
                statuses = survey(peers, engine, cancel)
                self._surveys[engine, *peers] = time.monotonic() + _SURVEY_LIFE_S, statuses
        return arrange(
            config, engine, options, _report(asked, cancel), memory, gpus, statuses, name
        )


def arrange(
    config: ModelConfig,
    engine: EngineName,
    options: LoadOptions,
    report: EngineReport,
    memory: Memory,
    gpus: Sequence[Device],
    statuses: Sequence[PeerStatus],
    name: str,
) -> SplitPlan:
    """Over all of the peers that are named, else over as few as will do. Raises if it cannot."""
    if not report.split_version:
        message = f"This computer's {engine} was built without what a split needs."
        raise HomespunError("unsupported", message, "Reinstall Homespun.")
    if engine == "mlx" and (reason := _why_mlx_cannot(options, report)):
        raise _not_on_mlx(name, reason)
    problems = {each.peer: _problem(each, engine, report) for each in statuses}
    ready = [each for each in statuses if not problems[each.peer]]
    if options.peers and (problem := next(filter(None, problems.values()), None)):
        raise problem
    if len(ready) > MOST_PEERS and options.peers:
        raise HomespunError("usage", "That is too many computers.", f"Use {MOST_PEERS} or fewer.")
    ready = ready if options.peers else sorted(ready, key=lambda each: -each.free)[:MOST_PEERS]
    here = Computer(trust.own_name(), usable_devices(gpus, memory, None))
    best, has_a_mode = None, not ready
    for count in [len(ready)] if options.peers else range(1, len(ready) + 1):
        computers = [here, *(Computer(each.peer.name, each.devices) for each in ready[:count])]
        modes = _modes(config, options, report, len(computers))
        has_a_mode |= bool(modes)
        split = next(
            filter(None, (divide(config, engine, m, computers, options) for m in modes)), None
        )
        if split and (not best or split.context > best.split.context):
            free = sum(device.free for computer in computers for device in computer.devices)
            best = SplitPlan(split, [s.peer for s in ready[:count]], report.split_version, free)
        if split and split.context >= min(COMFORTABLE_CONTEXT, config.trained_context):
            break
    if best:
        return best
    if not has_a_mode:
        raise _cannot_divide(config, engine, options, report, len(ready) + 1, name)
    raise _too_large(config, here, ready, [each for each in problems.values() if each])


def _problem(status: PeerStatus, engine: EngineName, report: EngineReport) -> HomespunError | None:
    if status.problem:
        return HomespunError.of(status.problem)
    differs = version_problem(engine, status.version, report.split_version)
    return differs.by(status.peer.name) if differs else None


def _allowed(options: LoadOptions, report: EngineReport) -> list[SplitMode]:
    """Only MLX has a choice. A pipeline comes first, since it crosses the network once a token."""
    modes = report.split_modes
    return [m for m in modes if options.split_mode in (None, m) or "rpc" in report.backends]


def _modes(
    config: ModelConfig, options: LoadOptions, report: EngineReport, count: int
) -> list[SplitMode]:
    return [
        mode
        for mode in _allowed(options, report)
        if (config.head_divisor % count == 0 if mode == "tensor" else len(config.layers) >= count)
    ]


def _why_mlx_cannot(options: LoadOptions, report: EngineReport) -> str:
    if options.adapter:
        return "it has a LoRA adapter"
    if not report.split_modes:
        return "mlx-lm has no way to divide its architecture"
    if not _allowed(options, report):
        return f"its architecture allows only the {report.split_modes[0]} split mode"
    return ""


def _cannot_divide(
    config: ModelConfig,
    engine: EngineName,
    options: LoadOptions,
    report: EngineReport,
    count: int,
    name: str,
) -> HomespunError:
    if "pipeline" in _allowed(options, report):
        message = (
            f"This model has {count_text(len(config.layers), 'layer')}, for {count} computers."
        )
        return HomespunError("unsupported", message, "Use fewer computers.")
    return _not_on_mlx(name, f"its attention heads do not divide among {count} computers")


def _not_on_mlx(name: str, reason: str) -> HomespunError:
    entry = catalogue.named(name) or catalogue.entry_for(name.partition(":")[0])
    gguf = f"Use {entry.repository}" if entry else "Use a GGUF version of it"
    remedy = f"{gguf} instead: llama.cpp can split any model."
    return HomespunError("unsupported", f"MLX cannot split this model: {reason}.", remedy)


def _too_large(
    config: ModelConfig,
    here: Computer,
    ready: Sequence[PeerStatus],
    problems: Sequence[HomespunError],
) -> HomespunError:
    free = [f"{size_text(sum(device.free for device in here.devices))} here"]
    free += [f"{size_text(each.free)} on {each.peer.name}" for each in ready]
    message = (
        f"This model has {size_text(config.weight_bytes)} of weights, and with its context it does "
        f"not fit the memory that is free: {', '.join(free)}."
    )
    remedy = "Close other programs, lend more memory, or choose a smaller model or context."
    absent = [problem.failure for problem in problems]
    message = " ".join([message, *(each.message for each in absent)])
    return HomespunError("memory", message, absent[0].remedy if absent else remedy)
