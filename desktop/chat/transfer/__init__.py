"""Chats in and out: export, and import from other apps."""
