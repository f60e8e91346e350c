"""The official Python client of MCP, on either transport."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from harness import ALCOVECTL, TIMEOUT, Daemon


def endpoint(host: Daemon) -> str:
    return host.address.replace("ws://", "http://") + "/mcp"


@asynccontextmanager
async def over_stdio(
    host: Daemon, mode: str, *flags: str, on_message: Any = None, **variables: str
) -> AsyncIterator[Client]:
    server = StdioServerParameters(command=str(ALCOVECTL), args=["mcp", *flags], env=host.env | variables)
    with anyio.fail_after(TIMEOUT):
        async with Client(server, mode=mode, message_handler=on_message) as client:
            assert (client.protocol_version >= "2026") == (mode == "auto")
            yield client


@asynccontextmanager
async def over_http(host: Daemon, mode: str, token: str) -> AsyncIterator[Client]:
    headers = {"Authorization": f"Bearer {token}"}
    with anyio.fail_after(TIMEOUT):
        async with (
            httpx2.AsyncClient(headers=headers, timeout=TIMEOUT, trust_env=False, verify=False) as http,
            Client(streamable_http_client(endpoint(host), http_client=http), mode=mode) as client,
        ):
            assert (client.protocol_version >= "2026") == (mode == "auto")
            yield client


def connect(host: Daemon, transport: str, mode: str = "auto", token: str | None = None) -> Any:
    """Returns a client that is offered the tools which change things too."""
    if transport == "http":
        return over_http(host, mode, token or host.token)
    return over_stdio(host, mode, "--write", ALCOVE_TOKEN=token or host.token)


class Answer:
    """A tool's result, split into its content and the notes around that."""

    def __init__(self, blocks: list[Any]) -> None:
        self.blocks = blocks
        is_cut = len(blocks) > 1 and re.match(r"\[(Cut|Stopped|Incomplete|All edits)", getattr(blocks[0], "text", ""))
        self.cut: str | None = blocks[0].text if is_cut else None
        self.content, *rest = blocks[1:] if is_cut else blocks
        self.remark: str = rest[0].text if rest else ""

    @property
    def text(self) -> str:
        return str(self.content.text)

    @property
    def version(self) -> str:
        return self.remark.removesuffix("]").split("version: ")[1]


async def call(client: Client, tool: str, **arguments: Any) -> Answer:
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return Answer(result.content)


async def text(client: Client, tool: str, **arguments: Any) -> str:
    answer = await call(client, tool, **arguments)
    assert answer.cut is None
    return answer.text


async def tool_error(client: Client, tool: str, **arguments: Any) -> str:
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result.content
    return Answer(result.content).text


async def in_pages(client: Client, tool: str, **arguments: Any) -> list[str]:
    """Follows the note at the head of each answer that is cut."""
    pages, offset = [], 0
    while True:
        answer = await call(client, tool, offset=offset, **arguments)
        pages.append(answer.text)
        if not answer.cut:
            return pages
        offset = int(answer.cut.split(f"all {tool} with offset ")[1].split()[0])
