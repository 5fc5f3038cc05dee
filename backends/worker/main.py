"""The engine process. The main thread imports, loads and runs the engine; others read input."""

import faulthandler
import gc
import logging
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from backends.helper import take_stdio
from backends.protocol import wire
from backends.protocol.events import Event, Failed, Finished, Listener, Notice
from backends.protocol.failure import HomespunError, failure_from
from backends.protocol.messages import ImagePart
from backends.protocol.requests import (
    Calibrate,
    Cancel,
    ChatPrompt,
    Convert,
    CountPart,
    CountPrompt,
    DetectVoice,
    Embed,
    Generate,
    Load,
    LoadEncoder,
    LoadSpeech,
    PrefillOnly,
    Priority,
    Probe,
    Request,
    Rerank,
    SaveCaches,
    ServeShard,
    ShareCores,
    Transcribe,
)
from backends.protocol.results import AuxiliaryInfo

if TYPE_CHECKING:
    from backends.engines.auxiliary import AuxiliaryModel
    from backends.engines.llama.embedder import LlamaEmbedder
    from backends.engines.llama.reranker import LlamaReranker
    from backends.engines.whisper.recogniser import Recogniser
    from backends.runtime.scheduler import Scheduler

_IDLE_S = 0.5  # without a request, before a cache is saved
_LARGE_REQUEST = 100_000  # bytes
_SWITCH_INTERVAL_S = 0.0005  # a step takes the GIL back many times, while another thread renders
_Job = Callable[[], object]


class EngineWorker:
    def __init__(self, requests: IO[bytes], events: IO[bytes]) -> None:
        self._requests = requests
        self._events, self._write_lock = events, threading.Lock()
        self._inbox: queue.SimpleQueue[tuple[Listener, _Job]] = queue.SimpleQueue()
        self._stop_flags: dict[int, threading.Event] = {}
        self._preparing = threading.Semaphore(2)
        self._scheduler: Scheduler | None = None
        self._embedder: LlamaEmbedder | None = None
        self._reranker: LlamaReranker | None = None
        self._recogniser: Recogniser | None = None
        self._auxiliary: AuxiliaryModel | None = None

    def serve(self) -> None:
        threading.Thread(target=self._read_requests, daemon=True).start()
        while True:
            if self._scheduler and self._scheduler.busy and self._inbox.empty():
                self._scheduler.step()
                continue
            unsaved = (
                self._scheduler if self._scheduler and self._scheduler.has_unsaved_caches else None
            )
            try:
                emit, job = self._inbox.get(timeout=_IDLE_S if unsaved else None)
            except queue.Empty:
                if unsaved:
                    unsaved.save_one_cache()
                continue
            _run(emit, job)

    def _handle(self, request: Request[Any], emit: Listener, stop: threading.Event) -> None:
        # Imported here so that a broken installation is reported like any other failure.
        from backends import engines
        from backends.runtime.scheduler import Scheduler

        match request:
            case Load():
                with _adapter_ready(request, emit) as ready:
                    self._scheduler = Scheduler(ready, emit)
                gc.freeze()  # or each full collection walks the libraries, mid-reply
                emit(Finished(self._scheduler.info))
            case ServeShard():
                engines.serve_shard(request, emit)
                emit(Finished())
            case Generate() | PrefillOnly() if self._scheduler:
                self._scheduler.submit(request, emit, stop)
            case CountPrompt() if self._scheduler:
                emit(Finished(self._scheduler.count(request.request)))
            case CountPart() if self._scheduler:
                emit(Finished(self._scheduler.measure(request.part)))
            case LoadEncoder(reranks=True):
                from backends.engines.llama.reranker import LlamaReranker

                self._reranker = LlamaReranker(request)
                emit(self._loaded(self._reranker.encoder))
            case Rerank() if self._reranker:
                emit(Finished(self._reranker.rerank(request, stop.is_set)))
            case LoadEncoder():
                from backends.engines.llama.embedder import LlamaEmbedder

                self._embedder = LlamaEmbedder(request)
                emit(self._loaded(self._embedder.encoder))
            case Embed() if self._embedder:
                emit(Finished(self._embedder.embed(request, stop.is_set)))
            case LoadSpeech():
                from backends.engines.whisper.recogniser import Recogniser

                self._recogniser = Recogniser(request)
                emit(self._loaded(self._recogniser.model))
            case DetectVoice() if self._recogniser:
                emit(Finished(self._recogniser.detect_voice(request)))
            case Transcribe() if self._recogniser:
                emit(Finished(self._recogniser.transcribe(request, stop.is_set)))
            case ShareCores() if self._scheduler:
                self._scheduler.share_cores(request.engines)
                emit(Finished())
            case SaveCaches() if self._scheduler:
                self._scheduler.save_caches()
                emit(Finished())
            case Convert():
                from backends.convert.writer import convert

                convert(request, emit)
                emit(Finished())
            case Probe():
                emit(Finished(engines.probe(request)))
            case Calibrate():
                emit(Finished(engines.calibrate(request)))
            case _:
                raise HomespunError("engine", "No model is loaded.", "Choose a model first.")

    def _loaded(self, model: "AuxiliaryModel") -> Finished:
        self._auxiliary = model
        return Finished(AuxiliaryInfo(model.on_gpu))

    def emit(self, request_id: int, event: Event) -> None:
        frame = wire.encode(request_id, event)
        if isinstance(event, Finished | Failed):
            self._stop_flags.pop(request_id, None)
        with self._write_lock:
            self._events.write(frame)
            self._events.flush()

    def _read_requests(self) -> None:
        try:
            for request_id, frame in wire.frames(self._requests):
                self._receive(request_id, frame)
        except Exception:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)  # the app has gone; do not wait for a forward pass to return

    def _receive(self, request_id: int, frame: bytes) -> None:
        try:
            _, request = wire.decode_request(frame)
        except Exception as error:
            self.emit(request_id, Failed(wire.invalid_frame("request", error)))
            return
        if isinstance(request, Cancel):
            if flag := self._stop_flags.get(request_id):
                flag.set()
            return
        if isinstance(request, ShareCores) and self._auxiliary:  # its requests take seconds each
            self._auxiliary.engines_on_cpu = request.engines
            self.emit(request_id, Finished())
            return
        emit, stop = partial(self.emit, request_id), threading.Event()
        self._stop_flags[request_id] = stop
        if self._scheduler and _is_slow_to_prepare(request, len(frame)):
            job = partial(self._prepare, self._scheduler, request, emit, stop)
            threading.Thread(target=_run, args=(emit, job), daemon=True).start()
        else:
            self._inbox.put((emit, partial(self._handle, request, emit, stop)))

    def _prepare(
        self, scheduler: "Scheduler", request: Request[Any], emit: Listener, stop: threading.Event
    ) -> None:
        """Beside the engine's thread, so that the replies that are running go on."""
        with self._preparing:
            if isinstance(request, CountPrompt):
                emit(Finished(scheduler.count(request.request)))
            elif isinstance(request, Generate):
                reply = scheduler.prepare(request, emit, stop)
                self._inbox.put((emit, partial(scheduler.enqueue, reply)))


