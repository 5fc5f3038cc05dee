"""Restoring a backup brings back what is missing, and takes nothing away."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from backends.common.files import paths_in, remove
from backends.common.units import count_text
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.common import paths
from desktop.store import copies, layout, locks, sqlite
from desktop.store.blobs import Blobs
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.merge import merge
from desktop.store.merge_project import is_blank, merge_project
from desktop.store.migrations import ADOPT_REFERENCED
from desktop.store.records import Project
from desktop.store.rows import AMONG, decoded, encoded
from desktop.store.settings import Setting, Settings

if TYPE_CHECKING:
    from desktop.store.keys import Key

_DONE_APART = ("chats", "messages", "traces", "settings", "projects", "summaries")
# Settings that describe one computer's state, or that would open a port unasked.
NOT_RESTORED = (
    "api.has_key",
    "api.on",
    "bin.day",
    "chat.open",
    "chat.waiting",
    "model.suspect",
    "models.calibration",
    "models.queue",
    "models.uses",
    "sharing.on",
    "speech.microphone",
    "window.geometry",
)
# Settings of named entries, which are restored one by one.
BY_ENTRY = (
    "chat.saved_prompts",
    "documents.collections",
    "documents.drafts",
    "models.settings",
    "reply.presets",
    "tools.servers",
)


class Restored(NamedTuple):
    chats: int
    messages: int
    files: int
    settings: int
    missing_files: int
    projects: int = 0

    def __str__(self) -> str:
        names = ("project", "chat", "message", "stored file", "setting")
        counts = zip((self.projects, *self), names, strict=False)
        if things := [count_text(count, name) for count, name in counts if count]:
            text = f"Restored {' and '.join(filter(None, [', '.join(things[:-1]), things[-1]]))}."
        else:
            text = "Everything in that backup is here already."
        lost = f" It lacks {count_text(self.missing_files, 'stored file')} of its attachments."
        return text + lost * bool(self.missing_files)


def folder_of(backup: Path) -> Path:
    """Where its files and its key file are. A bare database has them beside it, or one level up."""
    if backup.is_dir():
        return backup
    return backup.parent.parent if backup.parent.name == layout.BACKUPS else backup.parent


def needs_its_own_key(backup: Path, key: "Key | None") -> bool:
    source = layout.database_in(backup)
    return not _is_same(source, paths.database()) and copies.is_foreign(source, key)


def _is_same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def restore(
    chats: Chats, backup: Path, cancel: CancelToken, its_key: "Key | None" = None
) -> Restored:
    database, source = chats.database, layout.database_in(backup)
    if _is_same(source, database.path):
        return Restored(0, 0, 0, 0, 0)
    _require_database(backup, source)
    database.write()  # which makes the data folder, or says why it cannot
    its_key = None if sqlite.kind_of(source) == "plain" else its_key or database.key
    scratch = database.home / layout.SCRATCH
    with sqlite.explaining(database.path), locks.upkeep(database.home):
        remove(scratch)
        scratch.mkdir(mode=0o700)
        try:
            # On a copy under our own key, because opening an older file migrates it.
            is_whole = copies.recode(source, its_key, copy := scratch / source.name, database.key)
            with contextlib.closing(Database(copy, database.report, database.key)) as old:
                if not is_whole:
                    if not old.read("SELECT 1 FROM chats UNION ALL SELECT 1 FROM settings LIMIT 1"):
                        raise _no_backup(backup)
                    database.report(f"{backup} is damaged. What can be read of it is restored.")
                files = Blobs(folder_of(backup) / layout.ATTACHMENTS, its_key)
                return _restore(chats, old, files, cancel)
        finally:
            remove(scratch)


def _require_database(backup: Path, source: Path) -> None:
    if not source.is_file():
        raise _no_backup(backup)
    kind = sqlite.kind_of(source)
    if kind == "unknown" and (source.suffix != ".db" or source.stat().st_size < sqlite.PAGE_SIZE):
        raise _no_backup(backup)
    with contextlib.suppress(*sqlite.DAMAGE), sqlite.explaining(source, but=sqlite.DAMAGE):
        sql = "SELECT count(*) FROM sqlite_master WHERE name IN ('chats', 'messages', 'settings')"
        if kind == "plain" and copies.read(source, None, sql) != [(3,)]:
            raise _no_backup(backup)


def _no_backup(backup: Path) -> HomespunError:
    problem = "is not a Homespun backup" if backup.exists() else "does not exist"
    remedy = "Choose one of the folders in a data folder's “backups”."
    return HomespunError("input", f"{backup} {problem}.", remedy)


def _restore(chats: Chats, old: Database, files: Blobs, cancel: CancelToken) -> Restored:
    used = (backed_up := Chats(old)).projects.in_use()
    old.write(
        ("DELETE FROM chats WHERE deleted_at IS NOT NULL", ()), (copies.DROP_STALE_DRAFTS, ())
    )
    digests = [each for (each,) in old.read("SELECT DISTINCT digest FROM file_references")]
    file_count = missing = chat_count = message_count = 0
    for digest in files.needed_by(digests):  # first, so that a kill leaves no chat without them
        cancel.check()
        if not chats.blobs.is_whole(digest):
            if files.is_whole(digest):
                chats.blobs.put(files.get(digest))
                file_count += 1
            else:
                missing += 1
    names, project_count = _restore_projects(chats, backed_up.projects.all(), used)
    for chat in backed_up.recent():
        cancel.check()
        chat = replace(chat, folder=names.get(chat.folder, chat.folder))
        is_new, added = merge(chats, backed_up.whole(chat))
        chat_count, message_count = chat_count + is_new, message_count + added
    for table in old.tables():
        if table not in _DONE_APART:
            _add_missing_rows(old, chats.database, table)
    rows = old.read("SELECT key, CAST(value AS TEXT) FROM settings")
    setting_count = sum(_add_setting(chats.database, *row) for row in rows)
    adopt = f"{ADOPT_REFERENCED} WHERE digest {AMONG}"
    chats.database.write((adopt, (encoded(digests),)), durable=True)
    return Restored(chat_count, message_count, file_count, setting_count, missing, project_count)


def _restore_projects(
    chats: Chats, projects: list[Project], used: set[str]
) -> tuple[dict[str, str], int]:
    """Their names here, and how many were added or gained something."""
    names, changed = {}, 0
    for project in projects:
        # A bare name comes with its chats, which may have been moved elsewhere since.
        if is_blank(project) and project.name in used and not chats.projects.with_id(project.id):
            continue
        names[project.name], is_changed = merge_project(chats.projects, project)
        changed += is_changed
    return names, changed


def _add_setting(database: Database, key: str, text: str) -> int:
    if key in NOT_RESTORED or (value := decoded(text, object)) is None:
        return 0
    if key == "models.folder" and (not Path(str(value)).is_dir() or paths_in(paths.models(), "*")):
        return 0  # or the models that are here would vanish from the list
    if key not in BY_ENTRY or not isinstance(value, dict):
        return database.write(("INSERT OR IGNORE INTO settings VALUES (?, ?)", (key, text)))
    if key == "tools.servers":  # leave to run without asking is given again, here
        value = {n: each | {"always": []} for n, each in value.items() if isinstance(each, dict)}
    stored, setting = Settings(database), Setting[dict[str, Any]](key, dict[str, Any], {})
    absent = value.keys() - stored.get(setting).keys()
    stored.update(setting, lambda here: here | value | here)
    return len(absent)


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
