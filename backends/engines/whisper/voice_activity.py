"""Silero's voice activity detector, as whisper.cpp runs it."""

import ctypes
import os

import numpy as np
from numpy.typing import NDArray

from backends.engines.whisper import library
from backends.engines.whisper.library import INT, POINTER, function
from backends.protocol.failure import HomespunError


class _Params(ctypes.Structure):
    _fields_ = (("n_threads", INT), ("use_gpu", ctypes.c_bool), ("gpu_device", INT))


class VoiceDetector:
    def __init__(self) -> None:
        start = function("vad_init_from_file_with_params", POINTER, ctypes.c_char_p, _Params)
        # It is so small that a second thread, or a GPU, only slows it.
        self._context = start(os.fsencode(library.detector_weights()), _Params(1, False, 0))
        if not self._context:
            message = "The voice activity detector could not be loaded."
            raise HomespunError("engine", message, "Install Homespun again.")

    def probabilities(self, samples: NDArray[np.float32]) -> list[float]:
        detect = function("vad_detect_speech", ctypes.c_bool, POINTER, POINTER, INT)
        if not detect(self._context, samples.ctypes.data, len(samples)):
            raise HomespunError("memory", "Voice activity could not be detected.", "Try again.")
        count = function("vad_n_probs", INT, POINTER)(self._context)
        found = function("vad_probs", ctypes.POINTER(ctypes.c_float), POINTER)(self._context)
        return list(found[:count])
