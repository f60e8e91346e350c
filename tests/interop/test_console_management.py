"""The console's screens Providers, Access and Usage, in a real browser."""

import hashlib
import json
import re
import subprocess
import urllib.request

import pytest
from playwright.sync_api import expect

from bucket_mocks import Reply
from harness import ALCOVECTL, DENIED, GUESTS, NOT_FOUND, TIMEOUT, Refused, environment, eventually, run
from mounts import needs_fuse
from stores import refusal


def misbehave(client):
    """Has the provider of `markup:` trap, and try a request that it was not granted."""
    for name in ["panics", "fetches"]:
        with pytest.raises(Refused):
            client.read(f"markup:///{name}")


def test_the_operator_sees_a_providers_faults_and_the_line_that_mends_one(team, visit, outside):
    client = team.client("ana")
    misbehave(client)
    tab = visit("operator")
    tab.follow("Providers")
    expect(tab.row("markup:").first).to_contain_text(re.compile("Lacks a grant.*1 trap.*1 denial"))
    expect(tab.row("mem:")).to_contain_text("Loaded")

    tab.follow("markup:")
    expect(tab.main).to_contain_text(hashlib.sha256((GUESTS / "markup.wasm").read_bytes()).hexdigest())
    expect(tab.page.locator("dd .badge")).to_have_text(["get", "list"])
    expect(tab.role("meter", "Memory of markup:")).to_be_visible()
    expect(tab.role("region", "Permissions").get_by_role("row").last).to_contain_text(re.compile("dir:/.*YesNo$"))
    expect(tab.role("region", "Latest traps")).to_contain_text("1 time")

    denials = tab.role("region", "Latest denials")
    table = denials.locator("code").inner_text()
    line = denials.get_by_role("group", name="the line").inner_text()
    # The provider's entry is the last of the config.
    with team.daemon.config.open("a") as config:
        config.write(f"{table}\n{line}\n")
    team.daemon.alcove("provider", "reload")
    outside.override = lambda _: Reply(200, b"Fetched.")
    assert client.read("markup:///fetches") == b"Fetched."

    tab.press("Refresh")
    expect(tab.role("region", "Permissions").get_by_role("row").last).to_contain_text(f"{outside.url}NoYes")


def test_a_confined_person_sees_their_providers_but_nothing_of_the_host(team, visit, outside):
    misbehave(team.client("bo"))
    tab = visit("ana")
    tab.follow("Providers")
    expect(tab.row("markup:").first).to_contain_text("Lacks a grant")
    expect(tab.row("mem:")).to_have_count(0)

    with tab.page.expect_response("**/api/schemes") as answer:
        tab.follow("markup:")
    expect(tab.main).to_contain_text("Only the operator and admins see its traps")
    markup = next(scheme for scheme in answer.value.json() if scheme["name"] == "markup")
    assert set(markup["provider"]) == {"digest", "permissions"}
    assert markup["provider"]["permissions"] == [{"name": "dir", "isAsked": True, "isGranted": False}]

    tab.open("providers", scheme="mem")
    expect(tab.alert).to_contain_text("No provider of mem: is open to you.")


def test_a_person_sets_and_removes_their_own_secret(team, visit, person, outside):
    client = team.client(person)
    tab = visit(person)
    tab.open("providers", scheme="dav")
    secret = tab.role("region", "Your secret")
    expect(secret).to_contain_text("Not set")

    tab.press("Set secret")
    tab.field("Secret").fill("s3cr3t")
    tab.confirm("Save")
    expect(tab.role("button", "Remove secret")).to_be_visible()
    refusal(client.read, "dav:///a", code=NOT_FOUND)
    assert outside.requests[-1].headers["Authorization"] == "token s3cr3t"
    assert "s3cr3t" not in tab.page.content()
    refusal(team.client("bo").read, "dav:///a", code=DENIED)

    narrowed = visit()
    narrowed.sign_in(client.call("alcove/createToken", name="reader", read=["dav:///a"])["token"])
    narrowed.follow("Providers")
    narrowed.follow("dav:")
    expect(narrowed.heading).to_have_text("dav:")
    expect(narrowed.main).not_to_contain_text(outside.url)

    tab.press("Remove secret")
    expect(secret).to_contain_text("Not set")
    refusal(client.read, "dav:///a", code=DENIED)


