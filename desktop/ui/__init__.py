"""The window. Everything here runs on the UI thread, and waits on no model or network."""
