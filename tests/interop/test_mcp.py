"""The MCP server as a whole, driven by the official Python client: what it offers, and to whom."""

import json
import signal
import subprocess
from contextlib import asynccontextmanager

import anyio
import httpx2
import pytest
from mcp import MCPError

from harness import ALCOVECTL, TIMEOUT, eventually
from mcp_clients import call, connect, endpoint, over_http, over_stdio, text, tool_error

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:.*subscribe")]

READING = ["ahp_resource", "ahp_list", "ahp_stat", "ahp_find", "ahp_search"]
CHANGING = ["ahp_edit", "ahp_write", "ahp_mkdir", "ahp_move", "ahp_copy", "ahp_delete"]


@pytest.fixture(params=["legacy", "auto"])
def mode(request):
    return request.param


@pytest.fixture
def host(daemon):
    return daemon('users = "users.json"\nplugins = ["builtin:mem"]').start()


@asynccontextmanager
async def subscribed(host, mode, uri):
    """Subscribes to `uri`. Yields the client, and a function that waits for the next update and returns its URI."""
    if mode == "auto":
        async with over_stdio(host, mode) as client, client.listen(resource_subscriptions=[uri]) as events:

            async def update():
                return (await anext(events)).uri

            # The first update only says that the watch is open.
            assert await update() == uri
            yield client, update
    else:
        send, receive = anyio.create_memory_object_stream(100)
        with send, receive:
            async with over_stdio(host, mode, on_message=lambda message: send.send(message.params.uri)) as client:
                await client.subscribe_resource(uri)
                yield client, receive.receive


async def tool_names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


def token_for(host, *flags):
    return host.ctl("token", "create", *flags).stdout.strip()


async def test_it_writes_and_deletes_only_under_the_flag(host, mode):
    async with over_stdio(host, mode) as client:
        assert await tool_names(client) == READING
        for tool in CHANGING:
            with pytest.raises(MCPError, match="no tool"):
                await client.call_tool(tool, {"uri": "mem:///a", "text": "x"})
        assert await text(client, "ahp_list", uri="mem:///") == ""
    host.ctl("mkdir", "mem:///d")
    async with over_stdio(host, mode, "--write") as client:
        assert await tool_names(client) == READING + CHANGING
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
    async with over_stdio(host, mode, "--write", ALCOVE_TOKEN=token) as client:
        assert await text(client, "ahp_resource", uri="mem:///a") == "open"
        assert "mem:put" in await tool_error(client, "ahp_write", uri="mem:///a", text="mine")
        assert "file:get" in await tool_error(client, "ahp_resource", uri=host.config.as_uri())
        assert "-32008" in await tool_error(client, "ahp_resource", uri="mem:///none")
        assert "uri" in await tool_error(client, "ahp_resource")
        with pytest.raises(MCPError, match="file:get"):
            await client.read_resource(host.config.as_uri())
    async with over_stdio(host, mode, ALCOVE_TOKEN="wrong") as client:
        assert "token" in await tool_error(client, "ahp_resource", uri="mem:///a")


async def test_each_scheme_is_a_resource_that_leads_to_its_entries(host, mode):
    host.connect().write("mem:///a%20b", b"found")
    async with over_stdio(host, mode) as client:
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


async def test_annotations_say_which_tools_read_and_which_can_destroy(host, transport):
    async with connect(host, transport) as client:
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
    assert [name for name, hint in hints.items() if hint.read_only_hint] == READING
    destructive = [name for name, hint in hints.items() if hint.destructive_hint]
    assert destructive == ["ahp_edit", "ahp_write", "ahp_move", "ahp_delete"]


async def test_the_instructions_name_where_this_token_may_work(host, transport, mode, tmp_path):
    token = token_for(host, "--write", tmp_path / "repo", "--read", "mem:///notes")
    async with connect(host, transport, mode, token) as client:
        lines = client.instructions.splitlines()
        assert [line for line in lines if "://" in line] == [f"{tmp_path.as_uri()}/repo", "mem:///notes (read-only)"]
        assert "untrusted" in lines[-2] and lines[-1].startswith('mem: "')
        assert (await text(client, "ahp_list")).splitlines() == lines[1:]


async def test_a_model_finds_the_manifest_and_creates_a_record(daemon, transport):
    host = daemon('homes.path = "homes"\n[[plugins]]\nsource = "builtin:bot"\nallow.home = true').start()
    async with connect(host, transport) as client:
        assert "ahp_stat on bot:///" in client.instructions
        manifest = json.loads((await text(client, "ahp_stat", uri="bot:///")).split("manifest: ")[1])
        assert "name" in manifest["properties"]
        await text(client, "ahp_write", uri="bot:///", text='{"id": "ada", "name": "Ada"}')
        [name] = (await text(client, "ahp_list", uri="bot:///")).split()
        assert "Ada" in await text(client, "ahp_resource", uri=f"bot:///{name}")


