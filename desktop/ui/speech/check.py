"""The self-test's check of speech. It opens no microphone, and says nothing."""

import io
import wave
from pathlib import Path

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.speech import SAMPLE_RATE
from desktop.inference.pool import ModelPool
from desktop.models.model import Model
from desktop.speech.recognition import recognition
from desktop.speech.recordings import Recording
from desktop.speech.subtitles import joined
from desktop.speech.transcription import Transcriber


def run(pool: ModelPool, speech: tuple[Model, Path] | None) -> str:
    from desktop.ui.speech import microphone, speaker

    with wave.open(file := io.BytesIO(), "wb") as second:
        second.setparams((2, 2, 48_000, 0, "NONE", ""))
        second.writeframes(bytes(4 * 48_000))
    cancel = CancelToken()
    with Recording("A second of silence", file.getvalue(), cancel) as recording:
        if len(b"".join(recording.pieces())) != 2 * SAMPLE_RATE:
            raise HomespunError("bug", "Sound was resampled wrongly.", "")
    found = f"microphones: {len(microphone.names())}; voice engines: {len(speaker.engine_names())}"
    if not speech:
        return f"sound is decoded; {found}"
    model, path = speech
    with (
        Recording(path.name, path, cancel) as recording,
        recognition(pool, model, lambda _: None, cancel) as engine,
    ):
        if not (text := joined(Transcriber(engine).segments(recording, lambda _: None))):
            raise HomespunError("engine", f"No words were heard in {path.name}.", "")
    return f"“{text[:60]}”; {found}"
