"""Notes a deleted message or project in `purged_chats`, for `purging` to finish with."""

import time
from collections.abc import Sequence
from typing import Literal

from desktop.store.database import Statement
from desktop.store.rows import AMONG, encoded

_OWNERS = {"messages": "message_id = ?1", "projects": "setting = 'project ' || ?1"}


def noting(table: Literal["messages", "projects"], row_id: str) -> Statement:
    """Before the row goes. Its files are kept for as long as that may be undone."""
    files = f"SELECT json_group_array(digest) FROM file_references WHERE {_OWNERS[table]}"
    made = "(SELECT created_at FROM messages WHERE id = ?1)"
    sql = f"REPLACE INTO purged_chats VALUES (?1, ifnull({made}, ?2), ({files}), ?2)"
    return sql, (row_id, time.time())


def unnoting(ids: Sequence[str]) -> Statement:
    return f"DELETE FROM purged_chats WHERE id {AMONG}", (encoded(ids),)
