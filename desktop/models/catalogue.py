"""The starter models, and which of them suits this computer."""

import contextlib
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import msgspec

from backends.common.files import replacing
from backends.protocol.failure import HomespunError
from backends.protocol.options import EngineName
from desktop import __version__
from desktop.common import paths
from desktop.common.versions import VERSION_PATTERN, is_newer
from desktop.models.model import title_of
from desktop.models.reference import RepositoryReference

_REPORTED_SHARE = 0.9  # a "16 GB" computer reports a little less
_SHELVES = {
    "best": "Recommended for this computer",
    "good": "Also fit this computer",
    "caution": "Slower, or a tight fit",
    "bad": "Beyond this computer",
    "unknown": "Starter models",
}
_Repository = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*/\w[\w.-]*$")]
_Size = Annotated[float, msgspec.Meta(gt=0, lt=10_000)]


class CatalogueEntry(msgspec.Struct, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9][a-z0-9.-]*$")]
    title: str
    summary: str
    repository: _Repository
    mlx_repository: _Repository
    gb: _Size
    memory_gb: int
    quantisation: str | None = None
    active_gb: _Size | None = None
    think: bool | None = None
    thinking: dict[str, float] = {}
    direct: dict[str, float] = {}
    needs: Annotated[str, msgspec.Meta(pattern=VERSION_PATTERN)] = "0.0.0"

    def sampling_for(self, think: bool) -> dict[str, float]:
        return self.thinking if think else self.direct or self.thinking

    def reference(self, engine: EngineName) -> RepositoryReference:
        if engine == "mlx":
            return RepositoryReference(self.mlx_repository)
        return RepositoryReference(self.repository, self.quantisation)

    def fits(self, memory_bytes: int) -> bool:
        return self.memory_gb * _REPORTED_SHARE * 2**30 <= memory_bytes


class _Catalogue(msgspec.Struct):
    """Unknown keys are passed over, so that an old app can read a later catalogue."""

    revision: int
    models: Annotated[list[CatalogueEntry], msgspec.Meta(max_length=100)]

    def __post_init__(self) -> None:
        self.models = [entry for entry in self.models if not is_newer(entry.needs, __version__)]
        if len({entry.name for entry in self.models}) < max(2, len(self.models)):
            raise ValueError("it needs two or more models, each with a name of its own")


def entries() -> list[CatalogueEntry]:
    return _newest(_fetched_file()).models


def adopt(content: bytes) -> bool:
    """Keep a fetched catalogue, if it is later than the one in use."""
    if _parse(content).revision <= _newest(_fetched_file()).revision:
        return False
    paths.home().mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(_fetched_file()) as draft:
        draft.write_bytes(content)
    _newest.cache_clear()
    return True


def _fetched_file() -> Path:
    return paths.home() / "catalogue.toml"


@cache
def _newest(fetched: Path) -> _Catalogue:
    with contextlib.suppress(OSError, HomespunError):
        return max(_built_in(), _parse(fetched.read_bytes()), key=lambda each: each.revision)
    return _built_in()


@cache
def _built_in() -> _Catalogue:
    return _parse((files(__package__) / "catalogue.toml").read_bytes())


def _parse(content: bytes) -> _Catalogue:
    try:
        return msgspec.toml.decode(content.decode("utf-8-sig"), type=_Catalogue)
    except (msgspec.DecodeError, RecursionError, ValueError) as error:
        message = f"The catalogue cannot be read ({error})."
        raise HomespunError("input", message, "Try again later.") from error


def _ever_listed() -> list[CatalogueEntry]:
    """A name that a later catalogue drops still works in scripts and settings."""
    return entries() + _built_in().models


def named(name: str) -> CatalogueEntry | None:
    wanted = name.casefold()
    return next((e for e in _ever_listed() if wanted in (e.name, e.title.casefold())), None)


def named_in_ollama(name: str) -> CatalogueEntry | None:
    """`gemma4:12b` is our `gemma-4-12b`. A name with no size could mean any, and so means none."""
    wanted = re.fullmatch(r"([a-z0-9.-]+):([a-z0-9.]+)", name.casefold())
    spelled = "".join(wanted.groups()).replace("-", "") if wanted else None
    return next((e for e in _ever_listed() if e.name.replace("-", "") == spelled), None)


def entry_for(repository: str | None) -> CatalogueEntry | None:
    wanted = (repository or "").casefold()
    return next(
        (
            e
            for e in _ever_listed()
            if wanted in (e.repository.casefold(), e.mlx_repository.casefold())
        ),
        None,
    )


def shelves(
    levels: Mapping[str, str], best: CatalogueEntry | None
) -> dict[str, list[CatalogueEntry]]:
    """The starter models under headings that are true of them. `levels` has each one's verdict."""
    found: dict[str, list[CatalogueEntry]] = {heading: [] for heading in _SHELVES.values()}
    for entry in sorted(entries(), key=lambda entry: entry != best):
        level = levels.get(entry.name, "unknown")
        found[_SHELVES["best" if entry == best and level != "bad" else level]].append(entry)
    return {heading: listed for heading, listed in found.items() if listed}


def friendly_title(name: str) -> str:
    """A starter model's title, else the last part of the name."""
    entry = named(name) or entry_for(name.partition(":")[0])
    return entry.title if entry else title_of(name)
