"""`alcove provider push`, `add`, `list` and `remove`."""

import json
import tomllib
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from authoring import ROGUE, SLOPPY, declare
from component_servers import https_server, registry
from harness import Refused
from shipping import at_a_terminal, digest, entry, provider, refusal

CONFIG = """\
# Mine, and not to be lost.
paths = ["."]  # where clients start

# Scratch space.
[[plugins]]
source = "builtin:mem"  # gone at a restart
"""


@pytest.fixture
def host(daemon, tmp_path):
    return daemon(CONFIG, DOCKER_CONFIG=tmp_path / "no-logins")


@pytest.fixture
def notes(tmp_path):
    return declare(SLOPPY, tmp_path / "notes.wasm", "notes", "home")


@contextmanager
def pushed(host, component):
    with registry(host.folder) as address:
        advice = provider(host, "push", component, f"{address}/ana/notes:1.0").stdout
        yield address, advice.split("alcove provider ")[1].split()


def test_what_is_pushed_is_added_served_listed_and_removed(host, notes):
    with pushed(host, notes) as (address, add):
        accept = {"Accept": "application/vnd.oci.image.manifest.v1+json"}
        request = Request(f"http://{address}/v2/ana/notes/manifests/1.0", headers=accept)
        manifest = json.load(build_opener(ProxyHandler({})).open(request))
        assert "asks for home" in provider(host, *add, "--yes").stdout
    assert manifest["config"]["mediaType"] == "application/vnd.wasm.config.v0+json"
    assert [(layer["mediaType"], layer["digest"]) for layer in manifest["layers"]] == [
        ("application/wasm", f"sha256:{digest(notes)}")
    ]
    stored = host.data_dir / f"plugins/{digest(notes)}.wasm"
    assert entry(host) == {"source": str(stored), "scheme": "notes", "sha256": digest(notes), "allow": {"home": True}}
    assert host.config.read_text().startswith(CONFIG)

    client = host.start().connect()
    client.write("notes:///todo", b"milk")
    assert client.read("notes:///todo") == b"milk"
    assert [line.split()[0] for line in provider(host, "list").stdout.splitlines()] == ["mem", "notes"]
    assert json.loads(provider(host, "list", "--json").stdout)[1]["sha256"] == digest(notes)
    assert "the running daemon has taken it up" in provider(host, "remove", "notes").stdout
    with pytest.raises(Refused, match="nothing serves"):
        client.read("notes:///todo")
    assert host.config.read_text() == CONFIG
    assert "no plugin" in refusal(host, "remove", "notes")


def test_a_registry_that_fails_changes_nothing(host, notes):
    with pushed(host, notes) as (address, add):
        assert digest(notes) in refusal(host, *add[:2], "--sha256", "0" * 64)
        assert "manifest unknown" in refusal(host, "add", f"oci://{address}/ana/notes:2.0")
        [blob] = host.folder.glob(f"docker/**/blobs/**/{digest(notes)}/data")
        blob.write_bytes(notes.read_bytes().replace(b'["notes"]', b'["votes"]'))
        assert "digest" in refusal(host, *add[:2])
    assert "Connection refused" in refusal(host, *add)
    assert "Connection refused" in refusal(host, "push", notes, f"{address}/ana/notes:1.1")


def test_a_download_is_added_only_when_it_is_sound(host, notes):
    with https_server(host.folder, notes.read_bytes()) as (origin, certificate):
        assert "certificate" in refusal(host, "add", f"{origin}/notes.wasm")
        host.env["SSL_CERT_FILE"] = str(certificate)
        assert "broke off" in refusal(host, "add", f"{origin}/cut.wasm")
        assert "404" in refusal(host, "add", f"{origin}/none.wasm")
        assert "not to https" in refusal(host, "add", f"{origin}/to-http")
        assert digest(notes) in refusal(host, "add", f"{origin}/notes.wasm", "--sha256", "0" * 64)
        shown = at_a_terminal(host, b"y\n", "add", f"{origin}/latest", "--sha256", digest(notes))
    assert f"/{notes.stat().st_size / 1024:.2f} KiB" in shown and "[y/N]" in shown
    assert (entry(host)["sha256"], entry(host)["allow"]) == (digest(notes), {"home": True})


def test_nothing_is_granted_without_a_yes(host, notes):
    assert "not granted: home" in provider(host, "add", notes).stdout
    assert "allow" not in entry(host)
    provider(host, "remove", "notes")
    assert "not granted: home" in at_a_terminal(host, b"\n", "add", notes)
    assert "allow" not in entry(host)


