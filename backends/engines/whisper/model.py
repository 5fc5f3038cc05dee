"""A Whisper model in whisper.cpp: it encodes 30 s of audio, and gives logits for tokens."""

import ctypes
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGUFReader
from numpy.typing import NDArray

from backends.engines.auxiliary import AuxiliaryModel
from backends.engines.llama import ggml_backends
from backends.engines.llama import library as llama
from backends.engines.llama.spin_throttle import throttle
from backends.engines.whisper import library
from backends.engines.whisper.library import INT, POINTER, function
from backends.formats import whisper
from backends.formats.gguf_header import FETCH_AGAIN, read_header
from backends.hardware import cores
from backends.protocol.failure import HomespunError

_MAGIC = 0x67676D6C
_SIZE, _FLOATS = ctypes.c_size_t, ctypes.POINTER(ctypes.c_float)
_Read = ctypes.CFUNCTYPE(_SIZE, POINTER, POINTER, _SIZE)
_Ask = ctypes.CFUNCTYPE(ctypes.c_bool, POINTER)


class _Params(ctypes.Structure):
    _fields_ = (
        ("use_gpu", ctypes.c_bool),
        ("flash_attn", ctypes.c_bool),
        ("gpu_device", INT),
        ("word_timing", _SIZE * 5),  # with room to spare; it is off when zero
    )


class _Loader(ctypes.Structure):
    _fields_ = (("context", POINTER), ("read", _Read), ("eof", _Ask), ("close", _Ask))


def legacy_fields(path: Path, values: dict[str, Any]) -> Iterator[bytes | NDArray[Any]]:
    """Our GGUF file as whisper.cpp's own format: one item for each of its reads."""
    tensors = {each.name: each for each in GGUFReader(path).tensors}
    filters = tensors.pop(whisper.MEL_FILTERS).data
    sizes = [values[f"whisper.{key}"] for key in whisper.SIZES]
    yield from _integers(_MAGIC, *sizes, values["general.file_type"], *filters.shape)
    yield filters
    yield from _integers(0)  # no vocabulary, since it never sees text
    for name, tensor in tensors.items():
        yield from _integers(len(tensor.shape), len(name), tensor.tensor_type, *tensor.shape)
        yield from (name.encode(), tensor.data)


def _integers(*numbers: int) -> Iterator[bytes]:
    return (struct.pack("<i", number) for number in numbers)


def _open(fields: Iterator[bytes | NDArray[Any]], on_gpu: bool) -> int | None:
    has_ended = False

    def read(_: int, target: int, size: int) -> int:
        nonlocal has_ended
        field = np.frombuffer(next(fields, b""), np.uint8)
        has_ended |= len(field) != size
        if not has_ended:
            ctypes.memmove(target, field.ctypes.data, size)
        return size

    loader = _Loader(None, _Read(read), _Ask(lambda _: has_ended), _Ask(bool))
    start = function("init_with_params", POINTER, POINTER, _Params)
    context: int | None = start(ctypes.byref(loader), _Params(on_gpu, True))
    return context


class WhisperModel(AuxiliaryModel):
    def __init__(self, path: Path, on_gpu: bool) -> None:
        self.values = read_header(path).values
        try:
            fields = list(legacy_fields(path, self.values))
        except (KeyError, ValueError, struct.error) as error:
            message = f"{path} is not a Whisper model as Homespun converts them."
            remedy = "Give the original's name, such as openai/whisper-base."
            raise HomespunError("bad_model", message, remedy, repr(error)) from None
        may_use_gpu = on_gpu and library.is_shared() and ggml_backends.built_for_gpus()
        self.on_gpu = bool(may_use_gpu and ggml_backends.gpus())
        self._context = _open(iter(fields), self.on_gpu)
        if not self._context:
            message = f"whisper.cpp could not load {path}."
            raise HomespunError("bad_model", message, FETCH_AGAIN, "".join(llama.log))
        self.context_length: int = self.values["whisper.text_context"]
        self._vocabulary_size: int = self.values["whisper.vocabulary"]
        self._threads = cores.thread_count()

    def encode(self, samples: NDArray[np.float32]) -> None:
        threads = self.share_of(cores.prompt_thread_count())
        self._call("pcm_to_mel", POINTER(samples.ctypes.data), len(samples), threads)
        self._call("encode", 0, threads)

    def logits(self, tokens: Sequence[int], position: int) -> NDArray[np.float32]:
        """For the token after these, which replace all from `position` on."""
        threads = self.share_of(self._threads)
        self._call("decode", (INT * len(tokens))(*tokens), len(tokens), position, threads)
        rows = function("get_logits", _FLOATS, POINTER)(self._context)
        return np.array(np.ctypeslib.as_array(rows, (len(tokens), self._vocabulary_size))[-1])

    def _call(self, name: str, *arguments: Any) -> None:
        types = (INT if isinstance(each, int) else POINTER for each in arguments)
        with throttle.around_pass():
            status = function(name, INT, POINTER, *types)(self._context, *arguments)
        if status:
            message = "whisper.cpp could not run the model."
            remedy = "Try again, or use a smaller speech model."
            raise HomespunError("engine", message, remedy, "\n".join(llama.errors))
