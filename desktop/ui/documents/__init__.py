"""Attachments, in the window."""
