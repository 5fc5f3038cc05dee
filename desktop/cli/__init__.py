"""The `homespun` command."""
