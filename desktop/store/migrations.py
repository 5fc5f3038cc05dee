"""The schema, as numbered steps. A released step never changes; add a new one."""

INDEX_EVERYTHING = (
    "REPLACE INTO search (rowid, words) SELECT rowid, searchable(parts) FROM messages"
)

ADOPT_REFERENCED = "INSERT OR IGNORE INTO own_files SELECT digest, 1 FROM file_references"
# A rescue or a restore copies every table but these, which are worked out from the others.
DERIVED_TABLES = ("search", "file_references", "own_files", "purged_chats")


def _digests_in(column: str) -> str:
    """The end of a query for the stored files that some JSON names. Step 3 depends on it."""
    text = f"CAST({column} AS TEXT)"
    return (
        f"json_tree(CASE WHEN json_valid({text}) THEN {text} END) AS node "
        "WHERE node.key IN ('contents', 'original') AND length(node.atom) = 64"
    )


REFERENCES_FROM_ROWS = f"""
    SELECT node.atom AS digest, m.id, NULL FROM messages AS m, {_digests_in("m.parts")}
    AND instr(m.parts, '"attachment"')
    UNION ALL SELECT node.atom, NULL, s.key FROM settings AS s, {_digests_in("s.value")}"""
_REFER_FROM_MESSAGE = f"""INSERT INTO file_references
    SELECT node.atom, new.id, NULL FROM {_digests_in("new.parts")}
    AND instr(new.parts, '"attachment"');"""
_REFER_FROM_SETTING = f"""DELETE FROM file_references WHERE setting = new.key;
    INSERT INTO file_references SELECT node.atom, NULL, new.key FROM {_digests_in("new.value")};"""
_REFER_FROM_PROJECT = f"""DELETE FROM file_references WHERE setting = 'project ' || new.id;
    INSERT INTO file_references
    SELECT node.atom, NULL, 'project ' || new.id FROM {_digests_in("new.files")};"""
_PROJECT_FOR_FOLDER = """WHEN new.folder != '' BEGIN
    INSERT INTO projects (id, name) SELECT lower(hex(randomblob(8))), new.folder
    WHERE NOT EXISTS (SELECT 1 FROM projects WHERE name = new.folder); END"""
ON_CHAT_ADDED = f"CREATE TRIGGER chat_added AFTER INSERT ON chats {_PROJECT_FOR_FOLDER}"
PROJECTS_FROM_FOLDERS = """INSERT OR IGNORE INTO projects (id, name)
    SELECT lower(hex(randomblob(8))), folder FROM chats WHERE folder != '' GROUP BY folder"""
