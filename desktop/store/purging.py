"""Deletes for good: from the database, its log and its copies, and on request from backups.

`purged_chats` lists what has gone, be it a chat, a message or a project.
"""

import mmap
import time
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from backends.common.files import remove
from backends.common.units import count_text
from desktop.store import attached, cache_folders, copies, layout, locks, sqlite
from desktop.store.blobs import Blobs
from desktop.store.chats import Chats
from desktop.store.rows import AMONG, decoded, encoded
from desktop.store.settings import Setting, Settings

DAYS_IN_BIN = 30
_LONGEST_UNDO_S = 3600  # after which whoever could have undone it must have been killed
_COUNTED_DAY = Setting("bin.day", str, "")
_FILES_OF_CHAT = """(
    SELECT json_group_array(digest) FROM (
        SELECT digest FROM messages AS m JOIN file_references ON message_id = m.id
        WHERE m.chat_id = chats.id
        UNION SELECT digest FROM file_references WHERE setting = 'documents.drafts'
    ))"""


class Purged(NamedTuple):
    chats: int
    backups: list[layout.Backup]  # that still hold a chat which was deleted for good, now or before


def still_held(backups: list[layout.Backup]) -> str:
    verb = "holds" if len(backups) == 1 else "hold"
    return f"{count_text(len(backups), 'backup')} still {verb} things that were deleted"


def empty_bin(chats: Chats, after_days: int = 0) -> Purged:
    database, doomed = (
        chats.database,
        "FROM chats WHERE deleted_at IS NOT NULL AND days_in_bin >= ?",
    )
    if count := database.read(f"SELECT count(*) {doomed}", after_days)[0][0]:
        noting = f"REPLACE INTO purged_chats SELECT id, created_at, {_FILES_OF_CHAT}, NULL {doomed}"
        database.write(
            (noting, (after_days,)),
            (f"DELETE {doomed}", (after_days,)),
            (copies.DROP_STALE_DRAFTS, ()),
            durable=True,
        )
    if database.read("SELECT 1 FROM purged_chats WHERE removed_at IS NOT NULL"):
        sql = "UPDATE purged_chats SET removed_at = NULL WHERE abs(removed_at - ?) > ?"
        database.write((sql, (time.time(), _LONGEST_UNDO_S)))
    _erase_traces(chats)
    holding = backups_holding(chats)
    if not holding and database.read("SELECT 1 FROM purged_chats LIMIT 1"):
        database.write(("DELETE FROM purged_chats WHERE files IS NULL", ()))
    return Purged(count, holding)


def erase(chats: Chats, ids: Sequence[str]) -> None:
    """Messages or projects that were deleted, and will not be put back."""
    sql = f"UPDATE purged_chats SET removed_at = NULL WHERE id {AMONG}"
    chats.database.write((sql, (encoded(ids),)))
    if chats.database.is_on_disk:
        _erase_traces(chats)


def expire(chats: Chats, today: date | None = None) -> Purged:
    """Days of use are counted, so a clock that jumps a year costs the bin one day."""
    day = (today or date.today()).isoformat()
    if chats.binned(1) and Settings(chats.database).get(_COUNTED_DAY) != day:
        Settings(chats.database).set(_COUNTED_DAY, day)
        sql = "UPDATE chats SET days_in_bin = days_in_bin + 1 WHERE deleted_at IS NOT NULL"
        chats.database.write((sql, ()))
    return empty_bin(chats, DAYS_IN_BIN + 1)  # the day of deleting may be counted too


def purge_backups(chats: Chats) -> list[layout.Backup]:
    """Takes the chats that were deleted for good out of the backups, and says which."""
    database, key = chats.database, chats.database.key
    with sqlite.explaining(database.path), locks.upkeep(database.home):
        holding = backups_holding(chats)
        for backup in holding:
            files = Blobs(backup.path / layout.ATTACHMENTS, key)
            copies.forget(backup.database, key, _purged_ids(chats), files.keep_only)
    return holding


def _purged_ids(chats: Chats) -> list[str]:
    is_back = " OR ".join(f"id IN (SELECT id FROM {table})" for table in copies.PURGED_FROM)
    sql = f"SELECT id FROM purged_chats WHERE removed_at IS NULL AND NOT ({is_back})"
    return [each for (each,) in chats.database.read(sql)]


def backups_holding(chats: Chats) -> list[layout.Backup]:
    database, ids = chats.database, _purged_ids(chats)
    with sqlite.explaining(database.path):
        backups = layout.backups_in(database.home) if ids else []
        return [each for each in backups if copies.may_hold(each.database, database.key, ids)]


def _erase_traces(chats: Chats) -> None:
    """A chat keeps its `files` until this has finished, so that it goes on after a kill."""
    database, home = chats.database, chats.database.home
    sql = "SELECT * FROM purged_chats WHERE files IS NOT NULL AND removed_at IS NULL"
    if not (rows := database.read(sql)):
        return
    ids, earliest = [row[0] for row in rows], min(row[1] for row in rows)
    with sqlite.explaining(database.path), locks.upkeep(home):
        for each in ids:
            cache_folders.forget(each)
            cache_folders.forget_project(each)
        for path in layout.older_copies(home):
            if copies.may_hold(path, database.key, ids):
                copies.forget(path, database.key, ids)
        for path in layout.damaged_copies(home):  # which cannot be edited
            if _was_set_aside_after(path, earliest) or _mentions(path, ids):
                sqlite.remove(path)
        with locks.writing(home):  # a migration's draft is among them
            for path in layout.leftovers(home):
                remove(path)
        attached.remove_unwanted(
            chats, {d for row in rows for d in decoded(row[2], list[str]) or ()}
        )
        database.write((copies.MERGE_SEARCH, ()))
        database.scrub()
    database.write((f"UPDATE purged_chats SET files = NULL WHERE id {AMONG}", (encoded(ids),)))


def _was_set_aside_after(damaged: Path, moment: float) -> bool:
    nanoseconds = damaged.stem.rpartition("-")[2]
    return nanoseconds.isdecimal() and int(nanoseconds) / 1e9 > moment


def _mentions(damaged: Path, ids: list[str]) -> bool:
    if not damaged.stat().st_size:
        return False
    with damaged.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return any(data.find(each.encode()) >= 0 for each in ids)
