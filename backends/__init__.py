"""Engines and the child process that runs them. No Qt, no database, no network."""
