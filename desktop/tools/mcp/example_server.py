"""The smallest MCP server, for the self-test."""

if __name__ == "__main__":
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("example")

    @server.tool()
    def add(a: int, b: int) -> str:
        return str(a + b)

    server.run()
