"""What a worker has to offer: its engines' versions, and the memory within its limit."""

import threading
import time

from backends.client import probe
from backends.common.units import size_text
from backends.hardware import system
from backends.hardware.system import Memory
from backends.planning.memory_plan import choose_gpus
from backends.planning.split import usable_devices
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.options import EngineName
from backends.protocol.requests import Probe
from backends.protocol.results import Device, EngineReport
from desktop.cluster.protocol import Description, LeaseRequest, PeerError
from desktop.cluster.shard_lease import ShardLease
from desktop.cluster.trust import PairedCoordinator
from desktop.common import log

_GPU_REPORT_LIFE_S = 30


def version_problem(engine: EngineName, theirs: str, ours: str) -> PeerError | None:
    """Worded from the coordinator's side: `theirs` is the worker's version."""
    if not theirs:
        remedy = "Use a GGUF version of the model." if engine == "mlx" else "Reinstall it there."
        return PeerError(f"has no {engine} that can take part.", remedy)
    if theirs != ours:
        what = f"has {engine} {theirs}, and this computer has {ours}."
        return PeerError(what, "Install the same version of Homespun on both.")
    return None


class NodeResources:
    """Its methods block while an engine is asked, and are safe on any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reports: dict[EngineName, tuple[float, EngineReport]] = {}

    def report(self, engine: EngineName, cancel: CancelToken) -> EngineReport:
        with self._lock:
            at, report = self._reports.get(engine, (0, None))
            if not report or (report.devices and time.monotonic() - at > _GPU_REPORT_LIFE_S):
                try:
                    report = probe(Probe(engine), cancel)
                except HomespunError as error:
                    log.failure(error.failure)
                    report = EngineReport("", [], [])
                self._reports[engine] = time.monotonic(), report
            return report

    def forget_gpus(self) -> None:
        self._reports = {name: (float("-inf"), each) for name, (_, each) in self._reports.items()}

    def describe(
        self,
        engine: EngineName,
        limit: int | None,
        coordinator: PairedCoordinator,
        lease: ShardLease | None,
    ) -> Description:
        """The coordinator's own lease counts as free memory, since its next would replace it."""
        report, memory = self.report(engine, CancelToken()), system.memory()
        is_own = lease is not None and lease.coordinator == coordinator
        held = lease.share.size if lease and is_own else 0
        on_gpus = held if lease and any(lease.share.gpu_layers) else 0
        gpus = [
            Device(gpu.kind, gpu.name, min(gpu.total, gpu.free + on_gpus), gpu.total, gpu.shared)
            for gpu in choose_gpus(report.devices, "auto")
        ]
        in_ram = held if not on_gpus or any(gpu.shared for gpu in gpus) else 0
        memory = Memory(memory.total, min(memory.total, memory.available + in_ram))
        leased_to = lease.coordinator.name if lease and not is_own else ""
        return Description(report.split_version, usable_devices(gpus, memory, limit), leased_to)

    def check(self, request: LeaseRequest, limit: int | None) -> None:
        own = self.report(request.engine, CancelToken()).split_version
        if problem := version_problem(request.engine, own, request.version):
            raise problem
        if not 0 < request.rank < len(request.split.shares):
            raise PeerError("was given no share.", "Update Homespun on both computers.")
        if limit is not None and request.split.shares[request.rank].size > limit:
            raise PeerError(f"lends only {size_text(limit)}.", "Raise its limit, and try again.")
