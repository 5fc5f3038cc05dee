"""The local API, in the window."""
