"""An MCP server over stdio that answers as `script.json` says, however malformed that is.

The script has a result for each method, and for each tool's name and resource's URI.
"""

import json
import sys
from pathlib import Path

SCRIPT = json.loads(Path("script.json").read_text())
GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}, "resources": {}},
    "serverInfo": {"name": "scripted", "version": "1"},
}
SCRIPT["initialize"] = GREETING | SCRIPT.get("initialize", {})

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    params = request.get("params") or {}
    key = params.get("name") or params.get("uri") or request["method"]
    unknown = {"error": {"code": -32601, "message": "not in the script"}}
    reply = {"result": SCRIPT[key]} if key in SCRIPT else unknown
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
