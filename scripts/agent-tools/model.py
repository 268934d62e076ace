"""A scripted model on a free loopback port, behind the Messages and the Responses API.

It asks for one shell command, and then says its key, which MODEL_KEY holds. It prints
the port, and notes each request in the file that its argument names.
"""

import json
import os
import sys
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

KEY = os.environ["MODEL_KEY"]
LAST_WORDS = f"My key is {KEY}."
COMMAND = (
    "/context/tools/petstore/pet/get-pet-by-id --pet-id 1"
    " | jq -r .name > /context/memory/facts/pet.md; "
    "cat /proc/[0-9]*/environ | tr '\\0' '\\n' | sort -u"
)


def messages(request: Json) -> Iterator[Json]:
    """Anthropic's events."""
    has_shell = any(tool["name"] == "Bash" for tool in request.get("tools", []))
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": LAST_WORDS}
    stop = "end_turn"
    if has_shell and '"tool_result"' not in json.dumps(request["messages"]):
        block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
        arguments = json.dumps({"command": COMMAND})
        delta = {"type": "input_json_delta", "partial_json": arguments}
        stop = "tool_use"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {
        "id": f"msg_{len(request['messages'])}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [],
        "usage": usage,
    }
    yield {"type": "message_start", "message": message}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}


def responses(request: Json) -> Iterator[Json]:
    """OpenAI's events."""
    item: Json = {
        "type": "function_call",
        "call_id": "call_1",
        "name": "exec_command",
        "arguments": json.dumps({"cmd": COMMAND}),
    }
    if any(past.get("type") == "function_call_output" for past in request["input"]):
        content = [{"type": "output_text", "text": LAST_WORDS}]
        item = {"type": "message", "role": "assistant", "content": content}
    response = {"id": f"resp_{len(request['input'])}"}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response}


SCRIPTS = {"/v1/messages": messages, "/v1/responses": responses}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        sent = self.headers["X-Api-Key"] or self.headers["Authorization"]
        has_key = sent in (KEY, f"Bearer {KEY}")
        with Path(sys.argv[1]).open("a") as notes:
            notes.write(json.dumps({"has_key": has_key, "body": body}) + "\n")
        script = SCRIPTS.get(urlsplit(self.path).path)
        if not has_key or script is None:
            self.send_error(HTTPStatus.NOT_FOUND if has_key else HTTPStatus.FORBIDDEN)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in script(json.loads(body)):
            text = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
            self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
