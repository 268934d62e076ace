"""An MCP server whose life can be watched. It notes each start in `starts`, in its folder.

The files `broken` and `extra` there make it fail at its start and list one more tool.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

TOOLS = ["pid", "env", "nap", "flood", "die", "grow", "scatter"]
STUBBORN = "trap '' TERM HUP; echo $$; exec sleep 100 >/dev/null"


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def scatter():
    """Starts an orphan in a session of its own that ignores SIGTERM, and turns as deaf itself."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    starter = ["setsid", "--fork", "sh", "-c", STUBBORN]
    return int(subprocess.check_output(starter, stdin=subprocess.DEVNULL))


def call(name):
    if name == "env":
        return dict(os.environ)
    if name == "scatter":
        return scatter()
    if name == "nap":
        time.sleep(2)
    if name == "flood":
        sys.stderr.write(("chatter " * 20 + "\n") * 30_000 + "x" * 2_000_000 + "\n")
        print(f"\x1b[2Jthe key is {os.environ['API_KEY']}", file=sys.stderr, flush=True)
    if name == "die":
        sys.exit("out of biscuits")
    if name == "grow":
        TOOLS.append("grown")
        send(method="notifications/tools/list_changed")
    return os.getpid()


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": os.environ.get("TITLE", "living"), "version": "1"},
        }
    if method == "tools/list":
        return {
            "tools": [
                {"name": name, "inputSchema": {"type": "object"}} for name in TOOLS
            ]
        }
    if method == "tools/call":
        return {"content": [{"type": "text", "text": json.dumps(call(params["name"]))}]}
    return None


with Path("starts").open("a") as starts:
    print(os.getpid(), file=starts)
if Path("broken").exists():
    sys.exit("the database is missing")
if Path("extra").exists():
    TOOLS.append("extra")
for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "server/discover" and "exit-on-discover" in sys.argv:
        sys.exit(1)
    if "id" not in request:
        continue
    result = answer(request["method"], request.get("params"))
    if result is None:
        send(id=request["id"], error={"code": -32601, "message": "no such method"})
    else:
        send(id=request["id"], result=result)
if signal.getsignal(signal.SIGTERM) == signal.SIG_IGN:
    time.sleep(100)
