"""The chores that keep a history, for the window and the terminal alike."""

import contextlib

import apsw

from backends.common.files import remove
from backends.protocol.failure import HomespunError
from desktop.store import (
    attached,
    backups,
    cache_folders,
    copies,
    layout,
    locks,
    plain_keys,
    purging,
    sqlite,
)
from desktop.store.chats import Chats
from desktop.store.tables.files import RecentTableFiles


def upgrade(chats: Chats) -> None:
    """What the first release left, outside the schema. It costs a query once that is done."""
    database = chats.database
    plain_keys.move_out(database)
    with sqlite.explaining(database.path):
        for path in layout.older_copies(database.home):
            if plain_keys.are_in(path, database.key):
                with locks.upkeep(database.home):
                    plain_keys.strip(path, database.key)
    backups.complete_bare_ones(chats)


def remove_replaced(chats: Chats, digests: set[str]) -> None:
    """At once, where nothing else needs them. If that fails, the chores get to them."""
    with (
        contextlib.suppress(apsw.Error, HomespunError, OSError),
        locks.upkeep(chats.database.home, wait_s=0),
    ):
        attached.remove_unwanted(chats, digests)


def do_chores(chats: Chats) -> int:
    """Returns how many chats left the bin. Making room comes first, for a disk that is full."""
    database = chats.database
    cache_folders.expire_prefixes()
    RecentTableFiles(database.home, database.key).expire()
    expired = purging.expire(chats).chats
    database.write((copies.DROP_STALE_DRAFTS, ()))
    with (
        sqlite.explaining(database.path),
        contextlib.suppress(apsw.BusyError),  # then another process is at it
        locks.upkeep(database.home, wait_s=0),
    ):
        with locks.writing(database.home):
            for path in layout.leftovers(database.home):
                remove(path)
        attached.remove_unwanted(chats)
        backups.back_up_if_due(chats)
    return expired
