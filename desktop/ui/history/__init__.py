"""Saved chats in the window: the sidebar, import, export and backups."""
