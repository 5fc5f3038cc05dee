"""Markdown from a model, made safe: it never becomes HTML of its own, and never loads anything."""
