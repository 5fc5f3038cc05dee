"""A leased speech model, as dictation and transcription use it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.options import LoadOptions
from backends.protocol.requests import DetectVoice, Priority, Transcribe
from backends.protocol.speech import Recognised
from desktop.inference.pool import ModelPool
from desktop.inference.speech_runner import SpeechRunner
from desktop.models.model import Model


@dataclass(frozen=True)
class Recognition:
    runner: SpeechRunner
    cancel: CancelToken

    def detect_voice(self, samples: bytes) -> list[float]:
        return self.runner.process.run(DetectVoice(samples), lambda _: None, self.cancel)

    def transcribe(self, request: Transcribe) -> Recognised:
        return self.runner.compute(request, lambda _: None, self.cancel)


@contextlib.contextmanager
def recognition(
    pool: ModelPool,
    model: Model,
    listener: Listener,
    cancel: CancelToken,
    priority: Priority = Priority.WINDOW,
    client: str = "",
) -> Iterator[Recognition]:
    with pool.request(SpeechRunner, model, LoadOptions(), priority, client) as lease:
        yield Recognition(lease.wait(listener, cancel), cancel)
