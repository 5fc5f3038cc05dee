"""The limit on decoding: how often a second the threads can read what one step reads."""

import contextlib
import ctypes
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.peers.contenders import Contender, Timing, Work

_PASSES = 16


@contextlib.contextmanager
def memory_limit(step_bytes: int, threads: int) -> Iterator[Contender]:
    """It reads exactly that much, so the processor's caches help it as they help an engine."""
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "bandwidth.so"), Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
        read_all = ctypes.CDLL(str(library)).read_all
    parts = np.array_split(np.ones(step_bytes, np.uint8), threads)

    def read(part: np.ndarray[tuple[int, ...], np.dtype[np.uint8]]) -> None:
        for _ in range(_PASSES):
            read_all(ctypes.c_void_p(part.ctypes.data), ctypes.c_size_t(part.size))

    def ask(_: Work) -> Timing:
        began = time.perf_counter()
        list(pool.map(read, parts))
        return Timing(0, _PASSES / (time.perf_counter() - began), _PASSES)

    with ThreadPoolExecutor(threads) as pool:
        yield ask
