"""An MCP server over stdio with awkward resources, and tools that change them.

With the argument `stateless` it speaks 2026-07-28. It refuses to start while a file `dead` exists.
"""

import base64
import json
import os
import sys

STATELESS = "stateless" in sys.argv
TOKEN = os.environ.get("TOKEN", "none")
INFO = {"name": "library", "version": "1"}
CAPABILITIES = {
    "tools": {},
    "prompts": {},
    "resources": {"subscribe": True, "listChanged": True},
}
ODD = [
    "odd://..",
    "odd://a b",
    "odd://a%20b",
    "odd://t",
    "odd://t/",
    "odd://t/u",
    "README.md",
]
ODD += ["odd://" + "x" * 300 + end for end in "12"]
TEXTS = {uri: f"I am {uri}\n" for uri in ODD}
TEXTS |= {"lib://note": "one\r\nno end", f"key://{TOKEN}/key": f"it is {TOKEN}"}
SPECIAL = ["lib://blob", "lib://parts", "lib://broken", "lib://silent"]
TEMPLATES = [
    "rows://{table}/{id}{?fields}",
    "file:///{+path}",
    f"db://{TOKEN}/{{table}}",
]
subscribed = set()
listeners = {}


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def notify(method, params, listener=None):
    meta = (
        {}
        if listener is None
        else {"_meta": {"io.modelcontextprotocol/subscriptionId": listener}}
    )
    send({"method": f"notifications/{method}", "params": {**params, **meta}})


def write(uri, text):
    is_new = uri not in TEXTS
    TEXTS[uri] = text
    if is_new and not STATELESS:
        notify("resources/list_changed", {})
    if uri in subscribed:
        notify("resources/updated", {"uri": uri})
    for listener, wanted in listeners.items():
        if is_new and wanted.get("resourcesListChanged"):
            notify("resources/list_changed", {}, listener)
        if uri in wanted.get("resourceSubscriptions", []):
            notify("resources/updated", {"uri": uri}, listener)


def read(uri):
    match uri:
        case "lib://blob":
            return [{"uri": uri, "blob": base64.b64encode(bytes(range(256))).decode()}]
        case "lib://parts":
            return [{"uri": f"{uri}/{part}", "text": part} for part in "ab"]
        case "lib://broken" | "rows://pets/0":
            raise LookupError(f"no such thing, {TOKEN}")
        case "lib://pid":
            return [{"uri": uri, "text": str(os.getpid())}]
        case _ if uri == f"db://{TOKEN}/pets":
            return [{"uri": uri, "text": "let in"}]
    return [{"uri": uri, "text": TEXTS.get(uri, uri)}]


def answer(method, params):
    match method:
        case "server/discover" if STATELESS:
            meta = {"io.modelcontextprotocol/serverInfo": INFO}
            return {
                "supportedVersions": ["2026-07-28"],
                "capabilities": CAPABILITIES,
                "_meta": meta,
            }
        case "initialize":
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": CAPABILITIES,
                "serverInfo": INFO,
            }
        case "tools/list":
            return {
                "tools": [
                    {"name": name, "inputSchema": {"type": "object"}}
                    for name in ("write", "link")
                ]
            }
        case "tools/call" if params["name"] == "link":
            return {
                "content": [
                    {"type": "resource_link", "uri": "lib://pid", "name": "pid"}
                ]
            }
        case "tools/call":
            write(**params["arguments"])
            return {"content": []}
        case "prompts/list":
            return {
                "prompts": [{"name": f"ask-{TOKEN}", "description": f"uses {TOKEN}"}]
            }
        case "resources/list":
            return {
                "resources": [{"uri": uri, "name": uri} for uri in [*TEXTS, *SPECIAL]]
            }
        case "resources/templates/list":
            return {
                "resourceTemplates": [
                    {"uriTemplate": t, "name": f"for {TOKEN}"} for t in TEMPLATES
                ]
            }
        case "resources/read":
            return {"contents": read(params["uri"])}
        case "resources/subscribe" if not STATELESS:
            subscribed.add(params["uri"])
            return {}
    raise NotImplementedError


if os.path.exists("dead"):
    sys.exit("out of order")
for line in sys.stdin:
    request = json.loads(line)
    method, params, id_ = (
        request.get("method"),
        request.get("params") or {},
        request.get("id"),
    )
    if id_ is None or (method == "resources/read" and params["uri"] == "lib://silent"):
        continue
    if method == "subscriptions/listen":
        listeners[id_] = params["notifications"]
        notify("subscriptions/acknowledged", {"notifications": listeners[id_]}, id_)
        continue
    try:
        extra = (
            {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
            if STATELESS
            else {}
        )
        send({"id": id_, "result": {**answer(method, params), **extra}})
    except LookupError as error:
        send({"id": id_, "error": {"code": -32002, "message": str(error)}})
    except NotImplementedError:
        send({"id": id_, "error": {"code": -32601, "message": "no such method"}})
