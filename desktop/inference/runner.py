"""Keeps one model loaded in an engine process, and falls back when the GPU takes it down."""

import contextlib
import logging
import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from backends.client import EngineProcess, environment_for
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Event, Listener, Notice, Progress, TryingGpu
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Generate, Load, SaveCaches
from backends.protocol.results import Completion, ModelInfo
from desktop.cluster import wording
from desktop.cluster.trust import PEERS
from desktop.common import log
from desktop.models.model import Model

if TYPE_CHECKING:
    from desktop.cluster.coordinator import Coordinator
    from desktop.cluster.placement import Arrangement

_logger = logging.getLogger(__name__)
_SAVING_PATIENCE_S = 3


@dataclass(frozen=True)
class LoadedModel:
    model: Model
    options: LoadOptions
    info: ModelInfo
    load_s: float
    process: EngineProcess
    sent_bytes: int = 0  # to other computers, to load it

    def generate(self, request: Generate, listener: Listener, cancel: CancelToken) -> Completion:
        try:
            return self.process.run(request, listener, cancel)
        except HomespunError as error:
            log.failure(error.failure)
            raise


class ModelRunner:
    """`load` blocks, so the window calls it from a worker thread.

    `unload` waits only for the chats' caches to be written, and not for long.
    """

    def __init__(self) -> None:
        self._loading = threading.Lock()
        self._process: EngineProcess | None = None
        self._loaded: LoadedModel | None = None

    def load(
        self, model: Model, options: LoadOptions, listener: Listener, cancel: CancelToken
    ) -> LoadedModel:
        """Replace the loaded model, unless it is this one and its engine still lives."""
        with self._loading:
            cancel.check()
            loaded = self._loaded
            same = loaded and (loaded.model.path, loaded.options) == (model.path, options)
            if not (loaded and same and loaded.process.alive):
                began = time.perf_counter()
                listener(Progress("load"))
                process, info, sent = self._load_anywhere(model, options, listener, cancel)
                seconds = time.perf_counter() - began
                loaded = LoadedModel(model, options, info, seconds, process, sent)
                self._loaded = loaded
                _logger.info(
                    f"Loaded {model.name} in {loaded.load_s:.1f} s: {info.engine} on {info.device} "
                    f"({info.device_name}), {info.gpu_layers} GPU layers, context {info.context}."
                )
            return loaded

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.unload()

    def unload(self) -> None:
        if not (process := self._process):
            return
        if self._loaded and self._loaded.process is process and process.alive:
            patience = CancelToken()
            timer = threading.Timer(_SAVING_PATIENCE_S, patience.cancel)
            timer.daemon = True
            timer.start()
            with contextlib.suppress(HomespunError, Cancelled):
                process.run(SaveCaches(), lambda _: None, patience)
            timer.cancel()
        process.close()

    def _load_anywhere(
        self, model: Model, options: LoadOptions, listener: Listener, cancel: CancelToken
    ) -> tuple[EngineProcess, ModelInfo, int]:
        self.unload()  # first, so that the new plan sees the old model's memory as free
        if options.peers or (options.peers is None and PEERS.any()):
            from desktop.cluster.placement import place

            if arrangement := place(model, options, listener, cancel):
                return self._load_split(model, options, arrangement, listener, cancel)
        return *self._load_with_fallback(model, options, listener, cancel), 0

    def _load_split(
        self,
        model: Model,
        options: LoadOptions,
        arrangement: "Arrangement",
        listener: Listener,
        cancel: CancelToken,
    ) -> tuple[EngineProcess, ModelInfo, int]:
        from desktop.cluster.coordinator import Coordinator

        borrowing = Coordinator(model, arrangement)
        request = Load(model.path, model.engine, options, borrowing.start(listener, cancel))
        process, info = self._start(request, listener, cancel, borrowing)
        listener(
            Notice(f"Split across computers. {'. '.join(wording.shares(info.shares))}.", "split")
        )
        _logger.info(f"Split it as {info.shares}, and sent {borrowing.sent_bytes:,} bytes.")
        return process, info, borrowing.sent_bytes

    def _load_with_fallback(
        self, model: Model, options: LoadOptions, listener: Listener, cancel: CancelToken
    ) -> tuple[EngineProcess, ModelInfo]:
        tried_gpu = False

        def watch(event: Event) -> None:
            nonlocal tried_gpu
            tried_gpu |= isinstance(event, TryingGpu)
            if isinstance(event, Notice):
                _logger.info(event.text)
            listener(event)

        request = Load(model.path, model.engine, options)
        try:
            return self._start(request, watch, cancel)
        except HomespunError as error:
            if error.failure.kind != "crash" or not tried_gpu:
                raise
            on_cpu = Load(model.path, model.engine, LoadOptions(device="cpu").over(options))
            started = self._start(on_cpu, listener, cancel)
            text = "Running on the CPU, because the GPU could not be set up. "
            listener(Notice(text + error.failure.message, "gpu_failed"))
            return started

    def _start(
        self,
        request: Load,
        listener: Listener,
        cancel: CancelToken,
        borrowing: "Coordinator | None" = None,
    ) -> tuple[EngineProcess, ModelInfo]:
        environment = environment_for(request.options.device != "cpu")
        self._process = process = EngineProcess(environment, borrowing.close if borrowing else None)
        if borrowing:
            borrowing.when_lost(process.close)
        try:
            return process, process.run(request, listener, cancel)
        except BaseException as error:
            process.close()
            if isinstance(error, HomespunError):
                _logger.info(
                    f"Could not load {request.path}. {error}\n{error.failure.details[-4000:]}"
                )
            raise
