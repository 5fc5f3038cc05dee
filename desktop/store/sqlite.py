"""SQLite files, plain or encrypted: opening, copying, and explaining their errors.

A process must open them through one SQLite library alone. On POSIX, closing any other handle to
a file drops every lock that the process has on it.
"""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlencode

import apsw

from backends.common.files import file_size
from backends.protocol.failure import HomespunError

if TYPE_CHECKING:
    from desktop.store.keys import Key

PAGE_SIZE = 4096
CIPHER_BYTES = 64  # at the end of each page: AEGIS-256's nonce and tag
PATIENCE_S = 30
DAMAGE = (apsw.CorruptError, apsw.NotADBError, UnicodeDecodeError)
UNWRITABLE = (apsw.FullError, apsw.IOError, apsw.CantOpenError, apsw.ReadOnlyError, OSError)
SIDECARS = ("-wal", "-shm", "-journal")
_LEAST_ROOM = 1 << 16
_UNCHANGING = {"mode": "ro", "immutable": "1"}
_MAGIC = b"SQLite format 3\0"
_FLAGS = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE | apsw.SQLITE_OPEN_URI


def _uri(path: Path) -> str:
    # SQLite takes a Windows share's server only as part of the path.
    return re.sub("^file://(?!/)", "file:////", path.absolute().as_uri())


def uri_for(path: Path, key: "Key | None", **more: str) -> str:
    # With no `key` at all, a copy would take its source's.
    cipher = {"cipher": "aegis", "key": f"raw:{key.database.hex()}"} if key else {"key": ""}
    return f"{_uri(path)}?{urlencode(cipher | more)}"


def _opened(address: str) -> apsw.Connection:
    connection = apsw.Connection(address, _FLAGS)
    connection.set_busy_timeout(PATIENCE_S * 1000)
    connection.transaction_mode = "IMMEDIATE"
    connection.pragma("secure_delete", True)
    return connection


def connect(path: Path, key: "Key | None") -> apsw.Connection:
    if not path.exists():
        path.touch(mode=0o600)
    return _opened(uri_for(path, key))


def connect_read_only(path: Path, key: "Key | None") -> apsw.Connection:
    """Writes nothing, not even a lock. So it is good only until somebody else writes."""
    if not Path(f"{path}-wal").exists():
        return _opened(uri_for(path, key, **_UNCHANGING))
    unlocked = f"multipleciphers-{'win32' if os.name == 'nt' else 'unix'}-none"
    connection = _opened(uri_for(path, key, mode="ro", vfs=unlocked))
    connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    connection.pragma("locking_mode", "EXCLUSIVE")  # the log's index then stays in memory
    return connection


def define(connection: apsw.Connection, name: str, function: Callable[..., str]) -> None:
    connection.create_scalar_function(name, function, 1, deterministic=True)


def connect_lock(path: Path) -> apsw.Connection:
    return apsw.Connection(_uri(path), _FLAGS)


def opens(path: Path, key: "Key | None") -> bool:
    with (
        contextlib.suppress(*DAMAGE, *UNWRITABLE),
        contextlib.closing(connect_read_only(path, key)) as connection,
    ):
        return bool(connection.pragma("schema_version"))
    return False


def copy(source: apsw.Connection, target: Path, key: "Key | None") -> None:
    """A consistent copy under `key`. It keeps rowids, leaves out free pages, and finds damage."""
    remove(target)
    target.touch(mode=0o600)
    source.execute("VACUUM INTO ?", (uri_for(target, key),))


def copy_to_memory(source: apsw.Connection) -> apsw.Connection:
    address = f"file:/{os.urandom(8).hex()}?vfs=memdb&key="
    connection = _opened(address)
    source.execute("VACUUM INTO ?", (address,))
    return connection


def remove(path: Path) -> None:
    # The log goes last: without its database it is harmless, but not the other way round.
    for suffix in ("", *SIDECARS):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def scrub(connection: apsw.Connection) -> None:
    """Leaves nothing of what was deleted. It keeps the rowids of any table that has an index.

    `secure_delete` misses the scraps of rows that were once moved, and old pages in the log.
    """
    connection.execute("VACUUM")
    is_busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").get
    if is_busy:
        raise apsw.BusyError("another process is reading it")


def kind_of(path: Path) -> Literal["plain", "encrypted", "unknown"]:
    if not file_size(path):
        return "unknown"
    # Asked of SQLite first, which keeps this process's locks on the file.
    with (
        contextlib.suppress(apsw.Error),
        contextlib.closing(_opened(uri_for(path, None, **_UNCHANGING))) as plain,
    ):
        plain.pragma("schema_version")
        return "plain"
    with path.open("rb") as file:
        header = file.read(100)
    if header.startswith(_MAGIC):
        return "plain"
    # The cipher leaves bytes 16 to 23 readable. In a plain file, bytes 72 to 91 are zero.
    has_layout = header[20:24] == bytes([CIPHER_BYTES, 64, 32, 32])
    return "encrypted" if has_layout and any(header[72:92]) else "unknown"


@contextlib.contextmanager
def explaining(path: Path, but: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    try:
        yield
    except but:
        raise
    except (apsw.Error, OSError, UnicodeDecodeError) as error:
        raise HomespunError("storage", *_explanation(error, path)) from error


def _explanation(error: Exception, path: Path) -> tuple[str, str]:
    folder, number = path.parent, getattr(error, "errno", 0)
    # SQLite reports a full disk as an I/O error if it is the log's index that cannot grow.
    has_no_room = folder.exists() and shutil.disk_usage(folder).free < _LEAST_ROOM
    is_barred = folder.exists() and not os.access(folder, os.W_OK)
    is_full = isinstance(error, apsw.FullError) or number in (errno.ENOSPC, errno.EDQUOT)
    if is_full or (has_no_room and not is_barred):
        message = f"The disk is full, so nothing more can be saved in {folder}."
        return message, "Free some space. What was saved before is safe."
    if isinstance(error, apsw.BusyError):
        return f"Another Homespun is busy with {folder}.", "Try again when it has finished."
    if is_barred or isinstance(error, apsw.ReadOnlyError) or number == errno.EROFS:
        message = f"Nothing can be saved, because {folder if is_barred else path} is read-only."
        return message, "Make it writable, or copy the folder and set HOMESPUN_HOME to the copy."
    reason = getattr(error, "strerror", None) or error
    remedy = "Check that its disk has room and that you may write to it."
    return f"Could not use {getattr(error, 'filename', None) or path}: {reason}.", remedy
