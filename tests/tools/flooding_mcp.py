"""An MCP server over stdio whose one tool sends as many notifications as it is asked to."""

import json
import sys

FLOOD = {
    "name": "flood",
    "inputSchema": {"type": "object", "properties": {"count": {"type": "integer"}}},
}
NOTE = {"method": "notifications/message", "params": {"level": "info", "data": "noise"}}


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}))


def result(method, params):
    if method == "initialize":
        info = {"name": "flooding", "version": "1"}
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": info,
        }
    if method == "tools/list":
        return {"tools": [FLOOD]}
    if method == "tools/call":
        for _ in range(params["arguments"]["count"]):
            send(NOTE)
        return {"content": [{"type": "text", "text": "done"}]}
    return None


for request in map(json.loads, sys.stdin):
    if "id" in request:
        answer = result(request["method"], request.get("params"))
        unknown = {"error": {"code": -32601, "message": "unknown method"}}
        send({"id": request["id"], **({"result": answer} if answer else unknown)})
        sys.stdout.flush()
