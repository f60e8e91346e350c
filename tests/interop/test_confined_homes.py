"""Rules that hide files of a Home, and the operator's way to a leaver's Home, on every store."""

import base64
import json

import pytest

from harness import DENIED, GUESTS, Client, Daemon
from stores import PASSWORD, refusal

TREE = ["app/.env", "app/keys/.env", "app/src/main"]


def bridge(daemon: Daemon, **call: object) -> dict:
    return dict(json.loads(daemon.ctl("bridge", json.dumps(call)).stdout))


def fill(daemon: Daemon, paths: list[str]) -> None:
    for path in paths:
        bridge(daemon, action="write", path=path, data="eA==", **{"if": "absent"})


def files(daemon: Daemon) -> list[str]:
    return [entry["path"] for entry in bridge(daemon, action="list", folder="")["files"]]


def hiding(daemon: Daemon, glob: str) -> Client:
    return daemon.connect(daemon.connect().call("alcove/createToken", hide=[glob])["token"])


def add_person(daemon: Daemon, name: str) -> str:
    """Gives the daemon a users file with one admin, and returns their token."""
    daemon.config.write_text('users = "users.json"\n' + daemon.config.read_text())
    return str(daemon.alcove("user", "add", name, "--role", "admin", "--token").stdout.strip())


def test_what_is_hidden_is_neither_copied_nor_moved_nor_deleted(homes, store):
    daemon = homes(store).start()
    fill(daemon, TREE)
    agent = hiding(daemon, "**/.env")

    refusal(agent.call, "resourceMove", source="home:///app", destination="home:///moved", code=DENIED)
    refusal(agent.call, "resourceDelete", uri="home:///app", recursive=True, code=DENIED)
    agent.call("resourceCopy", source="home:///app", destination="home:///copy")
    agent.call("resourceMove", source="home:///copy", destination="home:///moved")

    assert files(daemon) == [*TREE, "moved/src/main"]
    assert agent.names("home:///moved") == agent.names("home:///app") == ["keys", "src"]


@pytest.mark.parametrize("kind", ["s3", "azure"])
def test_a_guest_finds_no_hidden_name_in_a_cursor(homes, request, kind):
    daemon = homes(request.getfixturevalue(kind))
    with daemon.config.open("a") as config:
        config.write(f'\n[[plugins]]\nsource = "{GUESTS}/rogue.wasm"\nallow.caller_home = true\n')
    token = add_person(daemon, "fy")
    fy = daemon.start().connect(token)
    for name in ["a", "b-secret", "c-secret", "d", "e-secret"]:
        fy.write(f"home:///{name}", b"x")
    policy = {"scope": "all", "kind": "resource", "effect": "deny", "match": {"uri": ["home:///*-secret"]}}
    daemon.connect().write("policy://p", json.dumps(policy).encode())

    lines = fy.read("rogue://home-pages").decode().splitlines()

    (first, cursor), (last, end) = (line.split(" ") for line in lines)
    assert (first, last, end) == ("a", "d", "")
    assert cursor.startswith("x:")
    assert b"secret" not in cursor.encode() + base64.urlsafe_b64decode(cursor[2:] + "==")


@pytest.mark.parametrize("password", [None, PASSWORD], ids=["plain", "crypt"])
def test_the_operator_saves_and_deletes_a_leavers_home(homes, store, password):
    daemon = homes(store, password)
    token = add_person(daemon, "fy")
    daemon.start()
    fy = daemon.connect(token)
    fy.call("resourceMkdir", uri="home:///notes")
    fy.write("home:///notes/a", b"hers")
    daemon.alcove("user", "rm", "fy")

    daemon.ctl("sync", "home://user:fy/", "saved")
    daemon.ctl("rm", "-r", "home://user:fy/")

    assert (daemon.folder / "saved/notes/a").read_bytes() == b"hers"
    assert daemon.ctl("ls", "home://user:fy/").stdout == ""