def test_a_yes_grants_all_but_what_only_the_operator_can_fill_in(host, tmp_path):
    asks = ["caller_home", "team:web", "http:https://api.example.com", "dir:/etc", "env:KEY"]
    printed = provider(host, "add", declare(SLOPPY, tmp_path / "a.wasm", "greedy", *asks), "--yes").stdout
    assert "not granted: dir:/etc" in printed and "not granted: env:KEY" in printed
    assert entry(host)["allow"] == {
        "caller_home": True,
        "teams": {"web": {"reads": ["."], "writes": ["."]}},
        "http": [{"origin": "https://api.example.com"}],
    }
    host.config.write_text(host.config.read_text() + 'teams."ops" = { reads = ["."] }\nenv."KEY" = "VALUE"\n')
    assert sorted(entry(host)["allow"]["teams"]) == ["ops", "web"]
    assert "2 plugins load" in host.alcove("serve", "--check").stdout


def test_the_line_for_a_second_directory_keeps_the_first(host, notes, tmp_path_factory):
    provider(host, "add", notes, "--yes")
    first = {"host": str(tmp_path_factory.mktemp("first")), "guest": "/first", "write": True}
    mount = f'dirs = [{{ host = "{first["host"]}", guest = "/first", write = true }}]\n'
    host.config.write_text(host.config.read_text() + mount)
    printed = provider(host, "add", declare(SLOPPY, notes, "notes", "dir:/second"), "--yes").stdout
    assert "keeps home without asking" in printed and "keeps dir-write:/first without asking" in printed
    line = printed.split("put under its allow: ")[1].splitlines()[0]
    assert tomllib.loads(line)["dirs"] == [first, {"host": "YOUR_DIRECTORY", "guest": "/second", "write": False}]


def test_an_upgrade_that_asks_for_more_waits_while_the_old_one_serves(host, notes, tmp_path):
    provider(host, "add", notes, "--yes")
    host.config.write_text(host.config.read_text().replace('scheme = "notes"', 'scheme = "notes"  # ours'))
    client = host.start().connect()
    client.write("notes:///todo", b"milk")

    greedy = declare(ROGUE, tmp_path / "greedy.wasm", "notes", "caller_home")
    printed = refusal(host, "add", greedy)
    assert "asks for caller_home (new)" in printed and "no longer asks for home" in printed and "--yes" in printed
    assert client.read("notes:///todo") == b"milk"

    modest = declare(ROGUE, tmp_path / "modest.wasm", "notes", "home")
    assert "the running daemon has taken it up" in provider(host, "add", modest).stdout
    assert client.read("notes://ok") == b"ok"

    with pytest.raises(Refused, match="not granted caller_home"):
        client.read("notes://read-home?todo")
    assert "the running daemon has taken it up" in provider(host, "add", greedy, "--yes").stdout
    client.write("notes://write-home?todo", b"eggs")
    assert client.read("notes://read-home?todo") == b"eggs"
    assert entry(host)["sha256"] == digest(greedy) and entry(host)["allow"]["caller_home"]
    assert host.config.read_text().startswith(CONFIG) and "# ours" in host.config.read_text()


def test_only_the_operator_gives_a_plugin_a_bundled_scheme(host, tmp_path):
    impostor = declare(SLOPPY, tmp_path / "impostor.wasm", "mem")
    assert "--scheme" in refusal(host, "add", impostor, "--yes")
    provider(host, "add", impostor, "--scheme", "other")
    assert entry(host)["scheme"] == "other"


@pytest.mark.parametrize(
    "config",
    [
        None,
        '# kept\nplugins = ["builtin:mem"]\n',
        '# kept\nplugins = [\n  "builtin:mem",  # kept too\n]\n\n[limits]\n',
        '\ufeff# kept\r\n[[plugins]]\r\nsource = "builtin:mem"',
        "# kept\n",
    ],
)
def test_a_config_is_edited_in_the_form_that_it_has(host, notes, config):
    host.config.unlink() if config is None else host.config.write_bytes(config.encode())
    provider(host, "add", notes, "--yes")
    assert "plugins load" in host.alcove("serve", "--check").stdout
    assert provider(host, "list").stdout.splitlines()[-1].startswith("notes ")
    text, before = host.config.read_bytes().decode(), (config or "").lstrip("\ufeff")
    assert text.startswith(before[:6]) and text.count("# kept") == before.count("# kept")
    assert text.count("\r\n") == (text.count("\n") if "\r" in before else 0)


def test_removing_the_first_entry_leaves_the_heading_on_top(daemon):
    rest = '[[plugins]]\nsource = "builtin:zip"\n'
    host = daemon(f'# About this file.\n\n[[plugins]]\nsource = "builtin:mem"\n\n# Archives.\n{rest}')
    provider(host, "remove", "mem")
    assert host.config.read_text() == f"# About this file.\n\n# Archives.\n{rest}"
