"""Gives an engine a PEFT adapter in its own form, which lasts only as long as the load."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil
from msgspec.structs import replace

from backends.common.files import paths_in
from backends.convert.peft import PeftAdapter, peft_folder
from backends.formats.metadata import read_config
from backends.protocol.events import Listener, Notice, Progress
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Load

_PREFIX = "homespun-adapter-"


@contextlib.contextmanager
def with_converted_adapter(request: Load, emit: Listener) -> Iterator[Load]:
    """The request to load with. Any other kind of adapter stays as it is."""
    if not (request.options.adapter and (folder := peft_folder(Path(request.options.adapter)))):
        yield request
        return
    read_config(Path(request.path))  # a damaged model is not the adapter's fault
    emit(Progress("convert", note="the adapter"))
    _remove_abandoned()
    with tempfile.TemporaryDirectory(
        prefix=f"{_PREFIX}{os.getpid()}-", ignore_cleanup_errors=True
    ) as scratch:
        target = Path(scratch, "adapter")
        ready = _converted(request, PeftAdapter(folder), target, emit)
        try:
            yield ready
        except HomespunError as error:
            message = error.failure.message.replace(str(target), str(folder))
            raise HomespunError.of(replace(error.failure, message=message)) from error


def _converted(request: Load, adapter: PeftAdapter, target: Path, emit: Listener) -> Load:
    if request.engine == "mlx":
        from backends.convert import mlx_adapter

        try:
            layers = mlx_adapter.adaptable_layers(Path(request.path))
        except (ImportError, OSError, TypeError, ValueError):
            return request  # the engine meets the same fault, and has the words for it
        mlx_adapter.write_adapter(adapter, layers, target)
    else:
        from backends.convert import gguf_adapter

        gguf_adapter.write_adapter(adapter, Path(request.path), target)
    if adapter.adapts_other_senses:
        emit(Notice("Only the adapter's text part is used, not its part for pictures or sound."))
    return replace(request, options=replace(request.options, adapter=str(target)))


def _remove_abandoned() -> None:
    """A load is cancelled by killing its process."""
    for folder in paths_in(Path(tempfile.gettempdir()), f"{_PREFIX}*"):
        owner = folder.name.removeprefix(_PREFIX).partition("-")[0]
        if owner.isdecimal() and len(owner) < 10 and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder, ignore_errors=True)
