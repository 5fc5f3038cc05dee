"""Removes the stored files that nothing refers to, if they are this database's own."""

import contextlib
from collections.abc import Iterable

from desktop.store import copies, layout
from desktop.store.chats import Chats
from desktop.store.passages import PassageIndex
from desktop.store.rows import AMONG, encoded
from desktop.store.tables.files import TableFiles


def remove_unwanted(chats: Chats, at_once: Iterable[str] = ()) -> None:
    """Other than `at_once`, recent ones stay. The caller holds `locks.upkeep`."""
    database, blobs = chats.database, chats.blobs
    if not blobs.root.is_dir():
        return
    # Adopted files name others, which SQL cannot see.
    if adopted := [each for (each,) in database.read("SELECT digest FROM own_files WHERE adopted")]:
        sql = "REPLACE INTO own_files (digest) SELECT value FROM json_each(?)"
        database.write((sql, (encoded(list(blobs.needed_by(adopted))),)))
    own = {digest for (digest,) in database.read("SELECT digest FROM own_files")}
    wanted = [digest for (digest,) in database.read("SELECT DISTINCT digest FROM file_references")]
    undoable = "purged_chats, json_each(files) WHERE removed_at IS NOT NULL"
    wanted += [digest for (digest,) in database.read(f"SELECT value FROM {undoable}")]
    for backup in layout.backups_in(database.home):
        if backup.path.is_file():  # it has no files of its own yet
            wanted += copies.references(backup.path, database.key)
    doomed = blobs.stale(own - blobs.needed_by(wanted), blobs.needed_by(at_once))
    if doomed:
        with contextlib.closing(PassageIndex(database.home / layout.INDEX, database.key)) as index:
            index.remove(doomed)
        TableFiles(database.home, database.key).remove(doomed)
    blobs.remove(doomed)
    if doomed:
        database.write((f"DELETE FROM own_files WHERE digest {AMONG}", (encoded(doomed),)))