def _run(emit: Listener, job: _Job) -> None:
    try:
        job()
    except Exception as error:
        emit(Failed(failure_from(error)))


def _is_slow_to_prepare(request: Request[Any], size: int) -> bool:
    """And free of images, which only the engine's thread may tokenize."""
    generate = request.request if isinstance(request, CountPrompt) else request
    if not isinstance(generate, Generate) or generate.priority != Priority.API:
        return False
    messages = generate.prompt.messages if isinstance(generate.prompt, ChatPrompt) else ()
    if any(isinstance(part, ImagePart) for message in messages for part in message.parts):
        return False
    return size > _LARGE_REQUEST or generate.constraint.needs_grammar or bool(generate.tools)


def _adapter_ready(request: Load, emit: Listener) -> AbstractContextManager[Load]:
    if not request.options.adapter:
        return nullcontext(request)
    from backends.convert.adapters import with_converted_adapter

    return with_converted_adapter(request, emit)


class _AppLogHandler(logging.Handler):
    """Forwards records to the app's log, without an exception's text, which can quote a chat."""

    def __init__(self, worker: EngineWorker) -> None:
        super().__init__()
        self._worker = worker

    def emit(self, record: logging.LogRecord) -> None:
        lines = [record.getMessage()]
        if record.exc_info and (error := record.exc_info[1]):
            stack = traceback.extract_tb(error.__traceback__)
            lines.append(type(error).__name__)
            lines += [f"{Path(at.filename).name}:{at.lineno} {at.name}" for at in stack]
        self._worker.emit(wire.LOG_ID, Notice("\n".join(lines)))


def main() -> None:
    faulthandler.enable()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    worker = EngineWorker(*take_stdio())
    logging.getLogger("backends").addHandler(_AppLogHandler(worker))
    worker.serve()


if __name__ == "__main__":
    main()
