"""What the loaded models are doing and holding, in words."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from backends.common.units import count_text, duration_text, size_text, tokens_text
from backends.formats.gguf_header import read_header
from backends.formats.metadata import read_config
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Priority
from backends.protocol.results import ModelInfo
from desktop.cluster import wording
from desktop.inference.account import resident_bytes
from desktop.inference.chat_runner import ChatRunner
from desktop.inference.pool import ModelPool, Occupant
from desktop.inference.runner import ModelRunner
from desktop.models.catalogue import friendly_title

_LONGEST_NAME = 80


@dataclass(frozen=True)
class LoadedModel:
    runner: ModelRunner
    title: str
    status: str
    facts: dict[str, str]
    resident_bytes: int
    is_leaving: bool


class LoadedModels:
    def __init__(self, pool: ModelPool) -> None:
        self._pool = pool
        self._architectures: dict[ModelRunner, str] = {}

    def describe(self, chat_path: str | None) -> list[LoadedModel]:
        """`chat_path` is that of the model that the window's chat has chosen. It reads files."""
        occupants, known = self._pool.occupants(), self._architectures
        self._architectures = {
            each.runner: known.get(each.runner) or _architecture(each.runner) for each in occupants
        }
        return [self._describe(each, each.runner.model.path == chat_path) for each in occupants]

    def _describe(self, occupant: Occupant, is_chosen: bool) -> LoadedModel:
        runner, model = occupant.runner, occupant.runner.model
        held = resident_bytes(runner)
        facts = {"Memory": f"{size_text(held)} in RAM now"}
        if isinstance(runner, ChatRunner):
            facts |= dict.fromkeys(("Runs on", "Context"), "…")
            if hasattr(runner, "info"):
                facts["Memory"] += _planned(runner)
                facts["Runs on"] = placement_text(runner.info)
                facts["Context"] = f"{tokens_text(runner.info.context)} tokens"
        engine = "MLX" if model.engine == "mlx" else model.engine
        facts |= {"Architecture": f"{self._architectures[runner]}, on {engine}", "Path": model.path}
        return LoadedModel(
            runner,
            " · ".join(filter(None, [friendly_title(model.name), model.quantisation])),
            f"{_purpose(occupant, is_chosen)} · {_activity(occupant)}",
            facts,
            held,
            runner.is_retired or occupant.state == "closing",
        )


def placement_text(info: ModelInfo) -> str:
    if info.shares:
        return "\n".join(wording.shares(info.shares))
    layers, on_gpu = count_text(info.layers, "layer"), min(info.gpu_layers, info.layers)
    if info.device == "cpu":
        return f"The CPU, with 0 of {layers} on a GPU"
    return f"{info.device_name}, with {on_gpu} of {layers} on the GPU"


def _planned(runner: ChatRunner) -> str:
    on_gpu = f"\n{size_text(runner.gpu_bytes)} planned on the GPU" if runner.gpu_bytes else ""
    return f", of {size_text(runner.system_bytes)} planned{on_gpu}"


def _architecture(runner: ModelRunner) -> str:
    path = Path(runner.model.path)
    with contextlib.suppress(HomespunError, OSError, KeyError):
        if runner.is_auxiliary:  # only a chat model has a config
            return str(read_header(path).values["general.architecture"])[:_LONGEST_NAME]
        return read_config(path).architecture[:_LONGEST_NAME]
    return "unknown"


def _purpose(occupant: Occupant, is_chosen: bool) -> str:
    has_served_api = Priority.API in occupant.served
    if not occupant.runner.is_auxiliary:
        users = ["the chat"] if is_chosen else []
        if not is_chosen and Priority.WINDOW in occupant.served:
            users = ["an earlier reply or a comparison"]
    else:
        users = ["document search"] if occupant.served - {Priority.API} else []
    *others, last = users + (list(occupant.clients) or ["the API"] * has_served_api) or ["the chat"]
    return "For " + " and ".join(filter(None, [", ".join(others), last]))


def _activity(occupant: Occupant) -> str:
    if occupant.state != "ready":
        return "loading" if occupant.state == "loading" else "unloading"
    if occupant.runner.is_retired:
        return "unloads when its reply has ended"
    if occupant.is_working:
        return "working" if occupant.runner.is_auxiliary else "replying"
    if occupant.unloads_in_s is None:
        return "idle"
    return f"idle, and unloads in {duration_text(occupant.unloads_in_s)}"
