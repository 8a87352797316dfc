"""The official Python SDK signs in, calls a tool and prints the result."""

import asyncio
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client


async def browse(url: str) -> None:
    async with httpx2.AsyncClient(follow_redirects=True, timeout=60) as browser:
        (await browser.get(url)).raise_for_status()


async def main(mode: str, endpoint: str, tool: str) -> None:
    async with asyncio.TaskGroup() as tabs:

        async def open_url(url: str) -> None:
            tabs.create_task(browse(url))

        auth = BrowserAuth("test", open_url=open_url)
        http = httpx2.AsyncClient(auth=auth, timeout=60)
        server = streamable_http_client(endpoint, http_client=http)
        async with Client(server, mode=mode) as client:
            result = await client.call_tool(tool, {})
    print(result.model_dump_json(by_alias=True, exclude_none=True))


asyncio.run(main(*sys.argv[1:]))
