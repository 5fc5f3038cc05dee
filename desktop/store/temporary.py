"""A folder for the files of a chat that is not saved. Only this process can ever read them."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import apsw

from backends.common.files import paths_in
from desktop.store import layout, locks

_PREFIX, _LOCK = "homespun-attached-", "lock"


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    """Give what is stored there a key of its own, so that a kill leaves nothing readable."""
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as made, locks.holding(Path(made, _LOCK)):
        Path(made, layout.ATTACHMENTS).mkdir()  # which tells `sweep` that the lock has been taken
        yield Path(made)


def sweep() -> None:
    """Removes the folders of processes that were killed."""
    with contextlib.suppress(OSError):
        for files in paths_in(Path(tempfile.gettempdir()), f"{_PREFIX}*/{layout.ATTACHMENTS}"):
            with contextlib.suppress(apsw.Error, OSError):
                with locks.holding(files.with_name(_LOCK), wait_s=0):
                    pass
                shutil.rmtree(files.parent)
