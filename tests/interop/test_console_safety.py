"""How a browser signs in to the console and out of it, and that strangers' text stays text there."""

import json
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from browsers import MARKUP
from bucket_mocks import Reply
from harness import Refused, eventually

SCREENS = ["Browse", "Records", "Providers", "Access", "Usage"]


def secret_of(tab):
    return tab.page.evaluate("localStorage.getItem('alcove session /console/')")


def test_a_link_signs_in_once_and_no_secret_stays_in_an_address_or_a_log(team, visit, person):
    link = team.link(person)
    tab = visit()
    tab.page.goto(link)
    expect(tab.heading).to_have_text("Browse")
    expect(tab.page.locator(".account")).to_contain_text("the operator" if person == "operator" else person)
    tab.page.reload()
    expect(tab.heading).to_have_text("Browse")

    second = visit()
    second.page.goto(link)
    expect(second.alert).to_contain_text("that link was used or has expired")
    second.sign_in("not-a-token")
    expect(second.alert).to_contain_text("token")
    second.sign_in(f" {team.tokens[person]} ")
    expect(second.heading).to_have_text("Browse")

    secrets = [link.split("=")[1], team.tokens[person], secret_of(tab), secret_of(second)]
    history = tab.page.context.new_cdp_session(tab.page).send("Page.getNavigationHistory")["entries"]
    storage = json.dumps(second.page.context.storage_state())
    team.daemon.stop()
    addresses = [*tab.urls, *second.urls, *(entry["url"] for entry in history)]
    for secret in secrets:
        assert secret not in team.daemon.log + " ".join(addresses)
    assert "consoleSignIn" in team.daemon.log
    assert team.tokens[person] not in storage


def test_a_link_does_not_switch_a_signed_in_browser_by_itself(team, visit):
    tab = visit("ana")
    tab.page.goto(team.link("bo"))
    tab.press("Stay as I am")
    expect(tab.page.locator(".account")).to_contain_text("ana")

    tab.page.goto(team.link("bo"))
    tab.press("Use the link")
    expect(tab.page.locator(".account")).to_contain_text("bo")


def test_a_link_that_another_site_leads_to_is_not_used_unasked(team, visit, outside):
    lure = f'<!doctype html><a href="{team.link("bo")}">Go</a>'
    outside.override = lambda _: Reply(200, lure.encode(), {"Content-Type": "text/html"})
    tab = visit()
    elsewhere = tab.page.context.new_page()
    elsewhere.goto(outside.url)
    elsewhere.get_by_role("link").click()
    elsewhere.get_by_role("button", name="Stay as I am").click()
    expect(elsewhere.get_by_label("Token")).to_be_visible()
    assert secret_of(tab) is None


def test_a_browser_that_shows_the_sign_in_is_signed_out(team, visit):
    tab = visit("ana")
    users = team.daemon.folder / "users.json"
    whole = users.read_text()
    users.write_text("{")
    expect(tab.alert).to_contain_text("users file")
    expect(tab.field("Token")).to_be_visible()

    users.write_text(whole)
    eventually(lambda: "consoleSignOut" in team.daemon.log, "the end of the session")
    assert secret_of(tab) is None


def test_signing_out_ends_the_session_in_every_tab_and_at_the_daemon(team, visit):
    tab = visit("ana")
    other = tab.page.context.new_page()
    other.goto(f"{team.origin}/console/#/usage")
    expect(other.get_by_role("heading", level=1)).to_have_text("Usage")
    headers = {"Authorization": f"Bearer {secret_of(tab)}"}
    session = f"{team.origin}/console/api/session"
    assert tab.page.request.get(session, headers=headers).status == 200
    # The session's secret is no token, so it opens no other way in.
    assert tab.page.request.get(f"{team.origin}/v1/content?uri=home:///a", headers=headers).status == 401

    tab.press("Sign out")
    expect(tab.field("Token")).to_be_visible()
    expect(other.get_by_label("Token")).to_be_visible()
    assert tab.page.request.get(session, headers=headers).status == 401
    assert secret_of(tab) is None


