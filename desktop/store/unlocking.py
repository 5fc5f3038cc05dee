"""From a passphrase, a recovery key or the keychain to the key of a data folder or a backup."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from backends.protocol.failure import HomespunError
from desktop.store import layout, locks, sqlite, staging

if TYPE_CHECKING:
    from desktop.store.keys import Key, KeyFile


SHORT_PASSPHRASE = 8
ADVICE = "Four or five unrelated words are hard to guess and easy to type."
KEEP_THE_KEY = (
    "The recovery key opens the history in place of the passphrase. It is shown only this once, so "
    "keep it away from this computer. If you lose both, your chats, their files and their "
    "backups are lost for good, and nobody can bring them back."
)


def is_locked(folder: Path) -> bool:
    if staging.is_unsettled(folder):  # a conversion is running, or was killed
        with (
            sqlite.explaining(folder / layout.DATABASE),
            contextlib.suppress(*sqlite.UNWRITABLE),
            locks.writing(folder),
        ):
            staging.settle(folder)
    has_key_file = (folder / layout.KEY_FILE).exists()
    return has_key_file or sqlite.kind_of(folder / layout.DATABASE) == "encrypted"


def key_file_of(folder: Path) -> "KeyFile | None":
    """Its own, or if that is lost, the copy in its newest backup."""
    from desktop.store.keys import KeyFile

    spares = [each.path / layout.KEY_FILE for each in layout.backups_in(folder)]
    return next(filter(None, map(KeyFile.read, [folder / layout.KEY_FILE, *spares])), None)


def unlock(folder: Path, typed: str) -> "Key":
    from desktop.store.keys import Key

    key_file = key_file_of(folder)
    if (key := Key.parse(typed)) and (
        (key_file and key_file.id == key.id) or sqlite.opens(folder / layout.DATABASE, key)
    ):
        return key
    if not key_file:
        message = f"{folder / layout.KEY_FILE} is missing or damaged, so no passphrase works."
        raise HomespunError("access", message, "Give the recovery key, or put that file back.")
    if key := key_file.open(typed):
        return key
    raise HomespunError(
        "access", "That passphrase is wrong.", "Try again, or give the recovery key."
    )


def remembered(folder: Path) -> "Key | None":
    from desktop.store import keychain
    from desktop.store.keys import Key

    with contextlib.suppress(HomespunError):  # the passphrase still works
        if key_file := key_file_of(folder):
            key = Key.parse(keychain.get(_entry(key_file.id)) or "")
            return key if key and key.id == key_file.id else None
    return None


def set_remembered(key: "Key", is_remembered: bool) -> None:
    from desktop.store import keychain

    if is_remembered:
        keychain.put(_entry(key.id), key.recovery_key)
    elif keychain.get(_entry(key.id)) is not None:
        keychain.remove(_entry(key.id))


def _entry(key_id: str) -> str:
    return f"history {key_id}"
