"""Ollama's /api/pull: the one route that downloads, and only from the hub."""

import re
from collections.abc import Callable

from starlette.requests import Request

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Progress
from backends.protocol.failure import HomespunError
from desktop.api.dialect import Json
from desktop.api.dialects.ollama.models import digest
from desktop.api.errors import ApiError
from desktop.api.model_names import matching
from desktop.api.served_models import ServedModels
from desktop.models import catalogue
from desktop.models.model import default_engine
from desktop.models.reference import REPOSITORY, RepositoryReference
from desktop.models.repository import RepositoryInstaller

STARTING, SUCCESS = {"status": "pulling manifest"}, {"status": "success"}
_ON_THE_HUB = re.compile(
    rf"(?:hf|huggingface)\.co/({REPOSITORY.pattern})(?::(\w[\w.-]*))?", re.ASCII | re.IGNORECASE
)
_STATUSES = {"verify": "verifying sha256 digest", "convert": "converting model"}


def refuse_web_pages(http: Request) -> None:
    """A page that may chat is not thereby trusted to fill the disk."""
    if "origin" in http.headers or "sec-fetch-site" in http.headers:
        raise ApiError("A web page may not download models. Get it in Homespun.", 403)


class Pull:
    """It reads files. A name that cannot be pulled is refused at once, with nothing sent."""

    def __init__(self, name: str, served: ServedModels) -> None:
        self._name, self._registry = name, served.registry
        installed = matching(name, served.everything())
        self.model = installed[0].name if installed else name
        self._reference = None if installed else _reference(name)
        self.status: Json = STARTING

    def run(self, report: Callable[[Json], object], cancel: CancelToken) -> None:
        def listen(event: Event) -> None:
            if isinstance(event, Progress) and (status := self._status(event)) != self.status:
                self.status = status
                report(status)

        report(STARTING)
        if self._reference:
            installer = RepositoryInstaller(self._reference, "auto", self._registry, listen, cancel)
            installer.install(any_quantisation=not _ON_THE_HUB.match(self._name), offline=False)

    def _status(self, progress: Progress) -> Json:
        if progress.stage != "download":
            return {"status": _STATUSES.get(progress.stage, STARTING["status"])}
        layer = digest(self._name)
        figures = {"total": progress.total, "completed": progress.done}
        return {"status": f"pulling {layer[:12]}", "digest": f"sha256:{layer}", **figures}


def _reference(name: str) -> RepositoryReference:
    """A bare `org/name` is in Ollama's registry, and the same name on the hub is a stranger's."""
    if entry := catalogue.named(name.removesuffix(":latest")) or catalogue.named_in_ollama(name):
        return entry.reference(default_engine())
    if found := _ON_THE_HUB.fullmatch(name.removesuffix(":latest")):
        repository, tag = found.groups()
        is_file = (tag or "").lower().endswith(".gguf")
        return RepositoryReference(repository, *((None, tag) if is_file else (tag, None)))
    starters = ", ".join(entry.name for entry in catalogue.entries())
    raise HomespunError(
        "not_found",
        f"“{name[:200]}” was not found: Homespun downloads from Hugging Face, and not from Ollama.",
        f"Pull hf.co/ORG/REPOSITORY:QUANTISATION, or one of {starters}.",
    )
