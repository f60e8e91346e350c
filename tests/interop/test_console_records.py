"""The console's screen Records, in a real browser."""

import json
import re

from playwright.sync_api import expect

from browsers import MARKUP


def record(client, uri):
    return json.loads(client.read(uri))


def test_a_bundled_providers_records_are_made_listed_edited_and_deleted(team, visit, person):
    client = team.client(person)
    tab = visit(person)
    tab.follow("Records")
    tab.page.get_by_role("link", name="Bots, each open").click()
    expect(tab.main).to_contain_text("No records yet")

    tab.follow("New record")
    tab.field("Id").fill("Not a slug")
    tab.press("Create")
    expect(tab.problem_at("Name")).to_have_text("Name is required.")
    tab.field("Name").fill("Helper")
    tab.field("Description").fill("Helps.")
    tab.press("Create")
    expect(tab.problem_at("Id")).to_contain_text("does not match")
    expect(tab.field("Id")).to_be_focused()
    tab.field("Id").fill("helper")
    tab.press("Create")
    expect(tab.row("helper")).to_contain_text("Helper")
    made = record(client, "bot://helper")

    tab.follow("helper")
    expect(tab.field("Id")).to_be_disabled()
    tab.field("Description").fill("")
    tab.field("Color").select_option("teal")
    tab.press("Save")
    expect(tab.row("helper")).to_be_visible()
    saved = record(client, "bot://helper")
    del made["description"]
    assert saved == made | {"color": "teal", "updatedAt": saved["updatedAt"]}

    tab.follow("helper")
    tab.press("Delete")
    tab.confirm("Delete")
    expect(tab.main).to_contain_text("No records yet")


def test_a_record_that_changed_meanwhile_is_not_overwritten(team, visit, person):
    client = team.client(person)
    tab = visit(person)
    # The first scheme has etags, and the second has none.
    for scheme, field in [("bot", "name"), ("markup-forms", "venue")]:
        uri = f"{scheme}://one"
        client.write(uri, json.dumps({field: "First"}).encode())
        tab.open("records", scheme=scheme, id="one")
        tab.field(field.title()).fill("Mine")

        client.write(uri, json.dumps({field: "Theirs"}).encode())
        tab.press("Save")
        expect(tab.alert).to_contain_text("Not saved")
        expect(tab.field(field.title())).to_have_value("Mine")
        expect(tab.role("group", "Their version")).to_contain_text("Theirs")
        assert record(client, uri)[field] == "Theirs"

        tab.press("Replace theirs with mine")
        expect(tab.row("one")).to_contain_text("Mine")


def test_a_strangers_manifest_becomes_a_form_with_errors_beside_its_fields(team, visit, person):
    tab = visit(person)
    tab.open("records", scheme="markup-forms", new=1)
    expect(tab.field("Seats")).to_have_value("2")
    tab.field("Id").fill("party")
    tab.field("Venue").fill("Hall")
    tab.field("Outdoors").check()
    tab.field("Meal").select_option("lunch")
    tab.field("Street").fill("High Street")
    tab.field("Heated").uncheck()
    tab.press("Add to Votes")
    tab.press("Add to Votes")
    tab.field("Votes 2").check()
    tab.press("Add to Prices")
    tab.field("Name of Prices 1").fill("child")
    tab.field("Prices 1").fill("2.5")
    for number, guest in enumerate(["ana", "far too long"], 1):
        tab.press("Add to Guests")
        tab.field(f"Guests {number}").fill(guest)

    # These are found in turn by the page, by the daemon's check of the manifest, and by the provider.
    for label, wrong, cause, right in [
        ("Seats", "many", "must be a number", "13"),
        ("Guests 2", "far too long", "longer than 8", "bo"),
        ("Town", "", "required", "Leeds"),
        ("Seats", "13", f"seats cannot be 13 {MARKUP}", "12"),
    ]:
        tab.field(label).fill(wrong)
        tab.press("Create")
        expect(tab.problem_at(label)).to_contain_text(cause)
        tab.field(label).fill(right)
    tab.press("Create")
    expect(tab.row("party")).to_contain_text("Hall")

    expected = {
        "venue": "Hall",
        "seats": 12,
        "outdoors": True,
        "heated": False,
        "votes": [False, True],
        "meal": "lunch",
        "guests": ["ana", "bo"],
        "address": {"town": "Leeds", "street": "High Street"},
        "prices": {"child": 2.5},
        MARKUP: MARKUP,
    }
    assert record(team.client(person), "markup-forms://party") == expected

    tab.follow("New record")
    tab.field("Id").fill("party")
    tab.field("Venue").fill("Barn")
    tab.press("Create")
    expect(tab.alert).to_contain_text("already exists")
    tab.press("Cancel")

    tab.follow("party")
    tab.press("Remove Guests 1")
    tab.field("Venue").fill("Hall!")
    tab.press("Save")
    expect(tab.problem_at("Venue")).to_contain_text("does not match")
    tab.field("Venue").fill("Park")
    tab.press("Save")
    expect(tab.row("party")).to_contain_text("Park")
    assert record(team.client(person), "markup-forms://party") == expected | {"venue": "Park", "guests": ["bo"]}


def test_a_record_that_may_only_be_read_has_no_button_to_change_it(team, visit):
    team.client("bo").write("markup-forms://party", b'{"venue": "Hall"}')
    tab = visit()
    tab.sign_in(team.client("ana").call("alcove/createToken", name="reader", read=["markup-forms://"])["token"])
    tab.follow("Records")
    tab.open("records", scheme="markup-forms")
    expect(tab.row("party")).to_be_visible()
    expect(tab.role("link", "New record")).to_have_count(0)
    tab.follow("party")
    expect(tab.field("Venue")).to_be_disabled()
    expect(tab.main.get_by_role("button", name=re.compile("Save|Delete"))).to_have_count(0)


def test_a_persons_record_is_edited_without_the_fields_that_a_read_adds(team, visit):
    tab = visit("operator")
    tab.open("records", scheme="user", id="ana")
    tab.field("Primary").fill("web")
    tab.press("Save")
    expect(tab.heading).not_to_have_text("ana")
    saved = record(team.client("operator"), "user://ana")
    assert (saved["primary"], saved["roles"], saved["memberships"]) == ("web", ["staff"], ["web"])
    assert team.client("ana").names("home:///") == []

    ana = visit("ana")
    ana.open("records", scheme="user")
    expect(ana.field("Primary")).to_have_value("web")
    ana.open("records", scheme="user", id="bo")
    expect(ana.alert).to_be_visible()
    expect(ana.main).not_to_contain_text("staff")
