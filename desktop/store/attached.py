"""Which stored attachments are still wanted: by a message, a draft, a collection or a backup."""

import contextlib
import sqlite3

from desktop.documents.blobs import DIGEST
from desktop.store import backups
from desktop.store.chats import Chats

_MENTIONS = (
    """SELECT parts FROM messages WHERE role = 'user' AND instr(parts, '"attachment"') """
    "UNION ALL SELECT value FROM settings WHERE key LIKE 'documents.%'"
)


def wanted_digests(chats: Chats) -> set[str] | None:
    """None if that cannot be known, and so nothing may be removed."""
    if any(chats.database.path.parent.glob("*.damaged-*.db")):
        return None
    found: set[str] = set()
    for path in (chats.database.path, *backups.backups(chats)):
        address = f"{path.as_uri()}?{'mode=ro' if path == chats.database.path else 'immutable=1'}"
        try:
            with contextlib.closing(sqlite3.connect(address, uri=True)) as connection:
                for (text,) in connection.execute(_MENTIONS):
                    found.update(DIGEST.findall(str(text)))
        except sqlite3.Error:
            return None
    return found
