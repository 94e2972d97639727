"""A handshake-era MCP server that starts fast. Its effects are lines in the file `ledger`, in its folder."""

import json
import os
import sys
import threading
import time
from pathlib import Path

TOOLS = [
    {"name": name, "description": f"The server's {name}.", "inputSchema": {"type": "object"}}
    for name in ("pay", "look", "extra", "whoami")
]
TOOLS[1]["outputSchema"] = TOOLS[3]["outputSchema"] = {"type": "object"}


def run(name, arguments):
    if name == "whoami":
        return {"pid": os.getpid(), "env": dict(os.environ)}
    if name == "pay":
        with Path("ledger").open("a") as ledger:
            print(arguments["to"], file=ledger)
    while arguments.get("until") and not Path(arguments["until"]).exists():
        time.sleep(0.01)
    return {"did": name}


def answer(request):
    result, params = None, request.get("params", {})
    if request["method"] == "initialize":
        info = {"name": "ledger", "version": "1"}
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    elif request["method"] == "tools/list":
        result = {"tools": TOOLS}
    elif request["method"] == "ping":
        result = {}
    elif request["method"] == "tools/call":
        value = run(params["name"], params.get("arguments") or {})
        result = {"content": [{"type": "text", "text": json.dumps(value)}], "structuredContent": value}
    body = {"error": {"code": -32601, "message": "no such method"}} if result is None else {"result": result}
    os.write(1, json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}).encode() + b"\n")


for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        threading.Thread(target=answer, args=[message], daemon=True).start()
