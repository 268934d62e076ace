"""A 2026-07-28 server made with the official Python SDK, over stdio or, given `http`, on loopback."""

import os
import socket
import sys
import threading
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("stateless", log_level="ERROR")


class Guest(BaseModel):
    name: str
    seats: int = 2


def ask_guest() -> Elicit[Guest]:
    return Elicit("Who is coming?", Guest)


@server.tool()
def book(guest: Annotated[Guest, Resolve(ask_guest)]) -> str:
    return f"{guest.seats} seats for {guest.name}"


@server.tool()
def revision(context: Context) -> str:
    return context.request_context.protocol_version


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    threading.Thread(
        target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True
    ).start()
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run(
        [listener]
    )
else:
    server.run()
