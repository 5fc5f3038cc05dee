"""Daily copies of the database. Restoring one brings back what is missing, and takes nothing."""

import contextlib
import shutil
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from backends.common.files import paths_in
from backends.common.units import count_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.merge import merge
from desktop.store.migrations import ADOPT_REFERENCED
from desktop.store.rows import encoded

KEPT = 7
_NAME = "%Y-%m-%d-%H%M%S.db"
_INTERVAL = timedelta(hours=20)
_MERGED = ("chats", "messages", "traces")  # chat by chat, since `merge` also mends them
_LEFT_ALONE = ("settings",)


class Restored(NamedTuple):
    chats: int
    messages: int

    def __str__(self) -> str:
        if not any(self):
            return "Everything in that backup is here already."
        return (
            f"Restored {count_text(self.chats, 'chat')} and {count_text(self.messages, 'message')}."
        )


def folder_of(chats: Chats) -> Path:
    return chats.database.path.parent / "backups"


def backups(chats: Chats) -> dict[Path, datetime]:
    """The newest first."""
    found = {}
    for path in reversed(paths_in(folder_of(chats), "*.db")):
        with contextlib.suppress(ValueError):
            found[path] = datetime.strptime(path.name, _NAME)
    return found


def back_up(chats: Chats, now: datetime | None = None) -> Path:
    chats.recent(1)  # which makes the database, or mends it, before it is copied
    target = folder_of(chats) / f"{now or datetime.now():{_NAME}}"
    target.parent.mkdir(mode=0o700, exist_ok=True)
    chats.database.copy_to(target)
    for old in [path for path in backups(chats) if path != target][KEPT - 1 :]:
        old.unlink(missing_ok=True)
    return target


def back_up_if_due(chats: Chats) -> None:
    """Only after new messages, so that a week away does not push out the useful copies."""
    now, newest = datetime.now(), chats.recent(1)
    last = max((at for at in backups(chats).values() if at <= now), default=datetime.min)
    if newest and now - last > _INTERVAL and datetime.fromtimestamp(newest[0].updated_at) > last:
        back_up(chats)


def restore(chats: Chats, backup: Path, cancel: CancelToken) -> Restored:
    with backup.open("rb") as file:
        if file.read(6) != b"SQLite":
            message = f"{backup} is not a Homespun backup."
            raise HomespunError("input", message, "Choose another backup.")
    chat_count = message_count = 0
    # On a copy, because opening an older or damaged file changes it.
    with tempfile.TemporaryDirectory(dir=chats.database.path.parent) as scratch:
        copy = Path(shutil.copy(backup, Path(scratch, backup.name)))
        damaged = f"{backup} is damaged. What can be read of it is restored."
        with contextlib.closing(Database(copy, lambda _: chats.database.report(damaged))) as old:
            for chat in Chats(old).recent():
                cancel.check()
                is_new, added = merge(chats, Chats(old).whole(chat))
                chat_count, message_count = chat_count + is_new, message_count + added
            for table in old.tables():
                if table not in (*_MERGED, *_LEFT_ALONE):
                    cancel.check()
                    _add_missing_rows(old, chats.database, table)
            known = encoded([each for (each,) in old.read("SELECT digest FROM file_references")])
            adopt = f"{ADOPT_REFERENCED} WHERE digest IN (SELECT value FROM json_each(?))"
            chats.database.write((adopt, (known,)))
    return Restored(chat_count, message_count)


def _add_missing_rows(old: Database, database: Database, table: str) -> None:
    """But for those that belong to something that was not restored."""
    columns = [name for (name,) in old.read("SELECT name FROM pragma_table_info(?)", table)]
    links = old.read('SELECT "table", "from", "to" FROM pragma_foreign_key_list(?)', table)
    place = {name: f"?{number}" for number, name in enumerate(columns, 1)}
    has_owners = "".join(
        f" AND ({place[own]} IS NULL OR {place[own]} IN (SELECT {key} FROM {owner}))"
        for owner, own, key in links
    )
    sql = f"INSERT OR IGNORE INTO {table} SELECT {', '.join(place.values())} WHERE 1{has_owners}"
    database.write(*((sql, row) for row in old.read(f"SELECT * FROM {table}")))
