"""listing_mcp.py SERVERS.json NAME: an MCP server on stdio that lists NAME's tools and runs none."""

import json
import sys
from pathlib import Path
from typing import Any

METHOD_NOT_FOUND = -32601


def answer(method: str, name: str, server: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        greeting = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": name, "version": "1"},
            "instructions": server["description"],
        }
        return {"result": greeting}
    if method == "tools/list":
        tools = [
            {key: value for key, value in tool.items() if value is not None}
            for tool in server["tools"]
        ]
        return {"result": {"tools": tools}}
    return {"error": {"code": METHOD_NOT_FOUND, "message": "this server only lists"}}


def main() -> None:
    servers, name = sys.argv[1:]
    server = json.loads(Path(servers).read_bytes())[name]
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" in request:
            reply = answer(request["method"], name, server)
            message = {"jsonrpc": "2.0", "id": request["id"], **reply}
            print(json.dumps(message), flush=True)


if __name__ == "__main__":
    main()
