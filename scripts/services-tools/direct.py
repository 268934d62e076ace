"""HTTP straight to a service, so that no check depends on ctxfs."""

import base64
import json
import urllib.error
import urllib.request
from dataclasses import dataclass
from typing import Any

TIMEOUT_SECONDS = 60


def basic(user_and_password: str) -> str:
    return "Basic " + base64.b64encode(user_and_password.encode()).decode()


@dataclass
class Api:
    url: str
    authorization: str | None = None

    def fetch(self, method: str, path: str, body: object = None) -> bytes:
        request = urllib.request.Request(self.url + path, method=method)
        if self.authorization:
            request.add_header("Authorization", self.authorization)
        if body is not None:
            request.data = json.dumps(body).encode()
            request.add_header("Content-Type", "application/json")
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as answer:
                return bytes(answer.read())
        except urllib.error.HTTPError as error:
            detail = error.read().decode(errors="replace")
            raise OSError(f"{method} {path} gave {error.code}: {detail}") from None

    def get(self, path: str) -> Any:
        return json.loads(self.fetch("GET", path))

    def post(self, path: str, body: object) -> Any:
        return json.loads(self.fetch("POST", path, body))

    def put(self, path: str, body: object) -> Any:
        return json.loads(self.fetch("PUT", path, body))
