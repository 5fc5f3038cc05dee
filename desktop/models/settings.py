"""The settings that concern models. A key is part of the stored format, and is never renamed."""

from typing import Annotated

import msgspec

from backends.protocol.options import EngineName, LoadOptions, TemplateName
from backends.protocol.results import Rates
from desktop.models.model import ModelChoice
from desktop.store.settings import Setting


class ModelSettings(msgspec.Struct, frozen=True, omit_defaults=True):
    load: LoadOptions = LoadOptions()
    template: TemplateName | None = None

    def over(self, base: "ModelSettings") -> "ModelSettings":
        return ModelSettings(self.load.over(base.load), self.template or base.template)


class LastUse(msgspec.Struct, frozen=True):
    """A model's last real load, from which estimates are corrected."""

    at: float
    path: str
    engine: EngineName
    options: LoadOptions  # as they came out, not as they were asked for
    tokens_per_s: float | None = None
    depth: int = 0


class Calibration(msgspec.Struct):
    machine: str = ""  # rates from another processor or engine build are thrown away
    rates: dict[str, Rates] = {}
    architectures: dict[str, bool] = {}


class QueuedDownload(msgspec.Struct, frozen=True):
    choice: ModelChoice
    paused: bool
    name: str
    done: int
    total: int


LONGEST_IDLE_MINUTES = 7 * 24 * 60

FOLDER = Setting[str | None]("models.folder", str | None, None)
LINKED = Setting[list[str]]("models.linked", list[str], [])  # files and folders used in place
MIRROR = Setting("models.mirror", str, "")
UNLOAD_AFTER_MINUTES = Setting("models.unload_after_minutes", int, 30)  # 0 is never
SPECULATIVE_PREFILL = Setting("speed.read_ahead", bool, True)
SPECULATE = Setting("speed.speculate", bool, True)
CACHE_LIMIT_GB = Setting("speed.cache_limit_gb", Annotated[int, msgspec.Meta(ge=0)], 8)  # 0 is off
PER_MODEL = Setting[dict[str, ModelSettings]]("models.settings", dict[str, ModelSettings], {})
USES = Setting[dict[str, LastUse]]("models.uses", dict[str, LastUse], {})
CALIBRATION = Setting("models.calibration", Calibration, Calibration())
# A name or a path. None is whichever is installed, and "" is off.
EMBEDDER = Setting[str | None]("documents.embedder", str | None, None)
RERANKER = Setting[str | None]("documents.reranker", str | None, None)
QUEUE = Setting[list[QueuedDownload]]("models.queue", list[QueuedDownload], [])
