"""Chats and their turns, for every front end. No Qt."""
