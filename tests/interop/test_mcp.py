"""`alcovectl mcp`, driven by the official Python client on both the legacy and the 2026 version of the protocol."""

import base64
import re
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import Client, MCPError, StdioServerParameters

from harness import ALCOVECTL, TIMEOUT

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:.*subscribe")]

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["legacy", "auto"])
def mode(request):
    return request.param


@pytest.fixture
def host(daemon):
    return daemon('users = "users.json"\nplugins = ["builtin:mem"]').start()


@asynccontextmanager
async def mcp_client(host, mode, *flags, on_message=None, **variables):
    server = StdioServerParameters(command=str(ALCOVECTL), args=["mcp", *flags], env=host.env | variables)
    with anyio.fail_after(TIMEOUT):
        async with Client(server, mode=mode, message_handler=on_message) as client:
            assert (client.protocol_version >= "2026") == (mode == "auto")
            yield client


@asynccontextmanager
async def subscribed(host, mode, uri):
    """Subscribes to `uri`. Yields the client, and a function that waits for the next update and returns its URI."""
    if mode == "auto":
        async with mcp_client(host, mode) as client, client.listen(resource_subscriptions=[uri]) as events:

            async def update():
                return (await anext(events)).uri

            # The first update only says that the watch is open.
            assert await update() == uri
            yield client, update
    else:
        send, receive = anyio.create_memory_object_stream(100)
        with send, receive:
            async with mcp_client(host, mode, on_message=lambda message: send.send(message.params.uri)) as client:
                await client.subscribe_resource(uri)
                yield client, receive.receive


async def blocks(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.content


async def text(client, tool, **arguments):
    [block] = await blocks(client, tool, **arguments)
    return block.text


async def tool_error(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def test_text_images_and_other_bytes_each_come_in_their_form(host, mode, tmp_path):
    for name, content in {"a.txt": "café\r\n".encode(), "a.png": PNG, "a.bin": b"\xff\0"}.items():
        (tmp_path / name).write_bytes(content)
    async with mcp_client(host, mode) as client:
        assert await text(client, "ahp_resource", uri=f"file://{tmp_path}/a.txt") == "café\r\n"
        [image] = await blocks(client, "ahp_resource", uri=f"file://{tmp_path}/a.png")
        assert (image.type, image.mime_type, base64.b64decode(image.data)) == ("image", "image/png", PNG)
        [other] = await blocks(client, "ahp_resource", uri=f"file://{tmp_path}/a.bin")
        assert (other.type, base64.b64decode(other.resource.blob)) == ("resource", b"\xff\0")


async def in_pieces(client, tool, uri):
    pieces, offset = [], 0
    while True:
        piece, *note = await blocks(client, tool, uri=uri, offset=offset)
        pieces.append(piece.text)
        if not note:
            return pieces
        offset = int(re.search(rf"Call {tool} with offset (\d+)", note[0].text)[1])


async def test_a_long_answer_is_cut_and_says_how_to_go_on(host, mode, tmp_path):
    whole, names = "€uro " * 30_000, [f"{number:04}" for number in range(1500)]
    host.connect().write("mem:///long", whole.encode())
    (folder := tmp_path / "crowded").mkdir()
    for name in names:
        (folder / name).touch()
    async with mcp_client(host, mode) as client:
        pieces = await in_pieces(client, "ahp_resource", "mem:///long")
        assert len(pieces) == 4 and "".join(pieces) == whole
        pieces = await in_pieces(client, "ahp_list", folder.as_uri())
        assert len(pieces) == 2 and "".join(pieces).split() == names


async def test_it_writes_and_deletes_only_under_the_flag(host, mode):
    async with mcp_client(host, mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["ahp_resource", "ahp_list"]
        for tool in ["ahp_write", "ahp_delete"]:
            with pytest.raises(MCPError, match="no tool"):
                await client.call_tool(tool, {"uri": "mem:///a", "text": "x"})
        assert await text(client, "ahp_list", uri="mem:///") == ""
    host.ctl("mkdir", "mem:///d")
    async with mcp_client(host, mode, "--write") as client:
        assert [tool.name for tool in (await client.list_tools()).tools][2:] == ["ahp_write", "ahp_delete"]
        await text(client, "ahp_write", uri="mem:///a", text="one")
        await text(client, "ahp_write", uri="mem:///a", text=" two", append=True)
        assert "takes no `offset`" in await tool_error(client, "ahp_write", uri="mem:///a", text="x", offset=3)
        assert host.connect().read("mem:///a") == b"one two"
        assert await text(client, "ahp_list", uri="mem:///") == "d/\na\n"
        await text(client, "ahp_delete", uri="mem:///a")
        await text(client, "ahp_write", uri="mem:///d/b", text="three")
        assert "-32009" in await tool_error(client, "ahp_delete", uri="mem:///d")
        await text(client, "ahp_delete", uri="mem:///d", recursive=True)
    assert host.connect().names("mem:///") == []


async def test_refusals_are_tool_errors_and_the_grants_of_its_token_apply(host, mode):
    host.alcove("role", "add", "reader", "--grant", "mem:read")
    host.alcove("user", "add", "ana", "--role", "reader")
    token = host.alcove("user", "token", "ana").stdout.strip()
    host.connect().write("mem:///a", b"open")
    async with mcp_client(host, mode, "--write", ALCOVE_TOKEN=token) as client:
        assert await text(client, "ahp_resource", uri="mem:///a") == "open"
        assert "mem:put" in await tool_error(client, "ahp_write", uri="mem:///a", text="mine")
        assert "file:get" in await tool_error(client, "ahp_resource", uri=host.config.as_uri())
        assert "-32008" in await tool_error(client, "ahp_resource", uri="mem:///none")
        assert "uri" in await tool_error(client, "ahp_resource")
        with pytest.raises(MCPError, match="file:get"):
            await client.read_resource(host.config.as_uri())
    async with mcp_client(host, mode, ALCOVE_TOKEN="wrong") as client:
        assert "token" in await tool_error(client, "ahp_resource", uri="mem:///a")


async def test_each_scheme_is_a_resource_that_leads_to_its_entries(host, mode):
    host.connect().write("mem:///a%20b", b"found")
    async with mcp_client(host, mode) as client:
        roots = {resource.name: resource.uri for resource in (await client.list_resources()).resources}
        assert roots.keys() >= {"file", "mem"}
        [listing] = (await client.read_resource(roots["mem"])).contents
        assert (listing.mime_type, listing.text) == ("text/uri-list", "mem:///a%20b\r\n")
        assert (await client.read_resource(listing.text.strip())).contents[0].text == "found"


@pytest.mark.parametrize("uri", ["mem://", "mem:///a"])
async def test_a_subscription_is_told_of_a_change(host, mode, uri):
    writer = host.connect()
    writer.write("mem:///a", b"old")
    async with subscribed(host, mode, uri) as (client, update):
        await client.read_resource("mem:///a")
        writer.write("mem:///a", b"new")
        assert await update() == uri
        assert (await client.read_resource("mem:///a")).contents[0].text == "new"


async def test_tools_and_subscriptions_outlast_a_restart_of_the_daemon(host, mode):
    async with subscribed(host, mode, "mem://") as (client, update):
        host.stop()
        assert "alcove serve" in await tool_error(client, "ahp_list", uri="mem:///")
        host.start()
        # The server cannot know what changed while the daemon was down, so it reports an update.
        assert await update() == "mem://"
        host.connect().write("mem:///a", b"back")
        assert await update() == "mem://"
        assert await text(client, "ahp_resource", uri="mem:///a") == "back"
