"""Showing long, growing text: rows that get widgets only on screen, and selection across them."""
