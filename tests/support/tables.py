"""Tables loaded and queried in the test's own process, which is quicker than in the helper."""

import contextlib
import csv
import gc

import apsw

from desktop.common.text_input import decode_text
from desktop.documents.tables.loading import load
from desktop.store import sqlite
from desktop.store.tables import query
from desktop.store.tables.files import catalog, for_reading
from desktop.store.tables.records import NamedTable


@contextlib.contextmanager
def _as_the_helper():
    """Undoes what that process sets for all of itself."""
    longest = csv.field_size_limit()
    try:
        yield
    finally:
        gc.enable()
        apsw.hard_heap_limit(0)
        apsw.soft_heap_limit(0)
        csv.field_size_limit(longest)


class Loaded:
    """A file's first table is named t."""

    def __init__(self, folder, content, name="t.csv"):
        data = content.encode() if isinstance(content, str) else content
        encoding = (name.endswith("sv") and decode_text(data, name)[1]) or ""
        (source := folder / name).write_bytes(data)
        (path := folder / "t.db").write_bytes(b"")
        with _as_the_helper():
            load(name, source, b"", encoding, sqlite.uri_for(path, None))
        self.tables = [
            NamedTable(each.sheet if at else "t", name, each, for_reading(path, None))
            for at, each in enumerate(catalog(path, None))
        ]
        self.columns = {each.name: each.type for each in self.tables[0].table.columns}

    def answer(self, sql="SELECT * FROM t"):
        with _as_the_helper():
            return query.run(sql, self.tables)

    def rows(self, sql="SELECT * FROM t"):
        return list(self.answer(sql).table.rows)

    def value(self, sql):
        ((value,),) = self.rows(sql)
        return value

    def notes(self, sql="SELECT * FROM t"):
        return " ".join(self.answer(sql).notes)
