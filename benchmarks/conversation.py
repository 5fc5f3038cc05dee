"""From the end of speech to its text, and to the first sound of the answer, in the real window.

    xvfb-run python -m benchmarks.conversation [--model MODEL] [--rounds N]

Clips play in real time into a virtual microphone. The answer is heard at a virtual speaker, so it
needs PulseAudio, speech-dispatcher and espeak-ng.
"""

import argparse
import contextlib
import subprocess
import threading
import time
from collections.abc import Callable
from typing import IO

import numpy as np
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from backends.protocol.speech import SAMPLE_RATE
from benchmarks import speech_clips
from benchmarks.common import empty_home, median_text, prepared, variables
from bootstrap import assets
from desktop.models.model import ModelChoice
from desktop.ui.windows import make_window
from tests.support import speech

_PATIENCE_S = 120
_AUDIBLE = 500


def _until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "Nothing happened."
        QTimer.singleShot(20, (pause := QEventLoop()).quit)
        pause.exec()


def _note_sounds(speaker: IO[bytes], times: list[float]) -> None:
    while samples := speaker.read(320):
        if np.abs(np.frombuffer(samples, "<i2")).max() > _AUDIBLE:
            times.append(time.monotonic())


def _end_of_speech_s(samples: bytes) -> float:
    loud = np.flatnonzero(np.abs(np.frombuffer(samples, "<i2")) > 2 * _AUDIBLE)
    return float(loud[-1]) / SAMPLE_RATE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=str(assets.MODEL))
    parser.add_argument("--rounds", type=int, default=2)
    flags = parser.parse_args()
    model, whisper = prepared(flags.model), prepared(str(assets.WHISPER_BASE))
    waits: dict[str, list[float]] = {"text": [], "message sent": [], "answer heard": []}
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(empty_home())
        stack.enter_context(variables(XDG_RUNTIME_DIR=str(home), XDG_CACHE_HOME=str(home)))
        microphone = stack.enter_context(contextlib.closing(speech.SoundServer(home))).plug_in(
            "Desk"
        )
        record = "parec", "-d", "null.monitor", "--rate=16000", "--channels=1", "--latency-msec=10"
        speaker = stack.enter_context(subprocess.Popen(record, stdout=subprocess.PIPE))
        stack.callback(speaker.kill)
        sounds, typed = list[float](), list[float]()
        threading.Thread(target=_note_sounds, args=(speaker.stdout, sounds), daemon=True).start()
        application = QApplication([])
        window = stack.enter_context(contextlib.closing(make_window()))
        speech.install(window.app.registry, whisper.path)
        window.show()
        window.manager.start(ModelChoice(model.path))
        window.chat.composer.edit.typed.connect(lambda: typed.append(time.monotonic()))
        _until(lambda: window.models.ready)
        for clip in speech_clips.librivox() * flags.rounds:
            window.new_chat()
            window.speech.converse()
            microphone.say(
                speech_clips.silence(1) + (samples := clip.samples()) + speech_clips.silence(4), 1
            )
            ended = time.monotonic() + 1 + _end_of_speech_s(samples)
            sounds.clear()
            _until(lambda: window.chat.chat_id)
            sent = time.monotonic()
            _until(lambda: sounds)
            for name, moment in zip(waits, (typed[-1], sent, sounds[0]), strict=True):
                waits[name].append(moment - ended)
            window.chat.stop()
            _until(lambda: microphone.is_quiet and window.worker.idle)
        application.processEvents()
    for name, seconds in waits.items():
        print(f"From the end of speech to the {name}: {median_text(seconds, 2)} s")


if __name__ == "__main__":
    main()
