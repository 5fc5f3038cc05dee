"""The kernels in `packaging/kernels`, against float64. They need only numpy, gguf and a library."""

import ctypes
import importlib.util
import os
from pathlib import Path

import pytest

from tests.support.ggml_ops import Ggml


def _libraries():
    """A source build has one. An installer's folder has one for each kind of processor."""
    folder = os.environ.get("LLAMA_CPP_LIB_PATH")
    folder = Path(folder or Path(importlib.util.find_spec("llama_cpp").origin).with_name("lib"))
    return sorted(
        path
        for path in folder.glob("*ggml-cpu*")
        if path.suffix in (".so", ".dll", ".dylib") and "." not in path.stem
        if b"LONG_CONTEXT_KERNELS" in path.read_bytes()
    )


@pytest.fixture(scope="session", params=_libraries() or [None], ids=lambda path: path and path.stem)
def ggml(request):
    if not request.param:
        reason = "This llama.cpp lacks the kernels. `python3 launch.py` builds it with them."
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    library = Ggml(request.param)
    if "-cpu-" in request.param.name and not library.call("backend_score", result=ctypes.c_int):
        pytest.skip("This processor cannot run that library.")
    if not library.call("kernels_available", result=ctypes.c_bool):
        pytest.skip("That library is for a processor without AVX2 or NEON.")
    return library
