"""What a coding agent does, through the official Python and TypeScript clients on both transports."""

import json
import shutil
from pathlib import Path

import anyio
import pytest

from authoring import AUTHORING
from harness import ALCOVECTL, HOME_AND_MEM, REPOSITORY, TOOLS, run
from mcp_clients import call, connect, endpoint

pytestmark = pytest.mark.anyio

SCRIPT = Path(__file__).with_name("mcp_calls.mjs")

# A source file of 220 KB, with the symbol in its middle.
SOURCE = "".join(
    f"fn helper_{number}(value: u32) -> u32 {{\r\n    value + {number}\r\n}}\r\n\r\n" for number in range(3700)
)
SYMBOL_LINE = 4 * 2000 + 1


@pytest.fixture
def host(daemon):
    return daemon(HOME_AND_MEM).start()


@pytest.fixture(params=["file", "home"])
def root(request, host, tmp_path):
    """A copy of this project's runtime, with `SOURCE` in it."""
    shutil.copytree(REPOSITORY / "runtime/src", tree := tmp_path / "tree")
    (tree / "host/helpers.rs").write_bytes(SOURCE.encode())
    if request.param == "file":
        return tree.as_uri()
    host.ctl("sync", tree, "home:///tree")
    return "home:///tree"


def with_typescript(host, transport, root, calls, tmp_path, resource=None):
    shutil.copy(SCRIPT, tmp_path)
    (tmp_path / "node_modules").symlink_to(TOOLS / "mcp_clients/node_modules")
    server = {"command": str(ALCOVECTL), "args": ["mcp", "--write", root]}
    if transport == "http":
        server = {"url": endpoint(host), "token": host.ctl("token", "create", "--write", root).stdout.strip()}
    job = json.dumps({"server": server, "calls": calls, "resource": resource})
    output = json.loads(run("node", tmp_path / SCRIPT.name, job, env=host.env).stdout)
    assert root in output["instructions"]
    return output["results"]


async def with_python(host, transport, mode, root, calls):
    token = host.ctl("token", "create", "--write", root).stdout.strip()
    async with connect(host, transport, mode, token) as client:
        results = [await client.call_tool(call["name"], call["arguments"]) for call in calls]
    return [result.model_dump(mode="json", by_alias=True, exclude_none=True) for result in results]


@pytest.mark.parametrize("sdk", ["python-legacy", "python-auto", "typescript"])
async def test_five_steps_of_an_agent_take_five_calls_and_under_8_kb(host, transport, root, sdk, tmp_path):
    uri = f"{root}/host/helpers.rs"
    edits = [{"old": "fn helper_2000(", "new": "fn doubled("}, {"old": "value + 2000\n", "new": "value * 2\n"}]
    steps = {
        "ahp_search": {"uri": root, "pattern": r"fn helper_2000\b"},
        "ahp_resource": {"uri": uri, "line": SYMBOL_LINE, "lines": 40},
        "ahp_edit": {"uri": uri, "edits": edits},
        "ahp_mkdir": {"uri": f"{root}/support"},
        "ahp_move": {"source": uri, "destination": f"{root}/support/numbers.rs"},
    }
    calls = [{"name": name, "arguments": arguments} for name, arguments in steps.items()]
    if sdk == "typescript":
        results = with_typescript(host, transport, root, calls, tmp_path)
    else:
        results = await with_python(host, transport, sdk.removeprefix("python-"), root, calls)

    assert not any(result.get("isError") for result in results), results
    found, read, diff, *_ = (result["content"][0]["text"] for result in results)
    assert found == f"{uri}:{SYMBOL_LINE}:fn helper_2000(value: u32) -> u32 {{\n"
    assert read == "".join(SOURCE.splitlines(keepends=True)[SYMBOL_LINE - 1 :][:40])
    assert "\n+fn doubled(value: u32) -> u32 {\n" in diff and "\n+    value * 2\n" in diff
    edited = SOURCE.replace("fn helper_2000(", "fn doubled(").replace("value + 2000\r", "value * 2\r")
    assert host.connect().read(f"{root}/support/numbers.rs") == edited.encode()
    assert "helpers.rs" not in host.connect().names(f"{root}/host")

    size = len(json.dumps([calls, results]))
    print(f"The five calls and their results have {size} bytes.")
    assert size < 8000


def test_the_typescript_client_keeps_its_server_after_a_read_of_8_mib(host, transport, tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / "large").write_bytes(bytes(8 << 20))
    root, calls = folder.as_uri(), [{"name": "ahp_list", "arguments": {"uri": folder.as_uri()}}]
    refusal, listing = with_typescript(host, transport, root, calls, tmp_path, resource=f"{root}/large")
    assert "larger than 5 MiB" in refusal["error"]
    assert listing["content"][0]["text"] == "large\n"


async def test_twenty_clients_edit_one_file_and_every_edit_is_there(host, root):
    uri, clients, rounds = f"{root}/shared.txt", 20, 5
    host.connect().write(uri, "".join(f"client {number}: 0\n" for number in range(clients)).encode())
    connected, start = [], anyio.Event()

    async def edit_own_line(number):
        async with connect(host, ["stdio", "http"][number % 2]) as client:
            connected.append(number)
            if len(connected) == clients:
                start.set()
            await start.wait()
            for count in range(rounds):
                edit = {"old": f"client {number}: {count}\n", "new": f"client {number}: {count + 1}\n"}
                await call(client, "ahp_edit", uri=uri, edits=[edit])

    async with anyio.create_task_group() as group:
        for number in range(clients):
            group.start_soon(edit_own_line, number)
    assert host.connect().read(uri).decode() == "".join(f"client {number}: {rounds}\n" for number in range(clients))


def test_the_typescript_clients_script_passes_eslint(tmp_path):
    shutil.copy(SCRIPT, tmp_path)
    (tmp_path / "node_modules").symlink_to(AUTHORING / "node_modules")
    (tmp_path / "eslint.config.mjs").write_text('import js from "@eslint/js"; export default [js.configs.recommended];')
    run(tmp_path / "node_modules/.bin/eslint", SCRIPT.name, cwd=tmp_path)
