"""A chat's tables: each file is loaded once, and its tables are named."""

import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart
from desktop.documents.reader import FileReader
from desktop.documents.tables import is_table, unused
from desktop.store import sqlite
from desktop.store.blobs import Blobs
from desktop.store.tables.files import RecentTableFiles, TableFiles, catalog, for_reading
from desktop.store.tables.records import NamedTable, StoredTable

_WAIT_S = 0.05


class TableLoader:
    """For one folder of attachments. Any thread may call it."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs, self._lock = blobs, threading.Lock()
        self.files = TableFiles(blobs.root.parent, blobs.key)
        self._refused: dict[Path, HomespunError] = {}  # or each prompt would try them again

    def share_with_later_commands(self, history: Blobs) -> None:
        """For files that are not kept. See `RecentTableFiles`."""
        self.files = recent = RecentTableFiles(history.root.parent, history.key)
        recent.expire()

    def _path(self, part: AttachmentPart) -> Path:
        reading = f"{PurePath(part.name).suffix} {self._blobs.contents(part).encoding}"
        return self.files.path(part.original, reading)

    def load(self, part: AttachmentPart, cancel: CancelToken) -> tuple[str, list[StoredTable]]:
        """Its database, and the tables in that."""
        path, key = self._path(part), self.files.key_for(part.original)
        if not (tables := catalog(path, key)):
            while not self._lock.acquire(timeout=_WAIT_S):
                cancel.check()
            try:
                tables = catalog(path, key) or self._make(part, path, cancel)
            finally:
                self._lock.release()
        return for_reading(path, key), tables

    def _make(self, part: AttachmentPart, path: Path, cancel: CancelToken) -> list[StoredTable]:
        if path in self._refused:
            raise HomespunError.of(self._refused[path].failure)
        blobs, key = self._blobs, self.files.key_for(part.original)
        blobs.verify(part.original)
        try:
            with self.files.making(path) as draft, FileReader() as reader:
                source = blobs.path(part.original), blobs.key.files if blobs.key else b""
                encoding = blobs.contents(part).encoding
                reader.load_table(part.name, *source, encoding, sqlite.uri_for(draft, key), cancel)
        except HomespunError as error:
            if error.failure.kind == "input":
                self._refused[path] = error
            raise
        if not blobs.has(part.original):  # its chat was deleted meanwhile
            self.forget(part)
        return catalog(path, key) or []

    def forget(self, part: AttachmentPart) -> None:
        self.files.remove([part.original])


@dataclass
class ChatTables:
    by_file: dict[AttachmentPart, list[NamedTable]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def all(self) -> list[NamedTable]:
        return list({each.name: each for file in self.by_file.values() for each in file}.values())


def tables_in(
    attached: Iterable[tuple[AttachmentPart, TableLoader]], cancel: CancelToken
) -> ChatTables:
    """The oldest first, so that a later file never changes a name."""
    found, taken = ChatTables(), set[str]()
    same: dict[tuple[str, str], list[NamedTable]] = {}
    for part, loader in attached:
        if not is_table(part):
            continue
        if (key := (part.name, part.original)) not in same:
            try:
                database, tables = loader.load(part, cancel)
            except HomespunError as error:
                message = error.failure.message
                named = message if message.startswith(part.name) else f"{part.name}: {message}"
                found.problems.append(f"{named} {error.failure.remedy}")
                continue
            stem = unused(_name(part.name.rpartition(".")[0]), taken)
            same[key] = [
                NamedTable(
                    unused(f"{stem}_{each.sheet}", taken) if at else stem, part.name, each, database
                )
                for at, each in enumerate(tables)
            ]
        found.by_file[part] = same[key]
    for of_file in same.values():
        for each in of_file:  # other names that a model may try
            sheet = each.table.sheet
            names = [each.name, *([f"{of_file[0].name}_{sheet}", sheet] if sheet else [])]
            for name in map(_name, (*names, *(re.sub(r"\W+", "_", n).strip("_") for n in names))):
                if name.lower() not in taken:
                    each.aliases.append(unused(name, taken))
    return found


def _name(text: str) -> str:
    """SQLite keeps some for itself."""
    return re.sub("(?i)^(?=sqlite_)", "_", text.strip()) or "data"
