"""The API that petstore.yaml describes, in memory, on a free loopback port.

It prints the port, and wants the bearer token that PETSTORE_TOKEN holds.
"""

import itertools
import json
import os
from collections import Counter
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock
from urllib.parse import parse_qs, urlsplit

Pet = dict[str, object]
Answer = tuple[HTTPStatus, object]


def refusal(status: HTTPStatus, message: str) -> Answer:
    return status, {"message": message}


class Shop:
    def __init__(self) -> None:
        self.pets: dict[str, Pet] = {}
        self.ids = itertools.count(1)
        self.lock = Lock()

    def answer(self, method: str, target: str, body: bytes) -> Answer:
        url = urlsplit(target)
        with self.lock:
            match method, url.path.split("/")[1:]:
                case "GET", ["pets"]:
                    return HTTPStatus.OK, self.find(parse_qs(url.query).get("status"))
                case "POST", ["pets"]:
                    return self.admit(body)
                case _, ["pets", pet_id] if pet_id not in self.pets:
                    return refusal(HTTPStatus.NOT_FOUND, f"there is no pet {pet_id}")
                case "GET", ["pets", pet_id]:
                    return HTTPStatus.OK, self.pets[pet_id]
                case "DELETE", ["pets", pet_id]:
                    return HTTPStatus.OK, self.pets.pop(pet_id)
                case "GET", ["inventory"]:
                    return HTTPStatus.OK, Counter(p["status"] for p in self.find(None))
        return refusal(HTTPStatus.NOT_FOUND, "there is no such operation")

    def find(self, statuses: list[str] | None) -> list[Pet]:
        return [
            p for p in self.pets.values() if not statuses or p["status"] in statuses
        ]

    def admit(self, body: bytes) -> Answer:
        try:
            fields = json.loads(body)
        except ValueError:
            return refusal(HTTPStatus.BAD_REQUEST, "the body is not JSON")
        if not isinstance(fields, dict) or "name" not in fields:
            return refusal(HTTPStatus.BAD_REQUEST, "a pet needs a name")
        return HTTPStatus.CREATED, self.add(fields)

    def add(self, fields: Pet) -> Pet:
        pet: Pet = {"status": "available", **fields, "id": next(self.ids)}
        self.pets[str(pet["id"])] = pet
        return pet


SHOP = Shop()


class Handler(BaseHTTPRequestHandler):
    def serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", "0")))
        if (
            self.headers.get("Authorization")
            == f"Bearer {os.environ['PETSTORE_TOKEN']}"
        ):
            status, answer = SHOP.answer(self.command, self.path, body)
        else:
            status, answer = refusal(
                HTTPStatus.UNAUTHORIZED, "a bearer token is needed"
            )
        content = json.dumps(answer).encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, format: str, *args: object) -> None:
        """Stay quiet: the terminal belongs to the demo's shell."""


def main() -> None:
    SHOP.add({"name": "Biscuit", "age": 3, "tags": ["dog"]})
    SHOP.add({"name": "Marmalade", "age": 1, "tags": ["cat"], "status": "pending"})
    SHOP.add({"name": "Sheldon", "age": 41, "tags": ["tortoise"]})
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
