"""Drives `ctxfs mcp`, or else a URL, with the official Python SDK in the given mode.

It prints what it was given.
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

PICTURE = r"printf '\x89PNG\r\n\x1a\n\0' > a.png; see a.png"


async def main() -> None:
    server = StdioServerParameters(command="ctxfs", args=["mcp"], env=dict(os.environ))
    if len(sys.argv) > 2:
        http = create_mcp_http_client(
            {"Authorization": f"Bearer {os.environ['TOKEN']}"}
        )
        server = streamable_http_client(sys.argv[2], http_client=http)
    async with Client(server, mode=sys.argv[1]) as client:
        listed = await client.list_tools()
        await client.call_tool("run", {"command": "cd /tmp"})
        result = await client.call_tool("run", {"command": f"pwd; {PICTURE}"})
        seen = {
            "revision": client.protocol_version,
            "tools": [tool.name for tool in listed.tools],
            "content": [part.model_dump(by_alias=True) for part in result.content],
        }
    print(json.dumps(seen))


asyncio.run(main())