_DETAILS = "CASE WHEN json_valid(CAST(details AS TEXT)) THEN CAST(details AS TEXT) END"
# A chat that has no model takes that of its last reply. Another app's replies name no engine.
NAME_MODELS = f"""UPDATE chats SET model = ifnull((
    SELECT ({_DETAILS}) ->> 'model' FROM messages WHERE chat_id = chats.id
    AND ({_DETAILS}) ->> 'model' != '' AND ({_DETAILS}) ->> 'engine' != ''
    ORDER BY id IS chats.leaf_id DESC, rowid DESC LIMIT 1), '') WHERE model = '' """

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
        # Its rowids are those of `messages`, so a copy of the database must keep them.
        """CREATE VIRTUAL TABLE search USING fts5(
            words, tokenize = "unicode61 categories 'L* N* M* So'", prefix = '2 3', columnsize = 0
        )""",
        """CREATE TRIGGER unindex AFTER DELETE ON messages
            BEGIN DELETE FROM search WHERE rowid = old.rowid; END""",
        INDEX_EVERYTHING,
    ),
    (
        # Triggers fill it, so that no writer can forget to.
        """CREATE TABLE file_references (
            digest TEXT NOT NULL,
            message_id TEXT REFERENCES messages (id) ON DELETE CASCADE,
            setting TEXT  -- the key of the drafts or the collections
        )""",
        "CREATE INDEX references_by_message ON file_references (message_id)",
        "CREATE INDEX references_by_setting ON file_references (setting)",
        f"CREATE TRIGGER message_added AFTER INSERT ON messages BEGIN {_REFER_FROM_MESSAGE} END",
        # A damaged message keeps its files, since a backup may mend it.
        f"""CREATE TRIGGER message_changed AFTER UPDATE OF parts ON messages
            WHEN json_valid(CAST(new.parts AS TEXT)) BEGIN
            DELETE FROM file_references WHERE message_id = new.id; {_REFER_FROM_MESSAGE} END""",
        f"CREATE TRIGGER setting_added AFTER INSERT ON settings BEGIN {_REFER_FROM_SETTING} END",
        f"CREATE TRIGGER setting_changed AFTER UPDATE ON settings BEGIN {_REFER_FROM_SETTING} END",
        """CREATE TRIGGER setting_removed AFTER DELETE ON settings
            BEGIN DELETE FROM file_references WHERE setting = old.key; END""",
        # Only these files are ever removed. Any other may belong to another database.
        """CREATE TABLE own_files (
            digest TEXT PRIMARY KEY,
            adopted INTEGER NOT NULL DEFAULT 0  -- the files that it names are yet to be added
        )""",
        f"INSERT INTO file_references {REFERENCES_FROM_ROWS}",
        ADOPT_REFERENCED,
    ),
    (
        # Counted, since a date would trust the clock.
        "ALTER TABLE chats ADD COLUMN days_in_bin INTEGER NOT NULL DEFAULT 0",
        # Deleted for good, and listed so that they can be found in backups.
        """CREATE TABLE purged_chats (
            id TEXT PRIMARY KEY,
            created_at REAL NOT NULL,
            files TEXT  -- JSON: the digests that it referred to, until its traces are erased
        )""",
    ),
    (
        """CREATE TABLE projects (
            id TEXT PRIMARY KEY,
            name TEXT NOT NULL UNIQUE,  -- its chats have this as their folder
            system_prompt TEXT NOT NULL DEFAULT '',
            files TEXT NOT NULL DEFAULT '[]',  -- JSON: attachments
            model TEXT NOT NULL DEFAULT '',
            options TEXT  -- JSON: the settings and tools that its new chats start with
        )""",
        PROJECTS_FROM_FOLDERS,
        f"CREATE TRIGGER project_added AFTER INSERT ON projects BEGIN {_REFER_FROM_PROJECT} END",
        f"""CREATE TRIGGER project_changed AFTER UPDATE OF files ON projects
            BEGIN {_REFER_FROM_PROJECT} END""",
        """CREATE TRIGGER project_removed AFTER DELETE ON projects
            BEGIN DELETE FROM file_references WHERE setting = 'project ' || old.id; END""",
        # So an import or a rescue cannot leave a chat in a project that is not listed.
        ON_CHAT_ADDED,
        f"CREATE TRIGGER chat_moved AFTER UPDATE OF folder ON chats {_PROJECT_FOR_FOLDER}",
        # It covers the sidebar's queries, which then read no row with its long prompt or draft.
        "CREATE INDEX chats_by_folder ON chats (folder, deleted_at, pinned, updated_at, title, id)",
        "CREATE INDEX chats_pinned ON chats (updated_at) WHERE pinned",
        "CREATE INDEX chats_binned ON chats (updated_at) WHERE deleted_at IS NOT NULL",
        "ALTER TABLE chats ADD COLUMN model TEXT NOT NULL DEFAULT ''",
        NAME_MODELS,
        "ALTER TABLE chats ADD COLUMN edits TEXT",  # JSON: unfinished edits, by message
        """CREATE TABLE summaries (
            id TEXT PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,  -- the last it covers
            text TEXT NOT NULL,
            model TEXT NOT NULL,
            edited INTEGER NOT NULL
        )""",
        # It now lists messages and projects too. They have this while they can be put back.
        "ALTER TABLE purged_chats ADD COLUMN removed_at REAL",
    ),
)
