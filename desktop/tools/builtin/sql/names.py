"""Which attachments the tool is for. Every prompt asks, so this imports little."""

from desktop.documents.tables import is_table
from desktop.tools.builtin import GROUP

__all__ = ["SQL", "is_table"]
SQL = GROUP, "sql"  # as a chat's options list it
