"""The limit on decoding: how often a second the threads can read what one step reads."""

import contextlib
import ctypes
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.peers.contenders import Contender, Timing, Work

_PASSES = 8


@contextlib.contextmanager
def memory_limit(step_bytes: int, threads: int) -> Iterator[Contender]:
    """It reads exactly that much, so the processor's caches help it as they help an engine."""
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "bandwidth.so"), Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
        readers = ctypes.CDLL(str(library))
    parts = np.array_split(np.ones(step_bytes, np.uint8), threads)

    def speed(reader: Callable[..., object]) -> float:
        def read(part: NDArray[np.uint8]) -> None:
            for _ in range(_PASSES):
                reader(ctypes.c_void_p(part.ctypes.data), ctypes.c_size_t(part.size))

        began = time.perf_counter()
        list(pool.map(read, parts))
        return _PASSES / (time.perf_counter() - began)

    def ask(_: Work) -> Timing:
        return Timing(0, max(speed(readers.read_prefetching), speed(readers.read_four_streams)))

    with ThreadPoolExecutor(threads) as pool:
        yield ask
