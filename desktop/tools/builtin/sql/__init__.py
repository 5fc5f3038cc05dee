"""The `sql` tool: questions about attached tables."""
