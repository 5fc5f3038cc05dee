"""A real MCP server. With a port it speaks streamable HTTP on loopback, and else stdio."""

import os
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("calculator")


@server.tool()
def add(a: int, b: int) -> str:
    """Adds two numbers."""
    if record := os.environ.get("RECORD"):
        with Path(record).open("a") as file:
            print(a, b, os.getpid(), file=file)
    if a == 66:
        print("The abacus broke", file=sys.stderr, flush=True)
        os._exit(1)
    if a == 77:
        time.sleep(1000)
    if a == 88:
        raise ValueError("too many")
    return "9" * 1_000_000 if a == 99 else str(a + b)


@server.tool()
def shout(text: str) -> str:
    """Says it louder."""
    return text.upper()


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