@pytest.mark.parametrize("ending", ["revoked", "replaced", "removed"])
def test_a_session_ends_with_the_token_that_began_it(team, visit, ending):
    ana = team.client("ana")
    ana.write("home:///plan.md", b"")
    made = ana.call("alcove/createToken", name="reader", read=["home:///"])
    tab = visit()
    tab.sign_in(made["token"] if ending == "revoked" else team.tokens["ana"])
    expect(tab.heading).to_have_text("Browse")
    tab.open("browse", uri="home:///")
    expect(tab.entries).to_have_text(["plan.md"])

    if ending == "revoked":
        expect(tab.role("button", "Upload")).to_have_count(0)
        ana.call("alcove/revokeToken", id=made["id"])
    elif ending == "replaced":
        team.daemon.alcove("user", "token", "ana")
    else:
        team.daemon.alcove("user", "rm", "ana")
    expect(tab.field("Token")).to_be_visible()
    expect(tab.page.locator("body")).not_to_contain_text("plan.md")


def test_unsaved_text_outlasts_a_daemon_that_is_killed(team, visit):
    team.client("ana").write("home:///plan.md", b"Old.")
    tab = visit("ana")
    tab.open("browse", uri="home:///plan.md", view="edit")
    tab.field("Content").fill("New.")

    team.daemon.kill()
    tab.press("Save")
    expect(tab.main.get_by_role("alert")).to_have_text("The daemon cannot be reached.")
    team.daemon.port = int(team.origin.rsplit(":", 1)[1])
    team.daemon.start()

    tab.sign_in(team.tokens["ana"])
    expect(tab.field("Content")).to_have_value("New.")
    tab.press("Save")
    expect(tab.heading).to_have_text("plan.md")
    assert team.client("ana").read("home:///plan.md") == b"New."

    tab.follow("Edit")
    tab.field("Content").fill("Newer.")
    tab.press("Sign out")
    expect(tab.page.get_by_role("dialog")).to_contain_text("will be lost")
    tab.confirm("Sign out")
    expect(tab.field("Token")).to_be_visible()


def test_another_site_cannot_make_a_signed_in_browser_act(team, visit, outside):
    client = team.client("ana")
    client.write("home:///plan.md", b"Private.")
    tab = visit("ana")
    outside.override = lambda _: Reply(200, b"<!doctype html><title>Elsewhere</title>", {"Content-Type": "text/html"})
    elsewhere = tab.page.context.new_page()
    elsewhere.goto(outside.url)

    outcomes = elsewhere.evaluate(
        """async (page) => {
            const content = `${page}api/content?uri=home:///plan.md`;
            const outcome = (attempt) => attempt.then(() => "worked", () => "refused");
            const socket = new WebSocket(`${page.replace("http", "ws")}api/socket`, "alcove-console");
            const opened = new Promise((onopen, onerror) => Object.assign(socket, { onopen, onerror }));
            const frame = Object.assign(document.createElement("iframe"), { src: page });
            await new Promise((onload) => document.body.append(Object.assign(frame, { onload })));
            return Promise.all([
                outcome(opened),
                outcome(fetch(content, { credentials: "include" })),
                outcome(fetch(content, { method: "PUT", body: "Changed.", credentials: "include" })),
                outcome(fetch(`${page}api/session`, { method: "DELETE", credentials: "include" })),
            ]);
        }""",
        f"{team.origin}/console/",
    )
    assert outcomes == ["refused"] * 4
    assert not elsewhere.frames[1].url.startswith(team.origin)
    assert tab.page.context.cookies() == []
    assert client.read("home:///plan.md") == b"Private."
    tab.open("browse", uri="home:///plan.md")
    expect(tab.main).to_contain_text("Private.")


