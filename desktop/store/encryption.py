"""Locks and unlocks a history: everything is written anew, then swapped in as one step."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import apsw

from backends.common.files import link_or_copy, paths_in, remove
from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener, Notice, Progress
from backends.protocol.failure import HomespunError
from desktop.store import backups, copies, layout, locks, sqlite, staging, unlocking, upkeep
from desktop.store.blobs import Blobs
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.keys import Key, KeyFile
from desktop.store.passages import PassageIndex


def encrypt(
    home: Path, key: Key, key_file: KeyFile, listener: Listener, cancel: CancelToken
) -> None:
    _Conversion(home, None, key, key_file, listener, cancel).run()


def decrypt(home: Path, key: Key, listener: Listener, cancel: CancelToken) -> None:
    _Conversion(home, key, None, None, listener, cancel).run()
    with contextlib.suppress(HomespunError):  # it opens nothing here any more
        unlocking.set_remembered(key, False)


def can_inherit_lock(chats: Chats) -> bool:
    """As on a new computer, where a locked backup must not come back unlocked."""
    return not (chats.database.key or chats.select("1", most=1) or chats.projects.names())


def inherit_lock(home: Path, backup: Path, key: Key, listener: Listener) -> None:
    key_file = unlocking.key_file_of(backup)
    if not key_file or key_file.id != key.id:  # it was opened with the recovery key
        key_file = KeyFile.of(key, key.recovery_key)
    encrypt(home, key, key_file, listener, CancelToken())


def change_passphrase(home: Path, key: Key, passphrase: str) -> None:
    key_file = KeyFile.of(key, passphrase)
    with (
        sqlite.explaining(home / layout.KEY_FILE),
        locks.upkeep(home),
        locks.writing(home),
        staging.staging(home) as staged,
    ):
        for folder in (home, *(each.path for each in _own_backups(home, key))):
            key_file.write(staged(folder / layout.KEY_FILE))


def _own_backups(home: Path, key: Key | None) -> list[layout.Backup]:
    found = [each for each in layout.backups_in(home) if each.database.is_file()]
    return [
        each for each in found if each.path.is_dir() and not copies.is_foreign(each.database, key)
    ]


class _Conversion:
    def __init__(
        self,
        home: Path,
        old: Key | None,
        new: Key | None,
        key_file: KeyFile | None,
        listener: Listener,
        cancel: CancelToken,
    ) -> None:
        self._home, self._old, self._new, self._key_file = home, old, new, key_file
        self._listener, self._cancel = listener, cancel
        self._converted: dict[str, Path] = {}  # by old name, so that backups go on sharing files
        self._done = self._total = 0

    def run(self) -> None:
        home, path = self._home, self._home / layout.DATABASE
        database = Database(path, lambda text: self._listener(Notice(text)), self._old)
        with contextlib.closing(database):
            database.verify()
            upkeep.upgrade(Chats(database))
        with sqlite.explaining(path), self._alone(), locks.writing(home):
            if (sqlite.kind_of(path) == "encrypted") != bool(self._old):
                raise HomespunError(
                    "storage", "Another Homespun has just done that.", "Look again."
                )
            # A saved cache is made again by its chat's next reply, and may be gigabytes.
            for each in (home / layout.CACHES, *layout.leftovers(home)):
                remove(each)
            self._total = self._size()
            backups.require_room(home, self._total, "Converting the history")
            with staging.staging(home) as staged:
                self._stage(staged)
                self._cancel.check()

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """Another process would go on writing under the old key."""
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(locks.sole_use(self._home))
            except apsw.BusyError:
                message = "Another Homespun window or command is using the history."
                raise HomespunError("storage", message, "Close it, and try again.") from None
            yield

    def _size(self) -> int:
        files = paths_in(self._home, "homespun.*")
        for name in (layout.ATTACHMENTS, layout.INDEX, layout.BACKUPS):
            files += paths_in(self._home / name, "**/*")
        stats = [file.stat() for file in files if file.is_file()]
        return sum({each.st_ino: each.st_size for each in stats}.values())

    def _stage(self, staged: Callable[[Path], Path]) -> None:
        home = self._home
        self._folder(home, lambda name: staged(home / name))
        for path in (*layout.older_copies(home), *layout.damaged_copies(home)):
            self._database(path, staged(path))
        staged(home / layout.INDEX).mkdir(mode=0o700)
        if (index := PassageIndex(home / layout.INDEX).path).exists():
            target = staged(home / layout.INDEX) / index.name
            try:
                with contextlib.closing(sqlite.connect(index, self._old)) as source:
                    sqlite.copy(source, target, self._new)
            except sqlite.DAMAGE:  # it holds nothing that cannot be made again
                sqlite.remove(target)
        for backup in _own_backups(home, self._old):
            (folder := staged(backup.path)).mkdir(mode=0o700)
            self._folder(backup.path, folder.joinpath)
        if not self._key_file:
            staged(home / layout.KEY_FILE).touch()

    def _folder(self, folder: Path, target: Callable[[str], Path]) -> None:
        self._database(folder / layout.DATABASE, target(layout.DATABASE))
        is_plain = sqlite.kind_of(folder / layout.DATABASE) == "plain"
        old = Blobs(folder / layout.ATTACHMENTS, None if is_plain else self._old)
        (new := Blobs(target(layout.ATTACHMENTS), self._new)).root.mkdir(mode=0o700)
        for path in old.files():
            if made := self._converted.get(path.name):
                if not (link := new.root / made.parent.name / made.name).exists():
                    link_or_copy(made, link)
                continue
            try:
                digest = new.put(old.read(path), durable=False)
            except ValueError:  # damaged, or another history's
                link_or_copy(path, new.root / path.parent.name / path.name)
            else:
                if old.path(digest) == path:
                    self._converted[path.name] = new.path(digest)
            self._count(path)
        if self._key_file:
            self._key_file.write(target(layout.KEY_FILE))

    def _database(self, path: Path, target: Path) -> None:
        copies.recode(path, self._old, target, self._new)
        self._count(path)

    def _count(self, path: Path) -> None:
        self._cancel.check()
        self._done += path.stat().st_size
        self._listener(Progress("history", min(self._done, self._total), self._total))
