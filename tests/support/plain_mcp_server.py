"""An MCP server over stdio with no SDK. It starts at once, does one thing at a time, and can
break the rules. Like those on the Python SDK 1.6 to 1.9, it dies of a method that it does not know.

Its argument is a JSON object of results by method. A list of them is a listing's pages.
"""

import json
import os
import sys
import time
from pathlib import Path

ANSWERS = json.loads(sys.argv[1])
TOOLS = {"tools": [{"name": "add", "inputSchema": {"type": "object"}}]}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def wait_for(gate, token=None):
    """Says that it has begun, and waits until the test makes the file."""
    Path(f"{gate}.begun").touch()
    while not Path(gate).exists():
        if token is not None:
            said = {"progressToken": token, "progress": 2, "total": 5, "message": "<b>Carrying"}
            send(method="notifications/progress", params=said)
        time.sleep(0.02)


def answer(method, params):
    if method == "initialize":
        if gate := ANSWERS.get("gate"):
            wait_for(gate)
        return {
            "protocolVersion": "2024-11-05",
            "capabilities": ANSWERS.get("capabilities", {"tools": {}}),
            "serverInfo": {"name": "plain", "version": "1"},
        }
    if method == "tools/call":
        arguments = params["arguments"] or {}
        if gate := arguments.get("gate", ANSWERS.get("calls")):
            wait_for(gate, None if arguments.get("quiet") else params["_meta"]["progressToken"])
        return arguments.get("result", {"content": [{"type": "text", "text": str(os.getpid())}]})
    found = ({"tools/list": TOOLS} | ANSWERS)[method]
    return found[int(params.get("cursor", 0))] if isinstance(found, list) else found


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        if (result := answer(request["method"], request.get("params", {}))) is None:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})
        else:
            send(id=request["id"], result=result)
