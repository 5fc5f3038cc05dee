"""Chats and projects as lists show them, from an index, so that no long prompt is read."""

from collections.abc import Collection
from typing import NamedTuple

from desktop.store.chats import Chats
from desktop.store.rows import AMONG, encoded, text_from, time_from
from desktop.store.words import folded

MOST_TERMS = 200
_KEPT = "deleted_at IS NULL"
# SQLite folds ASCII itself in a fraction of the time that a call to Python takes.
_FOLDED_TITLE = "iif(length(title) = octet_length(title), lower(title), folded(title))"


class ListedChat(NamedTuple):
    id: str
    title: str
    project: str
    updated_at: float
    pinned: bool


def pinned(chats: Chats) -> list[ListedChat]:
    return _select(chats, f"{_KEPT} AND pinned")


def unpinned(chats: Chats, project: str, most: int = -1) -> list[ListedChat]:
    """With an empty name, those that are in no project."""
    return _select(chats, f"{_KEPT} AND pinned = 0 AND folder = ?", project, most=most)


def in_project(chats: Chats, project: str, most: int = -1) -> list[ListedChat]:
    return _select(chats, f"{_KEPT} AND folder = ?", project, most=most)


def binned(chats: Chats, most: int = -1) -> list[ListedChat]:
    return _select(chats, "deleted_at IS NOT NULL", most=most)


def among(chats: Chats, ids: Collection[str], binned: bool = False) -> list[ListedChat]:
    """Those of them that are not in the bin, or else those that are."""
    condition = f"id {AMONG} AND (deleted_at IS NOT NULL) = ?"
    return _select(chats, condition, encoded(list(ids)), binned) if ids else []


def titled(chats: Chats, query: str, most: int = 20) -> list[ListedChat]:
    """The latest chats whose titles have every word, whatever its case or accents."""
    return with_terms(chats, query.split()[:MOST_TERMS], most)


def with_terms(chats: Chats, terms: list[str], most: int) -> list[ListedChat]:
    condition = " AND ".join([_KEPT] + [f"instr({_FOLDED_TITLE}, ?)"] * len(terms))
    return _select(chats, condition, *map(folded, terms), most=most)


def projects(chats: Chats, query: str = "") -> list[str]:
    """Their names, the last used first. One that has just been made counts as that."""
    latest = f"SELECT max(updated_at) FROM chats WHERE folder = name AND {_KEPT}"
    unused = "iif(rowid = (SELECT max(rowid) FROM projects), 9e99, 0)"
    sql = f"SELECT name FROM projects ORDER BY ifnull(({latest}), {unused}) DESC, rowid DESC"
    names, terms = (str(name) for (name,) in chats.database.read(sql)), folded(query).split()
    return [name for name in names if all(term in folded(name) for term in terms)]


def _select(chats: Chats, condition: str, *values: object, most: int = -1) -> list[ListedChat]:
    columns = "id, title, folder, updated_at, pinned"
    order = f"ORDER BY updated_at DESC, rowid DESC LIMIT {int(most)}"
    rows = chats.database.read(f"SELECT {columns} FROM chats WHERE {condition} {order}", *values)
    return [
        ListedChat(
            str(chat_id), text_from(title), text_from(project), time_from(updated), bool(pin)
        )
        for chat_id, title, project, updated, pin in rows
    ]
