"""A project's page: its instructions, files, settings and chats."""
