"""What the benchmarks call: server-everything, a REST API on loopback, any MCP server."""

import itertools
import json
import socket
import socketserver
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import TOOLS, Project, Word, expect

EVERYTHING = TOOLS / "node_modules/.bin/mcp-server-everything"
GITHUB = TOOLS / "node_modules/@octokit/openapi/generated/api.github.com.json"


def mcp_source(name: str, *command: Word) -> str:
    return f"[tools.{name}]\nmcp = {json.dumps([str(word) for word in command])}\n"


def openapi_source(name: str, description: Path) -> str:
    return f"[tools.{name}]\nopenapi = {json.dumps(str(description))}\n"


class McpClient:
    def __init__(self, server: subprocess.Popen[bytes]) -> None:
        assert server.stdin and server.stdout
        self.requests, self.answers = server.stdin, server.stdout
        self.ids = itertools.count()

    def send(self, **message: object) -> None:
        self.requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.requests.flush()

    def request(self, method: str, **params: object) -> Any:
        number = next(self.ids)
        self.send(id=number, method=method, params=params)
        for message in map(json.loads, self.answers):
            if "method" not in message and message["id"] == number:
                expect(f"the error of {method}", message.get("error"), None)
                return message["result"]
        raise RuntimeError(f"the server left without answering {method}")

    def call(self, tool: str, **arguments: object) -> str:
        result = self.request("tools/call", name=tool, arguments=arguments)
        if result.get("isError"):
            raise RuntimeError(f"{tool} failed: {result}")
        return str(result["content"][0]["text"])


@contextmanager
def mcp_client(command: Sequence[Word]) -> Iterator[McpClient]:
    pipe, silent = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=silent) as server:
        try:
            client = McpClient(server)
            client.request(
                "initialize",
                protocolVersion="2025-06-18",
                capabilities={},
                clientInfo={"name": "bench", "version": "1"},
            )
            client.send(method="notifications/initialized")
            yield client
        finally:
            server.terminate()


BODY = '{"id":1,"text":"hello"}'
RESPONSE = (
    "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
    f"Content-Length: {len(BODY)}\r\n\r\n{BODY}"
).encode()
NOTE = {"type": "object", "properties": {"text": {"type": "string"}}}


def operation(name: str, **more: object) -> dict[str, object]:
    responses = {"200": {"description": "A note"}}
    return {"operationId": name, "tags": ["notes"], "responses": responses, **more}


PATHS = {
    "/notes": {
        "get": operation("get"),
        "post": operation(
            "create", requestBody={"content": {"application/json": {"schema": NOTE}}}
        ),
    },
    "/slow": {"get": operation("wait")},
}


class Api(socketserver.ThreadingTCPServer):
    """Keeps connections alive, and answers at once, but for /slow, which needs `release`."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.received: Counter[str] = Counter()
        self.counting = threading.Lock()
        self.release = threading.Event()

    def finish_request(self, request: Any, client_address: object) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with request.makefile("rb") as stream:
            while line := stream.readline():
                length = 0
                while header := stream.readline().strip().lower():
                    if header.startswith(b"content-length:"):
                        length = int(header.partition(b":")[2])
                stream.read(length)
                route = line.decode().rpartition(" ")[0]
                with self.counting:
                    self.received[route] += 1
                if route == "GET /slow":
                    self.release.wait()
                request.sendall(RESPONSE)


@contextmanager
def api_for(ours: Project, more_config: str = "") -> Iterator[Api]:
    """Serves the API, and makes it the project's tools/api."""
    with Api() as api:
        description = {
            "openapi": "3.0.3",
            "info": {"title": "Notes", "version": "1"},
            "servers": [{"url": api.url}],
            "paths": PATHS,
        }
        file = ours.home / "api.json"
        file.write_text(json.dumps(description), encoding="utf-8")
        ours.configure(openapi_source("api", file) + more_config)
        threading.Thread(target=api.serve_forever, daemon=True).start()
        try:
            yield api
        finally:
            api.release.set()
            api.shutdown()
