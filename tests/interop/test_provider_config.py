"""The config that `alcove provider add` asks for, and the grants that it leaves as they are."""

import json
import tomllib

import pytest

from authoring import ROGUE, SLOPPY, declare, inspect
from harness import ALCOVE, run
from shipping import at_a_terminal, entry, provider, refusal, with_schema

SCHEMA = {
    "required": ["url", "port", "mode", "login"],
    "properties": {
        "url": {"type": "string", "title": "The server", "description": "Its \x1b[2Jaddress"},
        "port": {"type": "integer", "maximum": 65535},
        "mode": {"enum": ["fast", "safe"], "default": "safe"},
        "login": {"required": ["user"], "properties": {"user": {"type": "string"}}},
        "tags": {"type": "array"},
    },
}
CONFIG = {"url": "https://git.example.com/api", "port": 8080, "mode": "safe", "login": {"user": "007"}}
FLAGS = ["--set=url=https://git.example.com/api", "--set=port=8080", "--set=mode=safe", "--set=login.user=007"]
ORIGIN = {"http": [{"origin": "https://git.example.com"}]}
END_OF_INPUT = b"\x04"


@pytest.fixture
def host(daemon):
    return daemon("# Mine.\n")


@pytest.fixture
def forge(tmp_path):
    return with_schema(ROGUE, tmp_path / "forge.wasm", SCHEMA, "http:config.url")


def test_inspect_shows_the_schema(forge):
    assert inspect(forge)["config_schema"] == SCHEMA and inspect(SLOPPY)["config_schema"] is None
    rows = dict(line.split(maxsplit=1) for line in run(ALCOVE, "provider", "inspect", forge).stdout.splitlines())
    assert json.loads(rows["config_schema"]) == SCHEMA


def test_declare_refuses_a_schema_that_could_not_be_loaded(tmp_path):
    with pytest.raises(AssertionError, match=r"config_schema is more than 32 deep, or has a \$ref cycle"):
        with_schema(SLOPPY, tmp_path / "a.wasm", {"$ref": "#"})
    assert not (tmp_path / "a.wasm").exists()


def test_without_a_terminal_every_missing_key_is_named(host, forge):
    printed = refusal(host, "add", forge, "--yes", "--set", "mode=fast")
    assert all(part in printed for part in ["config.url (The server", "config.port", "config.login.user", "--set"])
    assert "config.mode" not in printed and "\x1b" not in printed


def test_flags_give_typed_values_and_the_origin_is_what_is_granted(host, forge):
    client = host.start().connect()
    extra = ["--set", 'config.tags=["a", 1]', "--set", "untyped.flag=true", "--set", "untyped.text=a=b"]

    printed = provider(host, "add", forge, "--yes", *FLAGS, *extra).stdout

    expected = CONFIG | {"tags": ["a", 1], "untyped": {"flag": True, "text": "a=b"}}
    assert "asks for http:https://git.example.com (new)" in printed
    assert (entry(host)["config"], entry(host)["allow"]) == (expected, ORIGIN)
    assert json.loads(client.read("forge://config")) == expected


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("port=hunter2", "config.port takes a value of the type integer"),
        ("mode=hunter2", "config.mode does not fit"),
        ("url=hunter2", "config.url: it is not a URL"),
        ("port.inner=hunter2", "config.port.inner is inside a key that is no table"),
        ("hunter2", "--set takes KEY=VALUE"),
    ],
)
def test_a_bad_flag_changes_nothing_and_is_not_quoted(host, forge, flag, cause):
    printed = refusal(host, "add", forge, "--yes", *FLAGS, "--set", flag)
    assert cause in printed and "hunter2" not in printed


def test_a_terminal_is_asked_until_each_answer_fits(host, forge):
    answers = ["", "git", "https://git.example.com/api", "eighty", "80000", "8080", "", "007", "y"]

    shown = at_a_terminal(host, "".join(f"{answer}\n" for answer in answers).encode(), "add", forge)

    assert (entry(host)["config"], entry(host)["allow"]) == (CONFIG, ORIGIN)
    assert shown.count("config.url (string): ") == shown.count("config.port (integer): ") == 3
    assert "config.mode (one of fast, safe) [safe]: " in shown
    assert r"The server: Its \u{1b}[2Jaddress" in shown and "\x1b[2J" not in shown
    assert shown.index("asks for http:https://git.example.com") < shown.index("[y/N]")


