"""Reads and edits the database's other files: backups, and copies from before a migration.

They stay in their own format, so that an earlier release can still open its copy.
"""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import apsw

from backends.common.files import replacing
from desktop.store import schema, sqlite
from desktop.store.chats import title_from
from desktop.store.migrations import REFERENCES_FROM_ROWS
from desktop.store.rows import AMONG, MESSAGE_COLUMNS, encoded, message_from
from desktop.store.tree import Tree

if TYPE_CHECKING:
    from desktop.store.keys import Key

_FIRST_WITH_SEARCH, _FIRST_WITH_REFERENCES, _FIRST_WITH_PROJECTS = 2, 3, 5
PURGED_FROM = ("chats", "messages", "projects")
# Until it is merged, the index holds on to deleted words.
MERGE_SEARCH = "INSERT INTO search (search) VALUES ('optimize')"
_DRAFTS = "json_each(settings.value) AS draft"
_IS_LIVE = "(draft.key = '' OR draft.key IN (SELECT id FROM chats))"
DROP_STALE_DRAFTS = f"""
    UPDATE settings SET value = (
        SELECT json_group_object(draft.key, json(draft.value)) FROM {_DRAFTS} WHERE {_IS_LIVE}
    ) WHERE key = 'documents.drafts' AND CASE WHEN json_valid(value)
        THEN EXISTS (SELECT 1 FROM {_DRAFTS} WHERE NOT {_IS_LIVE}) END"""


def _key_for(path: Path, key: "Key | None") -> "Key | None":
    return None if sqlite.kind_of(path) == "plain" else key


def is_foreign(path: Path, key: "Key | None") -> bool:
    """Encrypted for some other history, and so not ours to read or change."""
    return sqlite.kind_of(path) == "encrypted" and not sqlite.opens(path, key)


def _reading(path: Path, key: "Key | None") -> contextlib.AbstractContextManager[apsw.Connection]:
    return contextlib.closing(sqlite.connect_read_only(path, _key_for(path, key)))


def read(path: Path, key: "Key | None", sql: str, *values: Any) -> list[Any]:
    with _reading(path, key) as connection:
        return connection.execute(sql, values).fetchall()


def references(path: Path, key: "Key | None") -> list[str]:
    with _reading(path, key) as connection:
        return _references(connection)


def _references(connection: apsw.Connection) -> list[str]:
    has_table = schema.version_of(connection) >= _FIRST_WITH_REFERENCES
    source = "file_references" if has_table else f"({REFERENCES_FROM_ROWS})"
    return [digest for (digest,) in connection.execute(f"SELECT DISTINCT digest FROM {source}")]


def may_hold(path: Path, key: "Key | None", ids: Sequence[str]) -> bool:
    try:
        with _reading(path, key) as connection:
            return any(
                connection.execute(f"SELECT 1 FROM {table} WHERE id {AMONG}", [encoded(ids)]).get
                for table in schema.tables(connection)
                if table in PURGED_FROM
            )
    except (*sqlite.DAMAGE, apsw.SQLError):
        return not is_foreign(path, key)


def recode(path: Path, key: "Key | None", target: Path, target_key: "Key | None") -> bool:
    """Copies it, under `target_key`. False if it was damaged, and had to be salvaged."""
    key = _key_for(path, key)
    try:
        with _reading(path, key) as source:
            sqlite.copy(source, target, target_key)
    except (*sqlite.DAMAGE, apsw.ConstraintError):
        from desktop.store.salvage import salvage

        salvage(path, key, target, target_key)
        return False
    return True


def edit(path: Path, key: "Key | None", change: Callable[[apsw.Connection], object]) -> None:
    """On a copy that then replaces it, so that a backup is whole whenever it is picked up."""
    with replacing(path, durable=True) as draft:
        recode(path, key, draft, key)
        with contextlib.closing(sqlite.connect(draft, key)) as connection:
            connection.pragma("journal_mode", "OFF")
            schema.add_functions(connection)
            change(connection)
            sqlite.scrub(connection)
        for suffix in sqlite.SIDECARS:
            Path(f"{path}{suffix}").unlink(missing_ok=True)


def forget(
    path: Path,
    key: "Key | None",
    ids: Sequence[str],
    keep_files: Callable[[list[str]], None] = lambda _: None,
) -> None:
    """Files go first, so that after a kill it still holds the rest, and is done again."""

    def change(connection: apsw.Connection) -> None:
        given = [encoded(ids)]
        connection.execute(f"DELETE FROM chats WHERE id {AMONG}", given)
        for each in ids:
            _forget_message(connection, each)
        if schema.version_of(connection) >= _FIRST_WITH_PROJECTS:
            names = f"SELECT name FROM projects WHERE id {AMONG}"
            connection.execute(f"UPDATE chats SET folder = '' WHERE folder IN ({names})", given)
            connection.execute(f"DELETE FROM projects WHERE id {AMONG}", given)
        connection.execute(DROP_STALE_DRAFTS)
        if schema.version_of(connection) >= _FIRST_WITH_SEARCH:
            connection.execute(MERGE_SEARCH)
        keep_files(_references(connection))

    edit(path, key, change)


def _forget_message(connection: apsw.Connection, message_id: str) -> None:
    """With the title, summaries and unfinished edit that may repeat its words."""
    sql = f"SELECT chat_id, {MESSAGE_COLUMNS} FROM messages WHERE id = ?"
    for chat_id, *row in connection.execute(sql, [message_id]).fetchall():
        saved = message_from(tuple(row))
        sql = "UPDATE chats SET title = ? WHERE id = ? AND title = ?"
        connection.execute(sql, (title_from(""), chat_id, title_from(saved.message.text)))
        if schema.version_of(connection) >= _FIRST_WITH_PROJECTS:
            sql = "SELECT id, parent_id FROM messages WHERE chat_id = ? ORDER BY rowid"
            below = Tree(connection.execute(sql, [chat_id])).below(message_id)
            connection.execute(f"DELETE FROM summaries WHERE id {AMONG}", [encoded(below)])
            sql = "UPDATE chats SET edits = json_patch(edits, ?) WHERE id = ? AND json_valid(edits)"
            connection.execute(sql, (encoded({message_id: None}), chat_id))
        sql = "UPDATE messages SET parent_id = ? WHERE chat_id = ? AND parent_id = ?"
        connection.execute(sql, (saved.parent_id, chat_id, message_id))
        connection.execute("DELETE FROM messages WHERE id = ?", [message_id])
