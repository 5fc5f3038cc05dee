"""Tools that the window's model may call, from MCP servers."""
