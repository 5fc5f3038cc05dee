"""llama.cpp's shared library: its log, its GPUs, and opening a model."""

import ctypes
import os
import re
import sys
from collections import deque
from functools import cache
from pathlib import Path
from typing import Any

import llama_cpp

from backends.events import Device
from backends.failure import HomespunError
from backends.gguf_header import FETCH_AGAIN, cut_short

_ERROR_LEVEL = 4
_DISCRETE, _INTEGRATED = 1, 2
_BACKEND_KINDS = {"CUDA": "cuda", "MTL": "metal", "Metal": "metal", "Vulkan": "vulkan"}
_FOLDER = Path(llama_cpp.llama_cpp._base_path)

# A failed call returns None or a code; the reason is only ever logged.
log: deque[str] = deque(maxlen=400)
errors: deque[str] = deque(maxlen=20)


def _record(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace")
    log.append(line)
    if level == _ERROR_LEVEL:
        errors.append(line.strip())
        print(line, end="", file=sys.stderr)  # the app shows this if the process then dies


_log_callback = llama_cpp.llama_log_callback(_record)
llama_cpp.llama_log_set(_log_callback, None)


def built_backends() -> list[str]:
    """The back ends in this build, found without waking a driver."""
    kinds = ("cpu", "cuda", "metal", "vulkan", "hip", "rpc")
    return [kind for kind in kinds if any(_FOLDER.glob(f"*ggml-{kind}*"))]


def gpus() -> list[tuple[int, Device]]:
    """Each GPU's handle and description. This starts the drivers."""
    llama_cpp.llama_backend_init()
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    found = []
    for index in range(_ggml("ggml_backend_dev_count", size)()):
        handle = _ggml("ggml_backend_dev_get", pointer, size)(index)
        device_type = _ggml("ggml_backend_dev_type", ctypes.c_int, pointer)(handle)
        if device_type not in (_DISCRETE, _INTEGRATED):
            continue
        registry = _ggml("ggml_backend_dev_backend_reg", pointer, pointer)(handle)
        backend = _ggml("ggml_backend_reg_name", ctypes.c_char_p, pointer)(registry).decode()
        name = _ggml("ggml_backend_dev_description", ctypes.c_char_p, pointer)(handle)
        free, total = size(), size()
        read_memory = _ggml("ggml_backend_dev_memory", None, pointer, pointer, pointer)
        read_memory(handle, ctypes.byref(free), ctypes.byref(total))
        kind = _BACKEND_KINDS.get(backend, backend.lower())
        shared = device_type == _INTEGRATED or kind == "metal"
        found.append(
            (handle, Device(kind, name.decode(errors="replace"), free.value, total.value, shared))
        )
    return found


@cache
def _ggml(name: str, result: Any, *arguments: Any) -> Any:
    # Look through libllama's handle: `llama_cpp._ggml` opens a second copy with its own registry.
    # Windows does not search a library's dependencies, but finds a loaded one by its name.
    libraries = [llama_cpp.llama_cpp._lib]
    if sys.platform == "win32":
        libraries = [ctypes.CDLL(str(file)) for file in _FOLDER.glob("*ggml.dll")]
        libraries += [ctypes.CDLL(str(file)) for file in _FOLDER.glob("*ggml-base.dll")]
    library = next(library for library in libraries if hasattr(library, name))
    return ctypes.CFUNCTYPE(result, *arguments)((name, library))


def cpu_buffer_type() -> int:
    return int(_ggml("ggml_backend_cpu_buffer_type", ctypes.c_void_p)())


def open_model(path: Path, params: Any) -> Any:
    errors.clear()
    model = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
    if not model:
        raise load_error(path)
    return model


def load_error(path: Path) -> HomespunError:
    """Turn the log of a failed load into one sentence."""
    logged, details = "\n".join(errors), "".join(log)
    reason = re.sub(r"^\w+: (error loading model: )?", "", errors[0]) if errors else "no reason"
    if "not within the file bounds" in logged:
        return cut_short(path)
    if unknown := re.search(r"unknown (model architecture|pre-tokenizer type): '.*?'", logged):
        return HomespunError(
            "unsupported",
            f"{path} is newer than this version of llama.cpp ({unknown[0]}).",
            "Update Homespun, or choose another model.",
            details,
        )
    if re.search("cache type|quantized V cache", logged):
        message = f"{path} cannot use that cache type here: {reason}."
        return HomespunError("unsupported", message, "Set its cache type to automatic.", details)
    if re.search(r"alloc|out ?of ?(device)? ?memory", logged, re.IGNORECASE):
        return HomespunError(
            "memory",
            f"There was not enough memory to load {path}.",
            "Close other programs, or use a smaller model or context.",
            details,
        )
    return HomespunError(
        "bad_model", f"llama.cpp could not load {path}: {reason}.", FETCH_AGAIN, details
    )