def make_token(tab, client):
    """Makes a token that writes `notes` but for its `.env`, and returns it."""
    client.call("resourceMkdir", uri="home:///notes")
    for path in ["notes/plan.md", "notes/.env", "diary.md"]:
        client.write(f"home:///{path}", b"Words.")
    tab.follow("Access")
    tab.press("New token")
    tab.field("Name").fill("agent")
    tab.press("Create")
    expect(tab.alert).to_contain_text("Name at least one URI")
    tab.field("May read and change").fill("home:///notes")
    tab.field("Hide").fill("**/.env")
    tab.confirm("Create")
    return copied(tab, "the token")


def copied(tab, what):
    tab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    tab.press(f"Copy {what}")
    expect(tab.page.locator(".toasts")).to_have_text(f"Copied {what}.")
    return tab.page.evaluate("navigator.clipboard.readText()")


def test_a_narrowed_token_is_made_used_through_its_set_ups_and_revoked(team, visit, person, tmp_path):
    tab = visit(person)
    token = make_token(tab, team.client(person))
    agent = team.daemon.connect(token)
    assert agent.names("home:///notes") == ["plan.md"]
    refusal(agent.read, "home:///diary.md", code=DENIED)

    server = json.loads(copied(tab, "the MCP set-up"))["mcpServers"]["alcove"]
    arguments = {"name": "ahp_resource", "arguments": {"uri": "home:///notes/plan.md"}}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": arguments})
    headers = server["headers"] | {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    request = urllib.request.Request(server["url"], call.encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=TIMEOUT) as answer:
        assert b"Words." in answer.read()

    env = environment(RCLONE_CONFIG=tmp_path / "rclone.conf")
    run("sh", "-c", copied(tab, "the WebDAV set-up"), env=env)
    assert run("rclone", "lsf", "alcove:home/notes", env=env).stdout == "plan.md\n"

    # The token is shown once, and its row stays.
    tab.page.reload()
    expect(tab.row("agent")).to_contain_text("Writes home:///notes")
    assert token not in tab.page.content()
    other = visit("bo")
    other.follow("Access")
    expect(other.main).to_contain_text("No tokens")

    tab.press("Revoke agent")
    tab.confirm("Revoke")
    expect(tab.main).to_contain_text("No tokens")
    assert run("rclone", "lsf", "--retries=1", "alcove:home/notes", env=env, check=False).returncode != 0


@needs_fuse
def test_the_mount_set_up_mounts_what_the_token_reaches(team, visit, tmp_path):
    tab = visit("ana")
    make_token(tab, team.client("ana"))
    env = environment(HOME=tmp_path)
    env["PATH"] = f"{ALCOVECTL.parent}:{env['PATH']}"
    command = ["sh", "-c", copied(tab, "the mount set-up")]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as mount:
        try:
            assert mount.stdout.readline().startswith("mounted ")
            assert [path.name for path in (tmp_path / "alcove/home/notes").iterdir()] == ["plan.md"]
        finally:
            run("fusermount3", "-u", tmp_path / "alcove", check=False)


@pytest.mark.parametrize("manager", ["operator", "lead"])
def test_people_teams_and_their_folders_are_managed(team, visit, manager):
    team.add("lead", "admin")
    eventually(lambda: "lead" in team.client("operator").names("user://"), "the new person")
    tab = visit(manager)
    tab.follow("Access")
    tab.follow("People")
    tab.press("Add person")
    tab.field("Id").fill("cy")
    tab.press("Add")
    expect(tab.alert).to_contain_text("at least one role")
    tab.field("guest").check()
    tab.confirm("Add")
    tab.press("Roles of cy")
    tab.field("staff").check()
    tab.confirm("Save")
    expect(tab.page.get_by_role("row", name=re.compile("^cy"))).to_contain_text("staff")
    cy = team.daemon.connect(team.daemon.alcove("user", "token", "cy").stdout.strip())

    tab.follow("Teams")
    tab.press("New team")
    tab.field("Id").fill("ops")
    tab.confirm("Create")
    tab.role("region", "ops").get_by_role("button", name="Add member").click()
    tab.field("Person").select_option("cy")
    tab.confirm("Save")
    expect(tab.role("region", "ops")).to_contain_text("cyAll")
    cy.write("home://ops/runbook.md", b"Restart it.")

    tab.press("Folders of cy in ops")
    tab.field("Writes").fill("drafts")
    tab.field("Reads").fill(".")
    tab.confirm("Save")
    refusal(cy.write, "home://ops/runbook.md", b"", code=DENIED)
    assert cy.read("home://ops/runbook.md") == b"Restart it."

    tab.press("Remove cy from ops")
    tab.confirm("Remove")
    expect(tab.role("region", "ops")).to_contain_text("No members yet")
    refusal(cy.read, "home://ops/runbook.md", code=DENIED)

    tab.follow("People")
    tab.press("Remove cy")
    tab.confirm("Remove")
    assert "cy" not in team.client("operator").names("user://")


def test_a_members_folders_are_saved_whole_or_not_at_all(team, visit):
    team.add("cy", "staff")
    operator = team.client("operator")
    eventually(lambda: "cy" in operator.names("user://"), "the new person")
    tab = visit("operator")
    tab.open("access", tab="teams")

    tab.press("Add member")
    tab.field("Writes").fill("../elsewhere")
    tab.press("Save")
    expect(tab.alert).to_be_visible()
    tab.confirm("Cancel")
    assert not json.loads(operator.read("user://cy")).get("memberships")

    tab.press("Folders of bo in web")
    team.daemon.alcove("team", "member", "rm", "web", "bo")
    tab.press("Save")
    expect(tab.alert).to_contain_text("have changed")
    assert not json.loads(operator.read("user://bo")).get("memberships")
    refusal(team.client("bo").names, "home://web/", code=DENIED)


def test_a_confined_person_manages_nobody(visit):
    tab = visit("ana")
    tab.follow("Access")
    expect(tab.main).to_contain_text("No tokens")
    expect(tab.role("link", "People")).to_have_count(0)
    for name in ["people", "teams"]:
        tab.open("access", tab=name)
        expect(tab.alert).to_contain_text(f"ana may not {'user' if name == 'people' else 'team'}:list")


def test_usage_charts_calls_and_bytes_and_shows_homes_against_their_quotas(team, visit, person):
    client = team.client(person)
    client.write("home:///half", bytes(2 * 1024 * 1024))
    for _ in range(5):
        client.read("markup:///page.html")
    team.client("bo").write("home:///diary", bytes(1024))
    # The daemon appends to the ledger every few seconds, and Bo's call was the last.
    operator = team.client("operator")
    eventually(lambda: "user:bo" in operator.names("usage://"), "the ledger")
    tab = visit(person)
    tab.follow("Usage")

    expect(tab.page.get_by_role("img", name=re.compile("^Bytes by day and scheme: 2 MiB in all"))).to_be_visible()
    expect(tab.role("list", "Schemes").get_by_role("listitem").filter(has_text="markup")).to_contain_text("5 ·")
    tab.page.get_by_text("As a table").click()
    expect(tab.row("markup").get_by_role("cell").nth(2)).to_have_text("5")

    homes = tab.role("region", "Homes")
    expect(homes.get_by_role("row", name="Your Home")).to_contain_text("2 MiB of 64 MiB")
    pools = tab.field("Pool").get_by_role("option").all_inner_texts()
    if person == "operator":
        expect(homes.get_by_role("row", name=re.compile("^bo"))).to_contain_text("1 KiB of 64 MiB")
        tab.field("Pool").select_option("user:bo")
        expect(tab.role("list", "Schemes")).not_to_contain_text("markup")
    else:
        expect(homes.get_by_role("link")).to_have_text(["Your Home", "Team web"])
        assert "user:bo" not in pools
        tab.open("usage", pool="user:bo")
        expect(tab.alert).to_be_visible()
