"""The starter models, and which of them suits this computer."""

from functools import cache
from importlib.resources import files

import msgspec

from backends.requests import EngineName
from desktop.models.model import title_of
from desktop.models.reference import RepositoryReference

_REPORTED_SHARE = 0.9  # a "16 GB" computer reports a little less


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


def friendly_title(name: str) -> str:
    """A starter model's title, else the last part of the name."""
    entry = named(name) or entry_for(name.partition(":")[0])
    return entry.title if entry else title_of(name)
