"""Chats and settings in SQLite. SQL appears nowhere else."""
