"""The schema, as numbered steps. A released step never changes; add a new one."""

INDEX_EVERYTHING = (
    "REPLACE INTO search (rowid, words) SELECT rowid, searchable(parts) FROM messages"
)

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE chats (
            id TEXT PRIMARY KEY,
            title TEXT NOT NULL,
            system_prompt TEXT NOT NULL DEFAULT '',
            draft TEXT NOT NULL DEFAULT '',
            leaf_id TEXT,  -- the last message of the branch that is shown
            created_at REAL NOT NULL,
            updated_at REAL NOT NULL,
            deleted_at REAL
        )""",
        """CREATE TABLE messages (
            id TEXT PRIMARY KEY,
            chat_id TEXT NOT NULL REFERENCES chats (id) ON DELETE CASCADE,
            parent_id TEXT,
            role TEXT NOT NULL,
            parts TEXT NOT NULL,  -- JSON: a list of typed parts
            details TEXT,  -- JSON: how a reply was made, and how it ended
            created_at REAL NOT NULL
        )""",
        "CREATE INDEX messages_by_chat ON messages (chat_id)",
        "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    ),
    (
        "ALTER TABLE chats ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE chats ADD COLUMN folder TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE chats ADD COLUMN options TEXT",  # JSON: the chat's own sampling settings
        "CREATE INDEX chats_by_time ON chats (updated_at)",
        """CREATE TABLE traces (
            id TEXT PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
            trace TEXT NOT NULL  -- JSON: a reply's tokens and their odds
        )""",
        # Its rowids are those of `messages`, which is why that table is never vacuumed.
        """CREATE VIRTUAL TABLE search USING fts5(
            words, tokenize = "unicode61 categories 'L* N* M* So'", prefix = '2 3', columnsize = 0
        )""",
        """CREATE TRIGGER unindex AFTER DELETE ON messages
            BEGIN DELETE FROM search WHERE rowid = old.rowid; END""",
        INDEX_EVERYTHING,
    ),
)
