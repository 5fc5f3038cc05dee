"""The system's keychain. Any call may wait for the person to unlock it, so use a job."""

import contextlib
import sys
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any, TypeVar

from backends.protocol.failure import HomespunError

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

T = TypeVar("T")
PATIENCE_S: float = 45  # over SSH, the prompt may open on a screen that nobody sees
_LONGEST = 600  # characters, of up to 4 bytes each. Windows takes 2,560 bytes in a credential.
_WHOLE, _IN_PIECES = "=", "+"
_ACCOUNT = "Homespun"
_overdue: list[Future[Any]] = []  # while one is open, more prompts would only queue behind it


def is_available() -> bool:
    """A locked keychain is available."""
    return _backend() is not None


def get(name: str) -> str | None:
    """None if there is no such entry, or no keychain. Raises if it is locked or refuses."""

    def read(backend: "KeyringBackend") -> str | None:
        head = _read(backend, name)
        while head and head.startswith(_IN_PIECES):
            pieces = [_read(backend, piece) for piece in _pieces(name, head)]
            if all(pieces):
                return "".join(filter(None, pieces))
            before, head = head, _read(backend, name)  # another process may have replaced it
            if head == before:
                return None
        return head[1:] if head else None

    return _ask(read)


def put(name: str, value: str) -> None:
    """Returns only once the value has been read back."""

    def write(backend: "KeyringBackend") -> bool:
        old, head, entries = _read(backend, name), _WHOLE + value, {}
        if len(value) > _LONGEST:
            texts = [value[at : at + _LONGEST] for at in range(0, len(value), _LONGEST)]
            head = f"{_IN_PIECES}{uuid.uuid4().hex[:8]} {len(texts)}"
            entries = dict(zip(_pieces(name, head), texts, strict=True))
        # The head goes last, so that the old value stands until the new one is whole.
        try:
            for entry, text in (entries | {name: head}).items():
                backend.set_password(_service(entry), _ACCOUNT, text)
                if _read(backend, entry) != text:
                    raise OSError("It did not keep what it was given.")
        except Exception:
            with contextlib.suppress(Exception):
                if _read(backend, name) != head:
                    _delete(backend, list(entries))
            raise
        _delete(backend, _pieces(name, old))
        return True

    if not _ask(write):
        remedy = "Use a desktop session, with GNOME Keyring or KWallet on Linux."
        raise HomespunError("unsupported", "This session has no keychain.", remedy)


def remove(name: str) -> None:
    """Does nothing if there is no such entry, or no keychain."""
    _ask(lambda backend: _delete(backend, [*_pieces(name, _read(backend, name)), name]))


def system_backend() -> type["KeyringBackend"]:
    if sys.platform == "win32":
        from keyring.backends.Windows import WinVaultKeyring as Keyring
    elif sys.platform == "darwin":
        from keyring.backends.macOS import Keyring
    else:
        from keyring.backends.SecretService import Keyring
    return Keyring


def _backend() -> "KeyringBackend | None":
    """Not `keyring.get_keyring`, which never looks again, and may pick a plain-text plug-in."""
    from keyring import core

    system = system_backend()
    try:
        chosen = core.load_env() or core.load_config() or (system() if system.viable else None)
    except Exception:  # the one that was configured cannot be loaded
        return None
    return chosen if isinstance(chosen, system) else None


def _ask(work: Callable[["KeyringBackend"], T]) -> T | None:
    """None if there is no keychain. The backends have no time limit of their own."""
    answer: Future[T | None] = Future()

    def run() -> None:
        try:
            answer.set_result(work(backend) if (backend := _backend()) else None)
        except Exception as error:  # each system has its own, beside keyring's
            answer.set_exception(error)

    remedy = "Unlock it, allow Homespun to use it, and try again."
    if not _overdue:
        threading.Thread(target=run, daemon=True).start()
        if not wait([answer], PATIENCE_S).done:
            _overdue.append(answer)
            answer.add_done_callback(_overdue.remove)
    if not answer.done():
        raise HomespunError("access", "The system's keychain has not answered.", remedy)
    if error := answer.exception():
        raise HomespunError(
            "access", "The system's keychain is locked, or refused.", remedy, repr(error)
        )
    return answer.result()


def _service(name: str) -> str:
    """One for each entry: on Windows, keyring shuffles the entries that share one."""
    return f"Homespun/{name}"


def _read(backend: "KeyringBackend", name: str) -> str | None:
    return backend.get_password(_service(name), _ACCOUNT)


def _delete(backend: "KeyringBackend", names: list[str]) -> None:
    for name in names:
        if _read(backend, name) is not None:  # keyring raises alike for missing and for refused
            backend.delete_password(_service(name), _ACCOUNT)


def _pieces(name: str, head: str | None) -> list[str]:
    if not (head and head.startswith(_IN_PIECES)):
        return []
    version, count = head[1:].split()
    return [f"{name}/{version}.{number}" for number in range(int(count))]
