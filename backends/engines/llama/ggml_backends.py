"""ggml's back ends: which this build has, starting them, and why one will not start.

A source build links its back ends in. An installer has each as a library of its own, loaded here
by its full path: ggml's own search would also take one from the current folder.
"""

import ctypes
import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import llama_cpp

from backends.protocol.results import Device

_DISCRETE, _INTEGRATED = 1, 2
_KINDS = {"CUDA": "cuda", "MTL": "metal", "Metal": "metal", "Vulkan": "vulkan"}
_GPU_KINDS = ("cuda", "metal", "hip", "vulkan")  # best first
_DRIVERS = {"cuda": "NVIDIA's driver", "vulkan": "a Vulkan driver", "metal": "Metal"}
_FOLDER = Path(llama_cpp.llama_cpp._base_path)
_PREFIX, _SUFFIX = ("", ".dll") if sys.platform == "win32" else ("lib", ".so")
_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_size_t

problems: dict[str, str] = {}  # for each GPU back end that was tried and gave no device


def built() -> list[str]:
    """The back ends in this build, found without waking a driver."""
    return [kind for kind in ("cpu", *_GPU_KINDS, "rpc") if any(_FOLDER.glob(f"*ggml-{kind}*"))]


def mentions(kind: str, text: bytes) -> bool:
    """Whether that back end's library holds `text`."""
    return any(text in file.read_bytes() for file in _FOLDER.glob(f"*ggml-{kind}*"))


@cache
def has_kernels() -> bool:
    """Whether it was built with `packaging/kernels` and the patches. A pip install is not."""
    return mentions("cpu", b"LONG_CONTEXT_KERNELS")


@cache
def may_crash_on_amx() -> bool:
    """Unpatched, GCC 12 drops the AMX tiles' configuration, and the first batch is fatal."""
    return not has_kernels() and mentions("cpu", b"ggml_backend_amx_buffer_type")


def built_for_gpus() -> list[str]:
    return [kind for kind in built() if kind in _GPU_KINDS]


@cache
def start_cpu() -> str:
    """Load the fastest variant that this processor can run, and name it. Call it first."""
    variants = list(_FOLDER.glob(f"*ggml-cpu-*{_SUFFIX}"))
    if not variants:
        return "native"
    best = max(variants, key=_score)
    if not _load(best):
        raise RuntimeError("none of its CPU libraries runs on this processor")
    return best.stem.partition("ggml-cpu-")[2]


def _score(variant: Path) -> int:
    try:
        return int(ctypes.CDLL(str(variant)).ggml_backend_score())
    except OSError:
        return 0


def _load(library: Path) -> bool:
    return bool(ggml("ggml_backend_load", _POINTER, ctypes.c_char_p)(os.fsencode(library)))


def gpus(wanted: str = "auto") -> list[tuple[int, Device]]:
    """Each GPU's handle and description. This starts drivers, until one of them has a device."""
    for kind in built_for_gpus():
        if wanted in ("auto", kind):
            if not (problem := _start(kind)):
                break
            problems[kind] = problem
    return _devices()


@cache
def _start(kind: str) -> str | None:
    """What went wrong, if anything did."""
    driver = _DRIVERS.get(kind, "its driver")
    if start_cpu() != "native":
        library = _FOLDER / f"{_PREFIX}ggml-{kind}{_SUFFIX}"
        try:
            ctypes.CDLL(str(library))
        except OSError as error:
            # PyInstaller wraps the loader's own words in its advice to developers.
            return f"{driver} is missing or too old ({error.__cause__ or error})"
        _load(library)
    if not any(device.kind == kind for _, device in _devices()):
        return f"{driver} is missing or too old, or finds no GPU that it can use"
    return None


def _devices() -> list[tuple[int, Device]]:
    found = []
    for index in range(ggml("ggml_backend_dev_count", _SIZE)()):
        handle = ggml("ggml_backend_dev_get", _POINTER, _SIZE)(index)
        device_type = ggml("ggml_backend_dev_type", ctypes.c_int, _POINTER)(handle)
        if device_type not in (_DISCRETE, _INTEGRATED):
            continue
        registry = ggml("ggml_backend_dev_backend_reg", _POINTER, _POINTER)(handle)
        backend = ggml("ggml_backend_reg_name", ctypes.c_char_p, _POINTER)(registry).decode()
        name = ggml("ggml_backend_dev_description", ctypes.c_char_p, _POINTER)(handle)
        kind = _KINDS.get(backend, backend.lower())
        shared = device_type == _INTEGRATED or kind == "metal"
        found.append(
            (handle, Device(kind, name.decode(errors="replace"), *memory_of(handle), shared))
        )
    return found


def memory_of(handle: int) -> tuple[int, int]:
    """Free and total bytes."""
    free, total = _SIZE(), _SIZE()
    read_memory = ggml("ggml_backend_dev_memory", None, _POINTER, _POINTER, _POINTER)
    read_memory(handle, ctypes.byref(free), ctypes.byref(total))
    return free.value, total.value


def handles_of(chosen: Sequence[Device], found: Sequence[tuple[int, Device]]) -> list[int]:
    return [handle for handle, device in found if any(device is gpu for gpu in chosen)]


@cache
def start_rpc() -> int:
    """The back end's registry. It is loaded only for a split."""
    if start_cpu() != "native":
        _load(_FOLDER / f"{_PREFIX}ggml-rpc{_SUFFIX}")
    return int(ggml("ggml_backend_reg_by_name", _POINTER, ctypes.c_char_p)(b"RPC"))


def cpu_buffer_type() -> int:
    return int(ggml("ggml_backend_cpu_buffer_type", _POINTER)())


@cache
def ggml(name: str, result: Any, *arguments: Any) -> Any:
    # Look through libllama's handle: `llama_cpp._ggml` opens a second copy with its own registry.
    # Windows does not search a library's dependencies, but finds a loaded one by its name.
    libraries = [llama_cpp.llama_cpp._lib]
    if sys.platform == "win32":
        libraries = [ctypes.CDLL(str(file)) for file in _FOLDER.glob("*ggml.dll")]
        libraries += [ctypes.CDLL(str(file)) for file in _FOLDER.glob("*ggml-base.dll")]
    library = next(library for library in libraries if hasattr(library, name))
    return ctypes.CFUNCTYPE(result, *arguments)((name, library))
