"""The official Python SDK. See plan in clients_test.go for the argument."""

import asyncio
import json
import sys
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel


async def elicit(context: object, params: object) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"name": "Ana"})


async def sample(context: object, params: object) -> types.CreateMessageResult:
    content = types.TextContent(type="text", text="sampled text")
    return types.CreateMessageResult(role="assistant", model="test", content=content)


def connect(plan: dict[str, Any], mode: str) -> Client:
    server: Any
    if command := plan.get("command"):
        env = {"GATEHOUSE_URL": plan["url"], "GATEHOUSE_KEY": plan["key"]}
        server = StdioServerParameters(command=command[0], args=command[1:], env=env)
    else:
        headers = {"Authorization": f"Bearer {plan['key']}"}
        http = httpx2.AsyncClient(headers=headers, timeout=60)
        server = streamable_http_client(plan["url"], http_client=http)
    return Client(
        server, mode=mode, elicitation_callback=elicit, sampling_callback=sample
    )


def plain(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def main(mode: str, plan: dict[str, Any]) -> None:
    steps: list[float] = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        steps.append(progress)

    async with connect(plan, mode) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [
            plain(await client.call_tool(**call, progress_callback=note))
            for call in plan["calls"]
        ]
        report = {
            "era": "modern" if client.protocol_version == "2026-07-28" else "legacy",
            "tools": tools,
            "results": results,
            "progress": len(steps),
            "prompt": plain(await client.get_prompt(plan["prompt"])),
            "resource": plain(await client.read_resource(plan["resource"])),
        }
    print(json.dumps(report))


asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