def test_the_end_of_the_input_changes_nothing(host, forge):
    shown = at_a_terminal(host, b"https://git.example.com\n" + END_OF_INPUT, "add", forge, status=1)
    assert "config.port was not given" in shown
    assert host.config.read_text() == "# Mine.\n" and not list(host.data_dir.glob("plugins/*"))


def test_an_upgrade_is_asked_only_for_what_is_new(host, forge):
    provider(host, "add", forge, "--yes", *FLAGS)
    assert "asks for nothing new" in provider(host, "add", forge).stdout
    moved = refusal(host, "add", forge, "--set", "url=https://other.example.com")
    assert "asks for http:https://other.example.com (new)" in moved

    with_schema(ROGUE, forge, SCHEMA | {"required": [*SCHEMA["required"], "tags"]}, "http:config.url")
    shown = at_a_terminal(host, b"[1]\n", "add", forge)
    assert "config.url" not in shown and entry(host)["config"] == CONFIG | {"tags": [1]}


def test_a_root_is_granted_in_place_of_a_mount(host, tmp_path):
    packs = declare(SLOPPY, tmp_path / "packs.wasm", "packs", "dir:/packs", "resource:config.root")
    printed = provider(host, "add", packs, "--yes", "--set", "root=home:///packs").stdout
    assert "dir:" not in printed and entry(host)["allow"] == {"resources": [{"uri": "home:///packs"}]}


def test_two_keys_with_one_origin_are_granted_once(host, tmp_path):
    both = declare(SLOPPY, tmp_path / "both.wasm", "both", "http:config.a", "http:config.b")
    provider(host, "add", both, "--yes", "--set=a=https://git.example.com/a", "--set=b=https://git.example.com/b")
    assert entry(host)["allow"] == ORIGIN


AS_TABLES = """\
[[plugins]]
source = "forge.wasm"

[[plugins.allow.resources]]
uri = "mem:"

[plugins.config]
url = "https://git.example.com"  # ours

[[plugins.allow.http]]
origin = "https://git.example.com"
methods = ["GET"]  # ours
paths = ["/repos/**"]

[plugins.allow.http.auth.basic]
user = "ci"
password_file = "password"

[limits]
"""
AS_DOTTED_KEYS = """\
[[plugins]]
source = "forge.wasm"
config.url = "https://git.example.com"  # ours
allow.resources = [{ uri = "mem:" }]

[[plugins.allow.http]]
origin = "https://git.example.com"
ca_file = "ca.pem"  # ours
auth.header = { name = "X-Key", file = "password" }
"""
AS_INLINE_TABLES = """\
plugins = [  # ours
  { source = "forge.wasm", config = { url = "https://git.example.com" }, allow.resources = [{ uri = "mem:" }], \
allow.http = [{ origin = "https://git.example.com", methods = ["GET"], auth.person = { header = "X-Key" } }] },  # ours
]
"""
FORMS = pytest.mark.parametrize("text", [AS_TABLES, AS_DOTTED_KEYS, AS_INLINE_TABLES], ids=["tables", "dots", "inline"])


def installed(daemon, text):
    host = daemon(text)
    declare(SLOPPY, host.folder / "forge.wasm", "forge", "http:config.url")
    return host, entry(host)


@FORMS
def test_an_upgrade_keeps_every_key_of_a_grant(daemon, tmp_path, text):
    host, before = installed(daemon, text)
    asks = ["home", "http:config.url", "http:config.api.mirror", "resource:mem:///a", "resource-write:home:"]
    upgrade = declare(SLOPPY, tmp_path / "next.wasm", "forge", *asks)

    provider(host, "add", upgrade, "--yes", "--set", "api.mirror=https://mirror.example.com/git")

    assert entry(host)["config"] == before["config"] | {"api": {"mirror": "https://mirror.example.com/git"}}
    assert entry(host)["allow"] == {
        "home": True,
        "http": [*before["allow"]["http"], {"origin": "https://mirror.example.com"}],
        "resources": [{"uri": "mem:"}, {"uri": "home:", "write": True}],
    }
    assert host.config.read_text().count("# ours") == 2


@FORMS
def test_a_new_entry_takes_no_grant_from_the_one_before(daemon, tmp_path, text):
    host, before = installed(daemon, text)

    provider(host, "add", declare(SLOPPY, tmp_path / "notes.wasm", "notes", "home"), "--yes")

    first, second = tomllib.loads(host.config.read_text())["plugins"]
    assert (first, second["allow"], second.get("config")) == (before, {"home": True}, None)
