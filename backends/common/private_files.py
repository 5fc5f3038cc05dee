"""Files that hold the person's words: for their owner alone, and encrypted if there is a key."""

import contextlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path


@contextlib.contextmanager
def writing_private(path: Path, key: bytes) -> Iterator[Callable[[bytes | memoryview], object]]:
    path.touch(mode=0o600)
    with path.open("wb") as file:
        if key:
            from backends.common.sealing import sealing  # slow to import

            with sealing(file, key) as write:
                yield write
        else:
            yield file.write


@contextlib.contextmanager
def reading_private(path: Path, key: bytes) -> Iterator[io.BufferedReader]:
    with path.open("rb") as file:
        if key:
            from backends.common.sealing import unsealing

            yield unsealing(file, key)
        else:
            yield file
