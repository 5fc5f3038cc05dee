"""Summaries of a chat's early turns. Each is kept under the last message that it covers."""

from collections.abc import Sequence

from desktop.store.database import Database, Statement
from desktop.store.records import Summary
from desktop.store.rows import AMONG, encoded, summary_from


class Summaries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def on(self, message_ids: Sequence[str]) -> list[Summary]:
        """In the order given, so a branch's last summary is the one that covers most."""
        sql = f"SELECT id, text, model, edited FROM summaries WHERE id {AMONG}"
        rows = self._database.read(sql, encoded(message_ids))
        found = {row[0]: summary_from(row) for row in rows}
        return [found[each] for each in message_ids if each in found]

    def save(self, summary: Summary) -> bool:
        """False if its message has gone, or the person has edited the one that is there."""
        return bool(self._database.write(summary_insertion(summary, replaces=True)))

    def edit(self, message_id: str, text: str) -> None:
        sql = "UPDATE summaries SET text = ?, edited = 1 WHERE id = ?"
        self._database.write((sql, (text, message_id)), durable=True)

    def remove(self, message_id: str) -> None:
        self._database.write(("DELETE FROM summaries WHERE id = ?", (message_id,)))


def summary_insertion(summary: Summary, replaces: bool = False) -> Statement:
    """An edited one takes the place of a model's, and with `replaces` any does of its own kind."""
    return (
        "INSERT INTO summaries SELECT id, ?, ?, ? FROM messages WHERE id = ? ON CONFLICT (id) "
        "DO UPDATE SET text = excluded.text, model = excluded.model, edited = excluded.edited "
        "WHERE excluded.edited + ? > edited",
        (summary.text, summary.model, summary.edited, summary.id, replaces),
    )
