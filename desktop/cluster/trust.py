"""The peer stores. They are files outside the database, so no backup or export carries them."""

import contextlib
import hashlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from backends.common.files import replacing
from backends.protocol.failure import HomespunError
from desktop.cluster.throttled_log import ThrottledLog
from desktop.common import paths

_log = ThrottledLog(__name__)
LONGEST_NAME = 40


class Paired(msgspec.Struct, frozen=True):
    name: str
    fingerprint: str  # of its certificate


class Peer(Paired, frozen=True):
    """A worker that this computer may use."""

    hosts: tuple[str, ...]
    port: int


class PairedCoordinator(Paired, frozen=True):
    """A coordinator that may use this computer as its worker."""

    certificate: bytes


P = TypeVar("P", bound=Paired)


def folder() -> Path:
    return paths.home() / "computers"


def fingerprint_of(certificate: bytes) -> str:
    return hashlib.sha256(certificate).hexdigest()


def tidy_name(name: str) -> str:
    """One word that can be typed after `--peer`, whatever the other computer sent."""
    kept = "".join(c for c in "-".join(name.split()) if c.isalnum() or c in "-_.")
    return kept[:LONGEST_NAME].strip("-.") or "computer"


def own_name() -> str:
    return tidy_name(socket.gethostname().partition(".")[0])


@contextlib.contextmanager
def locked() -> Iterator[None]:
    from filelock import FileLock

    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(folder() / "lock"):
        yield


def write_private(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())


class PeerStore(Generic[P]):
    """Read afresh each time, since another process may have changed it."""

    def __init__(self, file: str, kind: type[P], command: str) -> None:
        self._file, self._kind, self._command = file, kind, command

    def all(self) -> list[P]:
        path = folder() / self._file
        try:
            return [
                msgspec.convert(each, self._kind)
                for each in msgspec.json.decode(path.read_bytes(), type=list)
            ]
        except FileNotFoundError:
            return []
        except (msgspec.DecodeError, RecursionError) as error:
            remedy = "Delete it, and pair the computers again."
            raise HomespunError("storage", f"{path} is damaged.", remedy, str(error)) from None

    def any(self) -> bool:
        """A damaged file must not keep a model from running here."""
        try:
            return bool(self.all())
        except (HomespunError, OSError):
            _log.warning(f"{self._file} cannot be read, so no model is split.")
            return False

    def with_fingerprint(self, fingerprint: str) -> P | None:
        return next((each for each in self.all() if each.fingerprint == fingerprint), None)

    def named(self, name: str) -> P:
        for each in self.all():
            if each.name.casefold() == name.casefold():
                return each
        known = ", ".join(each.name for each in self.all())
        remedy = f"Choose from {known}." if known else f"`{self._command}` pairs one."
        raise HomespunError("not_found", f"No paired computer is called {name}.", remedy)

    def add(self, new: P, renames: bool = False) -> P:
        """One that pairs again keeps its name, since models' settings may hold it."""
        with locked():
            before = self.with_fingerprint(new.fingerprint)
            others = [each for each in self.all() if each != before]
            name = stem = before.name if before and not renames else tidy_name(new.name)
            taken = {each.name.casefold() for each in others}
            for number in range(2, len(others) + 2):
                name = f"{stem}-{number}" if name.casefold() in taken else name
            new = msgspec.structs.replace(new, name=name)
            self._save([*others, new])
        return new

    def remove(self, name: str) -> P:
        with locked():
            gone = self.named(name)
            self._save([each for each in self.all() if each != gone])
        return gone

    def _save(self, entries: list[P]) -> None:
        write_private(folder() / self._file, msgspec.json.encode(entries))


PEERS = PeerStore("peers.json", Peer, "homespun peers add CODE")
COORDINATORS = PeerStore("borrowers.json", PairedCoordinator, "homespun share")
