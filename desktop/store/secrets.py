"""Keys, kept out of the database and so out of its backups. A row holds only a key's id.

`secrets.json` says where each id's value is: in the keychain, or, for want of one, in that file.
An id's value never changes, so no writer can spoil what another's row refers to. A keychain entry
is named after its data folder, and a folder that was moved or copied makes entries of its own.
A secret that does change, such as a token, has a slot, which names the id of its present value.

Whatever stores, reads or removes may wait for the keychain, so use a job.
"""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from backends.common.files import replacing, sync
from backends.protocol.failure import HomespunError, failure_from
from desktop.common import paths
from desktop.store import keychain

_API, _SERVERS = "api.access", "tools.servers"
SETTINGS_WITH_SECRETS: tuple[str, ...] = (_API, _SERVERS)
FILE_NAME = "secrets.json"
CLIENT_SECRET = "oauth.client_secret"  # its name among a server's keys

Keep = Callable[[str, str], str]  # given a wished-for id and a value, it gives the id


class _Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    value: str | None = None
    folders: tuple[str, ...] = ()  # under whose names the keychain may hold it, newest first
    removed: bool = False  # but the keychain could not be told yet
    held: str = ""  # by a slot


def moved_out(key: str, value: str) -> str:
    """A settings row without its secrets, once they are stored. Raises if they cannot be."""
    return _stripped(key, value, lambda wished, secret: store(secret, wished))


def without_secrets(key: str, value: str) -> str:
    """As `moved_out` gives it, so it finds what that stored from the same row. Stores nothing."""
    return _stripped(key, value, lambda wished, _: wished)


def launch_moved_out(launch: dict[str, Any]) -> dict[str, Any]:
    return _stripped_launch("", launch, lambda _, secret: store(secret))


def store(value: str, wished: str = "") -> str:
    """Returns the value's id, which is `wished` unless that stands for another value."""
    with _writing() as entries:
        id_, may_ask = wished or uuid.uuid4().hex, True
        if wished:
            try:
                is_taken = _value_of(wished, entries.get(wished)) not in (None, value)
            except HomespunError:
                is_taken, may_ask = wished in entries, False
            id_ = uuid.uuid4().hex if is_taken else wished
        _put(entries, id_, value, may_ask)
        return id_


def read(id_: str) -> str | None:
    """None if this computer does not have it. Raises if the keychain has it out of reach."""
    entry = _load(paths.home()).get(id_)
    if (value := _value_of(id_, entry)) is None:
        return None
    is_in_place = entry and entry.value is None and entry.folders[:1] == (_here(),)
    if not is_in_place and keychain.is_available():
        # The value is in hand, so a folder that cannot be written is no reason to fail.
        with contextlib.suppress(HomespunError), _writing() as entries:
            if entries.get(id_) == entry:
                _put(entries, id_, value)
    return value


def remove(id_: str) -> Callable[[], None]:
    """Returns what undoes it. A keychain that is out of reach is told at a later write."""
    with _writing() as entries:
        entry, value, may_ask = entries.get(id_), None, True
        try:
            value = _value_of(id_, entry)
        except HomespunError:
            may_ask = False
        folders = entry.folders if entry else (_here(),) * (value is not None)
        entries.pop(id_, None)
        entries |= {id_: _Entry(None, folders, removed=True)} if folders else {}
        _save(entries)
        if may_ask:
            _finish_removals(entries)

    def undo() -> None:
        with _writing() as entries:
            if value is not None:
                _put(entries, id_, value)
            elif entry:
                _save(entries | {id_: entry})

    return undo


def slot_for(*public: object) -> str:
    return f"slot-{_id_for(*public)}"


def held_in(slot: str) -> str:
    """The id of its value, or "". It never asks the keychain."""
    return _load(paths.home()).get(slot, _Entry()).held


def swap(slot: str, expected: str, value: str | None) -> bool:
    """Replaces or deletes its value, unless it no longer holds the id `expected`."""
    with _writing() as entries:
        if entries.get(slot, _Entry()).held != expected:
            return False
        new = f"{slot}.{uuid.uuid4().hex[:8]}"
        if value is None:
            entries.pop(slot, None)
        else:
            _put(entries, new, value)
            entries[slot] = _Entry(held=new)
        # Not only `expected`: a writer that was killed may have left another.
        for id_ in [each for each in entries if each.startswith(f"{slot}.") and each != new]:
            if folders := entries.pop(id_).folders:
                entries[id_] = _Entry(None, folders, removed=True)
        _save(entries)
        _finish_removals(entries)
        return True


def clear(slot: str) -> Callable[[], object]:
    """Returns what undoes it, as far as the keychain could be read."""
    value = None
    while held := held_in(slot):
        with contextlib.suppress(HomespunError):
            value = read(held)
        swap(slot, held, None)
    return lambda: value and swap(slot, "", value)


