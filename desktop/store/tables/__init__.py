"""Attached tables in SQLite. Each file has a database, which can always be made again."""