def test_a_provider_whose_every_string_is_markup_is_shown_as_text(team, visit, person, outside):
    client = team.client(person)
    with pytest.raises(Refused):
        client.read("markup:///panics")
    fields = {"venue": MARKUP, "meal": MARKUP, "prices": {MARKUP: 1}}
    client.write(f"markup-forms://{quote(MARKUP, safe='')}", json.dumps(fields).encode())
    client.write(f"home:///{quote(MARKUP)}", MARKUP.encode())
    client.write(f"home:///{quote(MARKUP)}", MARKUP.encode())
    client.call("alcove/createToken", name=MARKUP, read=["home:///"], hide=[MARKUP])
    tab = visit(person)

    files = [quote(MARKUP), "page.html", "notes.md", "data.json", "refuses"]
    for screen, params in [
        ("records", {}),
        ("browse", {}),
        ("browse", {"uri": "markup:///"}),
        *(("browse", {"uri": f"markup:///{name}"}) for name in files),
        ("browse", {"uri": "home:///", "view": "history"}),
        ("browse", {"uri": "home:///", "view": "search", "for": "injected"}),
        ("records", {"scheme": "markup-forms"}),
        ("records", {"scheme": "markup-forms", "id": MARKUP}),
        ("records", {"scheme": MARKUP}),
        ("providers", {}),
        ("providers", {"scheme": "markup"}),
        ("access", {}),
    ]:
        # A screen replaces the one before it, so the markup that is found is its own.
        earlier = tab.heading.element_handle()
        tab.open(screen, **params)
        earlier.wait_for_element_state("hidden")
        expect(tab.main).to_contain_text("<img id=injected")
        assert tab.page.locator("#injected, main script, iframe, object, embed").count() == 0

    tab.open("browse", uri="markup:///picture.svg")
    expect(tab.role("img", "picture.svg")).to_have_js_property("naturalWidth", 40)
    tab.open("browse", uri="markup:///notes.md")
    expect(tab.role("img", "from beside")).to_have_js_property("naturalWidth", 40)
    links = tab.page.locator("article a").evaluate_all("links => links.map((link) => link.href)")
    assert links == [f"{outside.url}/link", f"{outside.url}/from-markdown"]

    tab.open("browse", uri="markup:///page.html")
    expect(tab.heading).to_have_text("page.html")
    with tab.page.expect_download() as download:
        tab.press("Download")
    assert download.value.suggested_filename == "page.html"
    assert tab.page.evaluate("window.ran") is None
    assert outside.requests == []


def test_the_policy_stops_markup_even_from_the_pages_own_scripts(visit):
    tab = visit("ana")
    attempt = "markup => { try { document.body.innerHTML = markup } catch (error) { return error.name } }"
    assert tab.page.evaluate(attempt, MARKUP) == "TypeError"
    eventually(lambda: tab.page.title() and tab.faults, "the browser's report")
    tab.faults.clear()


def test_the_keyboard_alone_reaches_a_file(team, visit):
    team.client("ana").write("home:///plan.md", b"Words.")
    tab = visit("ana")

    def tab_to(text):
        for _ in range(30):
            tab.page.keyboard.press("Tab")
            if text in tab.page.locator(":focus").inner_text():
                return tab.page.keyboard.press("Enter")
        pytest.fail(f"the keyboard did not reach {text}")

    expect(tab.heading).to_be_focused()
    tab_to("home:///")
    expect(tab.entries).to_have_count(1)
    tab_to("plan.md")
    expect(tab.main).to_contain_text("Words.")
    expect(tab.heading).to_be_focused()
    expect(tab.page).to_have_title("plan.md · Alcove")


@pytest.mark.parametrize("colours", ["light", "dark"])
def test_each_screen_fits_a_phone_and_names_its_controls(team, visit, colours):
    team.client("operator").write(f"home:///{'long' * 40}.md", b"Words.")
    tab = visit("operator", viewport={"width": 360, "height": 740}, color_scheme=colours)
    background = tab.page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.findall(r"\d+", background)[0]) > 128) == (colours == "light")

    for screen, params, heading in [
        *((name.lower(), {}, name) for name in reversed(SCREENS)),
        ("browse", {"uri": "home:///"}, "home:///"),
        ("browse", {"uri": "home:///", "view": "search"}, "Search home:///"),
        ("records", {"scheme": "bot", "new": 1}, "New record"),
        ("access", {"tab": "teams"}, "Access"),
        ("providers", {"scheme": "markup"}, "markup:"),
    ]:
        tab.open(screen, **params)
        expect(tab.heading).to_have_text(heading)
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 360, heading
        # A snapshot gives each control's role, and then its name in quotes if it has one.
        controls = "button|link|textbox|searchbox|combobox|checkbox|meter"
        assert not re.findall(rf"^ *- (?:{controls})\b(?! \").*", tab.main.aria_snapshot(), re.MULTILINE), heading
