"""Dictation, reading aloud and spoken conversation."""
