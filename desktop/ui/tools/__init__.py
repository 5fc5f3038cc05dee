"""MCP servers and their calls, in the window."""
