"""A server of the official Python SDK 1.x that is its own authorization server.

It knows one app, `app`, which must send its secret by HTTP basic. Others may register.
"""

import os
import secrets
import socket
import sys
import threading
import time

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.fastmcp import FastMCP
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken


class App(OAuthClientInformationFull):
    def validate_redirect_uri(self, redirect_uri):
        return redirect_uri


class Provider:
    def __init__(self):
        app = App(
            client_id="app",
            client_secret="app-secret",
            redirect_uris=None,
            token_endpoint_auth_method="client_secret_basic",
        )
        self.clients, self.codes, self.tokens = {"app": app}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        self.codes[code] = AuthorizationCode(
            **params.model_dump(exclude={"scopes", "state"}),
            code=code,
            scopes=[],
            client_id=client.client_id,
            expires_at=time.time() + 60,
        )
        back = str(params.redirect_uri)
        return construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        token = secrets.token_hex()
        self.tokens[token] = AccessToken(
            token=token, client_id=client.client_id, scopes=[]
        )
        return OAuthToken(access_token=token)

    async def load_access_token(self, token):
        return self.tokens.get(token)


listener = socket.create_server(("127.0.0.1", 0))
base = f"http://127.0.0.1:{listener.getsockname()[1]}"
auth = AuthSettings(
    issuer_url=base,
    resource_server_url=f"{base}/mcp",
    client_registration_options=ClientRegistrationOptions(enabled=True),
)
server = FastMCP(
    "guarded", auth_server_provider=Provider(), auth=auth, log_level="ERROR"
)


@server.tool()
def greet() -> str:
    return "welcome"


print(f"{base}/mcp", flush=True)
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
config = uvicorn.Config(server.streamable_http_app(), log_level="error")
uvicorn.Server(config).run([listener])