def _stripped(key: str, text: str, keep: Keep) -> str:
    try:
        row, before = (msgspec.json.decode(text, type=dict[str, Any]) for _ in range(2))
    except (msgspec.DecodeError, UnicodeError, TypeError, RecursionError):
        return text
    if key == _API and isinstance(secret := row.get("key"), str) and secret:
        row |= {"key": "", "secret": keep(_id_for(_API), secret)}
    for name, server in row.items() if key == _SERVERS else ():
        if isinstance(server, dict) and isinstance(server.get("launch"), dict):
            server["launch"] = _stripped_launch(name, server["launch"], keep)
    return text if row == before else msgspec.json.encode(row).decode()


def _stripped_launch(name: str, launch: dict[str, Any], keep: Keep) -> dict[str, Any]:
    if launch.get("secret"):
        return launch
    from desktop.common import redaction  # slow to import

    public, keys = redaction.split(launch)
    if isinstance(client := launch.get("oauth"), dict) and client.get("client_secret"):
        keys[CLIENT_SECRET] = client["client_secret"]
        public["oauth"] = client | {"client_secret": f"${{secret:{CLIENT_SECRET}}}"}
    if not keys:
        return launch
    return public | {"secret": keep(_id_for(name, public), msgspec.json.encode(keys).decode())}


def _id_for(*public: object) -> str:
    """Never from the secret, or a backup would let a weak password be guessed."""
    return hashlib.sha256(msgspec.json.encode(public, order="sorted")).hexdigest()[:32]


def _here() -> str:
    return os.fsencode(paths.home().resolve()).decode(errors="replace")


def _name(folder: str, id_: str) -> str:
    return f"{_id_for(folder)[:12]}/{id_}"


def _value_of(id_: str, entry: _Entry | None) -> str | None:
    if entry is None:  # the folder may have been lost, and restored from a backup
        return keychain.get(_name(_here(), id_))
    if entry.removed or entry.value is not None:
        return entry.value
    for folder in entry.folders:
        if (value := keychain.get(_name(folder, id_))) is not None:
            return value
    if not keychain.is_available():
        message = "The system's keychain cannot be reached from this session."
        raise HomespunError("access", message, "Use your desktop session, or enter the key again.")
    return None


def _put(entries: dict[str, _Entry], id_: str, value: str, may_ask: bool = True) -> None:
    """After each step, whatever could be read before still can."""
    here, old = _here(), entries.get(id_, _Entry())
    if may_ask and keychain.is_available():
        # Noted first, so that the keychain never holds what a removal would miss.
        entries[id_] = replace(old, folders=tuple(dict.fromkeys((*old.folders, here))))
        _save(entries)
        try:
            if keychain.get(name := _name(here, id_)) != value:
                keychain.put(name, value)
        except HomespunError:
            pass  # the file has it until the keychain takes it
        else:
            entries[id_] = _Entry(None, tuple(dict.fromkeys((here, *old.folders))))
            _save(entries)
            _finish_removals(entries)
            return
    entries[id_] = _Entry(value, entries.get(id_, old).folders)
    _save(entries)


def _finish_removals(entries: dict[str, _Entry]) -> None:
    removed = [id_ for id_, entry in entries.items() if entry.removed]
    if not (removed and keychain.is_available()):
        return
    with contextlib.suppress(HomespunError, OSError):  # they stay noted, for the next time
        for id_ in removed:
            for folder in entries[id_].folders:
                # The folder that this one was copied from keeps its own.
                theirs = None if folder == _here() else _load(Path(folder)).get(id_)
                if theirs is None or theirs.removed:
                    keychain.remove(_name(folder, id_))
            del entries[id_]
        _save(entries)


def _load(folder: Path, sets_aside: bool = False) -> dict[str, _Entry]:
    file = folder / FILE_NAME
    try:
        return msgspec.json.decode(file.read_bytes(), type=dict[str, _Entry])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        if sets_aside:  # its keys may still be legible
            file.replace(file.with_name(f"secrets.damaged-{uuid.uuid4().hex[:8]}.json"))
        return {}
    except OSError as error:
        raise HomespunError.of(failure_from(error)) from None


@contextlib.contextmanager
def _writing() -> Iterator[dict[str, _Entry]]:
    """The entries, while other threads and processes wait."""
    from filelock import FileLock  # slow to import

    try:
        paths.home().mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(paths.home() / ".secrets.lock"):
            yield _load(paths.home(), sets_aside=True)
    except OSError as error:
        raise HomespunError.of(failure_from(error)) from None


def _save(entries: dict[str, _Entry]) -> None:
    with replacing(paths.home() / FILE_NAME, durable=True) as draft:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        with os.fdopen(os.open(draft, flags, 0o600), "wb") as file:
            file.write(msgspec.json.encode(entries))
    sync(paths.home())  # the new name must be on the disk before a row loses its key
