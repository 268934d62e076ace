"""An MCP server over stdio for the faults that real servers do not show on demand.

Its arguments name quirks: `exit-on-discover`, `log-on-stdout`, `stuck-cursor`.
"""

import json
import os
import subprocess
import sys

QUIRKS = sys.argv[1:]


def tool(name, **annotations):
    return {"name": name, "inputSchema": {"type": "object"}, "annotations": annotations}


# By cursor. The empty one is valid.
PAGES = {
    None: {"tools": [tool("pid", readOnlyHint=True), tool("crash")], "nextCursor": ""},
    "": {"tools": [tool("refuse"), tool("structured")], "nextCursor": "last"},
    "last": {"tools": [tool("wipe", destructiveHint=True), tool("start-child")]},
}


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def call(name):
    match name:
        case "crash":
            sys.exit("out of biscuits")
        case "refuse":
            return {**text("not today"), "isError": True}
        case "structured":
            return {"content": [], "structuredContent": {"answer": 42}}
        case "start-child":
            return text(subprocess.Popen(["sleep", "120"]).pid)
    return text(os.getpid())


def answer(method, params):
    match method:
        case "initialize":
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "faulty", "version": "1"},
            }
        case "tools/list":
            return PAGES[params.get("cursor")]
        case "tools/call":
            return call(params["name"])
        case "server/discover" if "exit-on-discover" in QUIRKS:
            sys.exit("expected initialize")
    return None


if "stuck-cursor" in QUIRKS:
    PAGES["last"]["nextCursor"] = "last"

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    if "log-on-stdout" in QUIRKS:
        print("handling", request["method"])
    result = answer(request["method"], request.get("params", {}))
    unknown = {"error": {"code": -32601, "message": "no such method"}}
    reply = {"result": result} if result else unknown
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
