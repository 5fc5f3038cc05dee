"""The starter models, and which of them suits this computer."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import msgspec

from backends.events import Device
from backends.requests import EngineName
from desktop.models.reference import RepositoryReference

_REPORTED_SHARE = 0.9  # a "16 GB" computer reports a little less
_GPU_HEADROOM_GB = 1.5
# Without a GPU, speed is memory bandwidth over the weights read for each token. These keep an
# ordinary laptop at about ten tokens a second.
_ACTIVE_GB_FEW_CORES, _ACTIVE_GB_MANY_CORES, _MANY_CORES = 1.5, 3.0, 4


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    summary: str
    repository: str
    mlx_repository: str
    gb: float
    memory_gb: int
    quantisation: str | None = None
    active_gb: float | None = None
    think: bool | None = None
    thinking: dict[str, float] = {}
    direct: dict[str, float] = {}

    def sampling_for(self, think: bool) -> dict[str, float]:
        return self.thinking if think else self.direct or self.thinking

    def reference(self, engine: EngineName) -> RepositoryReference:
        if engine == "mlx":
            return RepositoryReference(self.mlx_repository)
        return RepositoryReference(self.repository, self.quantisation)

    def fits(self, memory_bytes: int) -> bool:
        return self.memory_gb * _REPORTED_SHARE * 2**30 <= memory_bytes


@cache
def entries() -> list[Entry]:
    data = (files(__package__) / "catalogue.toml").read_bytes()
    return msgspec.toml.decode(data, type=dict[str, list[Entry]])["models"]


def named(name: str) -> Entry | None:
    wanted = name.casefold()
    return next((e for e in entries() if wanted in (e.name, e.title.casefold())), None)


def entry_for(repository: str | None) -> Entry | None:
    wanted = (repository or "").casefold()
    return next(
        (e for e in entries() if wanted in (e.repository.casefold(), e.mlx_repository.casefold())),
        None,
    )


def recommend(memory_bytes: int, threads: int, gpus: Sequence[Device]) -> Entry:
    """The largest model that fits and is still quick."""
    gpu_gb = sum(gpu.total for gpu in gpus if gpu.kind == "metal" or not gpu.shared) / 1e9
    cpu_gb = _ACTIVE_GB_MANY_CORES if threads >= _MANY_CORES else _ACTIVE_GB_FEW_CORES
    return [
        entry
        for entry in entries()
        if entry.fits(memory_bytes)
        and (entry.gb + _GPU_HEADROOM_GB <= gpu_gb or (entry.active_gb or entry.gb) <= cpu_gb)
    ][-1]
