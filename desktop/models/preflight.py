"""Asks, before a long download, whether the engine will load what arrives."""

from typing import cast

from backends import hardware
from backends.cancel import CancelToken
from backends.events import EngineReport, Listener, Notice
from backends.failure import HomespunError
from backends.process import EngineProcess
from backends.requests import EngineName, Probe
from backends.units import size_text
from desktop.models import hub, remote
from desktop.models.variants import Variant

WORTH_CHECKING = 100_000_000  # bytes; anything smaller arrives about as quickly as the answer


def check(listing: hub.Listing, variant: Variant, listener: Listener, cancel: CancelToken) -> None:
    if variant.size < WORTH_CHECKING:
        return
    engine: EngineName = "llama.cpp" if variant.label else "mlx"
    try:
        with remote.reading(listing, cancel) as reader:
            facts = reader.gguf(variant) if variant.label else reader.safetensors(variant)[0]
    except HomespunError as error:
        if error.failure.kind == "network":
            return  # the transfer itself waits out a poor connection
        raise
    with EngineProcess() as process:
        report = cast(
            EngineReport, process.run(Probe(engine, facts.architecture), listener, cancel)
        )
    if not report.knows_architecture:
        raise HomespunError(
            "unsupported",
            f"{listing.repository} was not downloaded, because this version of {engine} cannot "
            f"run its architecture ({facts.architecture}).",
            "Update Homespun, or choose another model.",
        )
    room = hardware.memory().total + sum(gpu.total for gpu in report.devices if not gpu.shared)
    if facts.weight_bytes > room:
        text = f"This model is larger than this computer's {size_text(room)} of memory."
        listener(Notice(f"{text} It can be downloaded, but will not load here."))
