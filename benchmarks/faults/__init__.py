"""Fails or kills an operation's first write, then its second, and so on until it completes."""