async def test_uris_confine_the_server_with_a_token_that_ends_with_it(host, tmp_path):
    (repo := tmp_path / "repo").mkdir()
    (repo / ".env").write_text("key")
    (repo / "out").symlink_to(host.config)
    async with over_stdio(host, "auto", "--write", "--hide", "**/.env", str(repo)) as client:
        [token] = json.loads(host.ctl("token", "list", "--json").stdout)
        assert token["write"] == [repo.as_uri()] and token["expiresMs"]
        await text(client, "ahp_write", uri=f"{repo}/a", text="key")
        assert await text(client, "ahp_search", uri=str(tmp_path), pattern="key") == f"{repo.as_uri()}/a:1:key\n"
        for uri in [repo / ".env", repo / "out", host.config, "mem:///a"]:
            assert "-32009" in await tool_error(client, "ahp_resource", uri=str(uri))

        host.stop()
        host.start()
        assert await text(client, "ahp_resource", uri=f"{repo}/a") == "key"
        assert "-32009" in await tool_error(client, "ahp_resource", uri=str(host.config))
    eventually(lambda: token["name"] in host.log, "the audit log to name the token")
    eventually(lambda: host.ctl("token", "list").stdout == "", "the token to be revoked")


async def test_a_server_whose_token_is_revoked_makes_no_other(host):
    async with over_stdio(host, "auto", "mem:///") as client:
        [token] = json.loads(host.ctl("token", "list", "--json").stdout)
        assert token["read"] and not token["write"]
        host.ctl("token", "revoke", token["id"])
        assert "-32007" in await tool_error(client, "ahp_list", uri="mem:///")
        host.stop()
        host.start()
        assert "-32007" in await tool_error(client, "ahp_list", uri="mem:///")
        assert host.ctl("token", "list").stdout == ""


async def test_a_server_that_starts_before_its_daemon_is_confined_all_the_same(host):
    host.stop()
    async with over_stdio(host, "auto", "mem:///") as client:
        assert "ahp_list with no uri" in client.instructions
        host.start()
        assert await text(client, "ahp_list", uri="mem:///") == ""
        assert "-32009" in await tool_error(client, "ahp_resource", uri=str(host.config))


async def test_a_token_that_ends_within_the_day_can_confine_a_server_too(host):
    async with over_stdio(host, "auto", "mem:///a", ALCOVE_TOKEN=token_for(host, "--ttl", "1h")) as client:
        assert "mem:///a" in client.instructions


def test_a_signal_ends_the_token_too(host):
    with subprocess.Popen([ALCOVECTL, "mcp", "mem:///"], env=host.env, stdin=subprocess.PIPE) as server:
        eventually(lambda: host.ctl("token", "list").stdout, "the token to be made")
        server.send_signal(signal.SIGTERM)
        assert server.wait(TIMEOUT) == 0
    assert host.ctl("token", "list").stdout == ""


def test_only_the_operators_token_with_no_uri_is_warned_of(host):
    def stderr(*arguments, **variables):
        return host.ctl("mcp", *arguments, input="", check=False, env=host.env | variables).stderr

    assert "operator's token" in stderr()
    assert "operator's token" in stderr("--hide", ".env")
    assert "operator's token" not in stderr("mem:///")
    assert "operator's token" not in stderr(ALCOVE_TOKEN=token_for(host, "--read", "mem:///"))
    assert "nothing serves the scheme" in stderr("none:///")


async def test_over_http_each_request_has_its_own_tokens_access(host, mode):
    host.connect().write("mem:///a", b"open")
    token = token_for(host, "--read", "mem:///", "--name", "reader")
    async with over_http(host, mode, token) as reader, over_http(host, mode, host.token) as operator:
        assert await tool_names(reader) == READING
        await text(operator, "ahp_write", uri="mem:///b", text="new")
        assert (await call(reader, "ahp_resource", uri="mem:///b")).text == "new"
        assert "file:get" in await tool_error(reader, "ahp_resource", uri=host.config.as_uri())
    eventually(lambda: 'refused who="operator" token="reader"' in host.log, "the audit log to show the refusal")


def post(host, body, **headers):
    headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"} | headers
    return httpx2.post(endpoint(host), content=body, headers=headers, trust_env=False, timeout=TIMEOUT)


def test_over_http_a_stranger_and_a_bad_request_are_refused(host):
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    bearer = f"Bearer {host.token}"
    assert post(host, request, Authorization=bearer, Host="alcove.example").status_code == 200
    for headers in [{}, {"Authorization": "Bearer wrong"}]:
        refused = post(host, request, **headers)
        assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert post(host, "{", Authorization=bearer).is_client_error
    assert post(host, request + " " * (2 << 20), Authorization=bearer).status_code == 413

    token = json.loads(host.ctl("token", "create", "--json").stdout)
    host.ctl("token", "revoke", token["id"])
    assert post(host, request, Authorization=f"Bearer {token['token']}").status_code == 401


def test_over_http_a_web_page_needs_a_token_even_where_nobody_else_does(daemon):
    host = daemon("", "--without-connection-token")
    (host.data_dir / "token").touch()
    host.start()
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    assert post(host, request).status_code == 200
    assert post(host, request, Origin="https://example.org").status_code == 403


async def test_over_http_a_subscription_is_told_of_a_change_and_ends_with_its_token(host):
    token = json.loads(host.ctl("token", "create", "--read", "mem:///", "--json").stdout)
    async with (
        over_http(host, "auto", token["token"]) as client,
        client.listen(resource_subscriptions=["mem:///"]) as events,
    ):
        assert (await anext(events)).uri == "mem:///"
        host.connect().write("mem:///a", b"new")
        assert (await anext(events)).uri == "mem:///"
        host.ctl("token", "revoke", token["id"])
        assert [event async for event in events] == []
