"""`alcove provider push`, `add`, `list` and `remove`."""

import hashlib
import json
import os
import pty
import signal
import subprocess
import termios
import tomllib
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from authoring import ROGUE, SLOPPY, declare
from depots import LOGIN, https_server, registry
from harness import ALCOVE, PATIENCE, eventually

CONFIG = """\
# Mine, and not to be lost.
paths = ["."]  # where clients start

# Scratch space.
[[plugins]]
source = "builtin:mem"  # gone at a restart
"""


@pytest.fixture
def site(daemon):
    return daemon(CONFIG)


@pytest.fixture
def notes(tmp_path):
    return declare(SLOPPY, tmp_path / "notes.wasm", "notes", "home")


def digest(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def provider(site, *arguments, **options):
    return site.alcove("provider", *arguments, stdin=subprocess.DEVNULL, **options)


def entry(site):
    return tomllib.loads(site.config.read_text())["plugins"][-1]


def refusal(site, *arguments, **options):
    """Of a command that must fail, and change nothing."""

    def state():
        return site.config.read_bytes(), sorted(site.data_dir.glob("plugins/*"))

    before, done = state(), provider(site, *arguments, check=False, **options)
    assert done.returncode == 1 and state() == before
    return done.stdout + done.stderr


def at_a_terminal(site, answer, *arguments, **variables):
    """What the terminal shows."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    os.write(ours, answer)
    command, env, shown = [ALCOVE, "provider", *arguments], site.env | {"TERM": "xterm"} | variables, b""
    with subprocess.Popen(command, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
        os.close(ours)
        assert process.wait(PATIENCE) == 0, shown
    return shown.decode()


@contextmanager
def pushed(site, component):
    with registry(site.folder) as address:
        advice = provider(site, "push", component, f"{address}/ana/notes:1.0").stdout
        yield address, advice.split("alcove provider ")[1].split()


def test_what_is_pushed_is_added_served_listed_and_removed(site, notes):
    with pushed(site, notes) as (address, add):
        accept = {"Accept": "application/vnd.oci.image.manifest.v1+json"}
        request = Request(f"http://{address}/v2/ana/notes/manifests/1.0", headers=accept)
        manifest = json.load(build_opener(ProxyHandler({})).open(request))
        assert "asks for home" in provider(site, *add, "--yes").stdout
    assert manifest["config"]["mediaType"] == "application/vnd.wasm.config.v0+json"
    assert [(layer["mediaType"], layer["digest"]) for layer in manifest["layers"]] == [
        ("application/wasm", f"sha256:{digest(notes)}")
    ]
    stored = site.data_dir / f"plugins/{digest(notes)}.wasm"
    assert entry(site) == {"source": str(stored), "scheme": "notes", "sha256": digest(notes), "allow": {"home": True}}
    assert site.config.read_text().startswith(CONFIG)

    client = site.start().connect()
    client.write("notes:///todo", b"milk")
    assert client.read("notes:///todo") == b"milk"
    assert [line.split()[0] for line in provider(site, "list").stdout.splitlines()] == ["mem", "notes"]
    assert json.loads(provider(site, "list", "--json").stdout)[1]["sha256"] == digest(notes)
    provider(site, "remove", "notes")
    assert site.config.read_text() == CONFIG
    assert "no plugin" in refusal(site, "remove", "notes")


def test_a_registry_that_wants_a_login_gets_it(site, notes):
    with registry(site.folder, wants_login=True) as address:
        reference, signed_in = f"{address}/ana/notes:1.0", site.env | LOGIN
        assert "ALCOVE_REGISTRY_USER" in refusal(site, "push", notes, reference)
        provider(site, "push", notes, reference, env=signed_in)
        assert "ALCOVE_REGISTRY_USER" in refusal(site, "add", f"oci://{reference}")
        provider(site, "add", f"oci://{reference}", env=signed_in)
    assert entry(site)["sha256"] == digest(notes)


def test_a_registry_that_fails_changes_nothing(site, notes):
    with pushed(site, notes) as (address, add):
        assert digest(notes) in refusal(site, *add[:2], "--sha256", "0" * 64)
        assert "manifest unknown" in refusal(site, "add", f"oci://{address}/ana/notes:2.0")
        [blob] = site.folder.glob(f"docker/**/blobs/**/{digest(notes)}/data")
        blob.write_bytes(notes.read_bytes().replace(b'["notes"]', b'["votes"]'))
        assert "digest" in refusal(site, *add[:2])
    assert "Connection refused" in refusal(site, *add)
    assert "Connection refused" in refusal(site, "push", notes, f"{address}/ana/notes:1.1")


def test_a_download_is_added_only_when_it_is_sound(site, notes):
    with https_server(site.folder, notes.read_bytes()) as (origin, certificate):
        assert "certificate" in refusal(site, "add", f"{origin}/notes.wasm")
        site.env["SSL_CERT_FILE"] = str(certificate)
        assert "broke off" in refusal(site, "add", f"{origin}/cut.wasm")
        assert "404" in refusal(site, "add", f"{origin}/none.wasm")
        assert "not to https" in refusal(site, "add", f"{origin}/to-http")
        assert digest(notes) in refusal(site, "add", f"{origin}/notes.wasm", "--sha256", "0" * 64)
        shown = at_a_terminal(site, b"y\n", "add", f"{origin}/latest", "--sha256", digest(notes))
    assert f"/{notes.stat().st_size / 1024:.2f} KiB" in shown and "[y/N]" in shown
    assert (entry(site)["sha256"], entry(site)["allow"]) == (digest(notes), {"home": True})


def test_nothing_is_granted_without_a_yes(site, notes):
    assert "not granted: home" in provider(site, "add", notes).stdout
    assert "allow" not in entry(site)
    provider(site, "remove", "notes")
    assert "not granted: home" in at_a_terminal(site, b"\n", "add", notes)
    assert "allow" not in entry(site)


def test_a_yes_grants_all_but_what_only_the_operator_can_fill_in(site, tmp_path):
    asks = ["caller_home", "team:web", "http:https://api.example.com", "dir:/etc", "env:KEY"]
    printed = provider(site, "add", declare(SLOPPY, tmp_path / "a.wasm", "greedy", *asks), "--yes").stdout
    assert "not granted: dir:/etc" in printed and "not granted: env:KEY" in printed
    assert entry(site)["allow"] == {
        "caller_home": True,
        "teams": {"web": {"reads": ["."], "writes": ["."]}},
        "http": [{"origin": "https://api.example.com"}],
    }
    site.config.write_text(site.config.read_text() + 'teams."ops" = { reads = ["."] }\nenv."KEY" = "VALUE"\n')
    assert sorted(entry(site)["allow"]["teams"]) == ["ops", "web"]
    assert "2 plugins load" in site.alcove("serve", "--check").stdout


def test_the_line_for_a_second_directory_keeps_the_first(site, notes, tmp_path_factory):
    provider(site, "add", notes, "--yes")
    first = {"host": str(tmp_path_factory.mktemp("first")), "guest": "/first", "write": True}
    mount = f'dirs = [{{ host = "{first["host"]}", guest = "/first", write = true }}]\n'
    site.config.write_text(site.config.read_text() + mount)
    printed = provider(site, "add", declare(SLOPPY, notes, "notes", "dir:/second"), "--yes").stdout
    assert "keeps home without asking" in printed and "keeps dir-write:/first without asking" in printed
    line = printed.split("put under its allow: ")[1].splitlines()[0]
    assert tomllib.loads(line)["dirs"] == [first, {"host": "/second", "guest": "/second", "write": False}]


def test_an_upgrade_that_asks_for_more_waits_while_the_old_one_serves(site, notes, tmp_path):
    provider(site, "add", notes, "--yes")
    site.config.write_text(site.config.read_text().replace('scheme = "notes"', 'scheme = "notes"  # ours'))
    client = site.start().connect()
    client.write("notes:///todo", b"milk")

    greedy = declare(ROGUE, tmp_path / "greedy.wasm", "notes", "caller_home")
    printed = refusal(site, "add", greedy)
    assert "asks for caller_home (new)" in printed and "no longer asks for home" in printed and "--yes" in printed
    assert client.read("notes:///todo") == b"milk"

    modest = declare(ROGUE, tmp_path / "modest.wasm", "notes", "home")
    assert "SIGHUP" in provider(site, "add", modest).stdout
    site.process.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded" in site.log, "the reload")
    assert client.read("notes://ok") == b"ok"

    assert "start the daemon again" in provider(site, "add", greedy, "--yes").stdout
    assert entry(site)["sha256"] == digest(greedy) and entry(site)["allow"]["caller_home"]
    assert site.config.read_text().startswith(CONFIG) and "# ours" in site.config.read_text()


def test_only_the_operator_gives_a_plugin_a_bundled_scheme(site, tmp_path):
    impostor = declare(SLOPPY, tmp_path / "impostor.wasm", "mem")
    assert "--scheme" in refusal(site, "add", impostor, "--yes")
    provider(site, "add", impostor, "--scheme", "other")
    assert entry(site)["scheme"] == "other"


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
def test_a_config_is_edited_in_the_form_that_it_has(site, notes, config):
    site.config.unlink() if config is None else site.config.write_bytes(config.encode())
    provider(site, "add", notes, "--yes")
    assert "plugins load" in site.alcove("serve", "--check").stdout
    assert provider(site, "list").stdout.splitlines()[-1].startswith("notes ")
    text, before = site.config.read_bytes().decode(), (config or "").lstrip("\ufeff")
    assert text.startswith(before[:6]) and text.count("# kept") == before.count("# kept")
    assert text.count("\r\n") == (text.count("\n") if "\r" in before else 0)


def test_removing_the_first_entry_leaves_the_heading_on_top(daemon):
    rest = '[[plugins]]\nsource = "builtin:zip"\n'
    site = daemon(f'# About this file.\n\n[[plugins]]\nsource = "builtin:mem"\n\n# Archives.\n{rest}')
    provider(site, "remove", "mem")
    assert site.config.read_text() == f"# About this file.\n\n# Archives.\n{rest}"
