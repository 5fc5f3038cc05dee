"""The chosen microphone, as 16 kHz mono samples."""

import os
import sys
from functools import cache
from typing import Any

from PySide6.QtCore import (
    QCoreApplication,
    QIODevice,
    QMicrophonePermission,
    QObject,
    Qt,
    QTimer,
    Signal,
)
from PySide6.QtMultimedia import QAudioDevice, QAudioFormat, QAudioSource, QMediaDevices

from backends.protocol.failure import Failure, HomespunError
from backends.protocol.speech import SAMPLE_RATE

_BUFFER_S = 8  # so that nothing is lost while the window is busy
_PERMISSION = {
    "darwin": "Allow Homespun in System Settings → Privacy & Security → Microphone.",
    "win32": "Allow desktop apps in Settings → Privacy & security → Microphone.",
}.get(sys.platform, "Check it in the system's sound settings.")
_OTHER = "Or choose another in Settings."
_SILENT_S = 4
_READ_EVERY_MS = 80

if sys.platform == "linux":  # PipeWire serves it too, and `_inputs` needs its names
    os.environ["QT_AUDIO_BACKEND"] = "pulseaudio"


@cache
def _sound_server() -> Any:
    """One connection, since an open microphone asks a dozen times a second."""
    import pulsectl

    return pulsectl.Pulse("Homespun")


def _inputs() -> list[QAudioDevice]:
    devices = QMediaDevices.audioInputs()
    if sys.platform == "linux" and devices:  # where Qt goes on listing one that was unplugged
        import pulsectl

        try:
            present = {source.name for source in _sound_server().source_list()}
        except (pulsectl.PulseError, pulsectl.PulseDisconnected):
            _sound_server.cache_clear()
            return []
        devices = [each for each in devices if bytes(each.id().data()).decode() in present]
    return devices


def names() -> list[str]:
    return [device.description() for device in _inputs()]


class Microphone(QObject):
    heard = Signal(bytes)
    failed = Signal(object)  # and it has closed
    seems_muted = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._source: QAudioSource | None = None
        self._device = QAudioDevice()
        self._zeros: int | None = None  # bytes so far, until there is any sound
        # PySide cannot deliver the source's `stateChanged`, so it is polled.
        self._timer = QTimer(self, interval=_READ_EVERY_MS)
        self._timer.timeout.connect(self._check)
        self._timer.timeout.connect(self._read)

    @property
    def is_open(self) -> bool:
        return self._source is not None

    def open(self, name: str) -> None:
        """One that was chosen is never replaced by another, which might hear another room."""
        inputs = _inputs()
        if not inputs:
            raise HomespunError("input", "There is no microphone.", "Plug one in, and try again.")
        usual = next((each for each in inputs if each.isDefault()), inputs[0])
        device = (
            next((each for each in inputs if each.description() == name), None) if name else usual
        )
        if device is None:
            raise HomespunError("input", f"{name} is not plugged in.", f"Plug it in. {_OTHER}")
        wanted = QAudioFormat()
        wanted.setSampleRate(SAMPLE_RATE)
        wanted.setChannelCount(1)
        wanted.setSampleFormat(QAudioFormat.SampleFormat.Int16)
        self._device, self._source = device, QAudioSource(device, wanted, self)
        self._source.setBufferSize(2 * SAMPLE_RATE * _BUFFER_S)
        self._stream: QIODevice | None = self._source.start()
        if not self._stream or self._has_error():
            self.close()
            message = (
                f"{device.description()} could not be opened. It may be in use, or not allowed."
            )
            raise HomespunError("access", message, f"{_PERMISSION} {_OTHER}")
        self._zeros = 0
        self._timer.start()

    def close(self) -> None:
        self._timer.stop()
        self._read()
        source, self._source, self._stream = self._source, None, None
        if source:
            source.stop()
            source.deleteLater()

    def _has_error(self) -> bool:
        return bool(self._source and self._source.error().name not in ("NoError", "UnderrunError"))

    def _read(self) -> None:
        if not (
            self._source and self._stream and (samples := bytes(self._stream.readAll().data()))
        ):
            return
        self.heard.emit(samples)
        if self._zeros is not None:
            self._zeros = None if any(samples) else self._zeros + len(samples)
        if self._zeros and self._zeros > 2 * SAMPLE_RATE * _SILENT_S:
            self._zeros = None
            self._explain_silence()

    def _explain_silence(self) -> None:
        """macOS asks by itself, and answers a refusal with silence."""
        application, name = QCoreApplication.instance(), self._device.description()
        assert application
        if application.checkPermission(QMicrophonePermission()) == Qt.PermissionStatus.Denied:
            message = "The microphone gives no sound, and Homespun may not be allowed to use it."
            self.seems_muted.emit(Failure("access", message, _PERMISSION))
        else:
            remedy = f"Unmute it. {_OTHER}"
            self.seems_muted.emit(Failure("input", f"{name} gives no sound at all.", remedy))

    def _check(self) -> None:
        # A sound server would go on with any other source, such as what the speakers play.
        is_there = any(each.id() == self._device.id() for each in _inputs())
        if self._source and (self._has_error() or not is_there):
            self._stream = None
            self.close()
            message = f"{self._device.description()} was unplugged, or has stopped."
            self.failed.emit(Failure("input", message, "The words so far are kept."))
