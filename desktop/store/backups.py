"""Daily backups. Each is a folder that stands alone: the database, its files, and its key file."""

import contextlib
import shutil
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import apsw

from backends.common.files import file_size, link_or_copy, remove, sync, sync_tree
from backends.common.units import size_text
from backends.protocol.failure import HomespunError
from desktop.store import copies, layout, locks, plain_keys, sqlite
from desktop.store.blobs import Blobs
from desktop.store.chats import Chats

KEPT = 7
_INTERVAL = timedelta(hours=20)
_DRAFT = ".backup.draft"
_PROJECTS = "SELECT system_prompt, files FROM projects WHERE (system_prompt, files) != ('', '[]')"


def back_up(chats: Chats, now: datetime | None = None) -> Path:
    chats.database.write()  # which makes it, or says why nothing can be saved
    with sqlite.explaining(chats.database.path), locks.upkeep(chats.database.home):
        return _back_up(chats, now or datetime.now())


def back_up_if_due(chats: Chats) -> None:
    """The caller holds `locks.upkeep`, or commands that end together would each make one."""
    database, now = chats.database, datetime.now()
    newest = database.read("SELECT id FROM messages ORDER BY rowid DESC LIMIT 1")
    if not ((projects := database.read(_PROJECTS)) or newest):
        return
    for last in layout.backups_in(database.home)[:1]:
        if abs(now - last.made_at) < _INTERVAL:
            return
        # Only after new work, so that a week away does not push out the useful copies.
        with contextlib.suppress(apsw.Error):
            read = partial(copies.read, last.database, database.key)
            has_newest = not newest or read("SELECT 1 FROM messages WHERE id = ?", *newest[0])
            if has_newest and (not projects or set(projects) <= set(read(_PROJECTS))):
                return
    _back_up(chats, now)


def _back_up(chats: Chats, now: datetime) -> Path:
    database, home = chats.database, chats.database.home
    require_room(home, file_size(database.path), "A backup")
    _assemble(chats, target := layout.next_backup(home, now), database.copy_to)
    for old in layout.backups_in(home)[KEPT:]:
        remove(old.path.rename(old.path.with_name(_DRAFT)))  # never half there, yet listed
    return target


def complete_bare_ones(chats: Chats) -> None:
    """Each of the first release's backups becomes a folder of the same name, with its files."""
    home, key = chats.database.home, chats.database.key
    for bare in [each.path for each in layout.backups_in(home) if each.path.is_file()]:
        with sqlite.explaining(bare), locks.upkeep(home):
            if bare.is_file() and bare.suffix == ".db":
                if not (folder := bare.with_suffix("")).exists():
                    _assemble(chats, folder, partial(copies.recode, bare, key, target_key=key))
                sqlite.remove(bare)
                folder.rename(bare)


def require_room(folder: Path, size: int, doing: str) -> None:
    if (free := shutil.disk_usage(folder).free) < size:
        message = f"The disk is full. {doing} needs {size_text(size)}; {size_text(free)} is free."
        raise HomespunError("storage", message, "Free some space. Nothing has been changed.")


def _assemble(chats: Chats, target: Path, copy_database: Callable[[Path], object]) -> None:
    home, key, draft = chats.database.home, chats.database.key, target.with_name(_DRAFT)
    remove(draft)
    try:
        for folder in (draft.parent, draft):
            folder.mkdir(mode=0o700, exist_ok=True)
        copy_database(draft / layout.DATABASE)
        plain_keys.strip(draft / layout.DATABASE, key)
        own = Blobs(draft / layout.ATTACHMENTS, key)
        for digest in chats.blobs.needed_by(copies.references(draft / layout.DATABASE, key)):
            if chats.blobs.has(digest):
                link_or_copy(chats.blobs.path(digest), own.path(digest))
        if key and (home / layout.KEY_FILE).exists():
            shutil.copy(home / layout.KEY_FILE, draft)
        sync_tree(draft)
        draft.rename(target)
        sync(target.parent)
    finally:
        remove(draft)
