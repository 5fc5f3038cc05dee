"""Asks, as a long download starts, whether the engine will load what arrives."""

import contextlib
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from backends.client import ask_engine
from backends.common.units import size_text
from backends.hardware import system
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Notice
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.options import EngineName
from backends.protocol.requests import Probe
from desktop.models.hub import api, remote
from desktop.models.hub.partial import bytes_held
from desktop.models.variants import VariantFiles

WORTH_CHECKING = 100_000_000  # bytes; anything smaller arrives about as quickly as the answer


@contextlib.contextmanager
def checked(
    listing: api.RepositoryListing,
    variant: VariantFiles,
    folder: Path,
    listener: Listener,
    cancel: CancelToken,
) -> Iterator[CancelToken]:
    """The download does not wait for the answer. A refusal stops it, and empties its folder."""
    if variant.size < WORTH_CHECKING or bytes_held(folder):
        yield cancel
        return
    stop = CancelToken()
    with ThreadPoolExecutor(1) as pool, cancel.on_cancel(stop.cancel):
        answer = pool.submit(_check, listing, variant, listener, stop)
        answer.add_done_callback(lambda _: stop.cancel() if answer.exception() else None)
        try:
            with contextlib.suppress(Cancelled):
                yield stop
        except BaseException:
            stop.cancel()
            raise
    if isinstance(answer.exception(), HomespunError):
        shutil.rmtree(folder)
    answer.result()
    cancel.check()


def _check(
    listing: api.RepositoryListing, variant: VariantFiles, listener: Listener, cancel: CancelToken
) -> None:
    engine: EngineName = "llama.cpp" if variant.label else "mlx"
    try:
        with remote.reading(listing, cancel) as reader:
            config = reader.gguf(variant) if variant.label else reader.safetensors(variant)[0]
    except HomespunError as error:
        if error.failure.kind == "network":
            return  # the transfer itself waits out a poor connection
        if error.failure.code == "not_a_chat_model" and error.failure.params["model_kind"]:
            return
        raise
    report = ask_engine(Probe(engine, config.architecture), cancel)
    if not report.knows_architecture:
        raise HomespunError(
            "unsupported",
            f"{listing.repository} was not downloaded, because this version of {engine} cannot "
            f"run its architecture ({config.architecture}).",
            "Update Homespun, or choose another model.",
        )
    room = system.memory().total + sum(gpu.total for gpu in report.devices if not gpu.shared)
    if config.weight_bytes > room:
        text = f"This model is larger than this computer's {size_text(room)} of memory."
        listener(Notice(f"{text} It can be downloaded, but will not load on this computer alone."))
