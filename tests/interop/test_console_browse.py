"""The console's screen Browse, in a real browser."""

import base64
import os
import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from harness import eventually

# One red pixel.
PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC")


def drop(tab, *paths):
    """Drops files and folders of this machine on the page, as a file manager would."""
    box = tab.page.locator(".folder").bounding_box()
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    protocol = tab.page.context.new_cdp_session(tab.page)
    for kind in ["dragEnter", "dragOver", "drop"]:
        protocol.send("Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 50, "y": box["y"] + 200, "data": data})


def test_each_person_is_offered_only_what_they_may_reach(team, visit):
    team.client("bo").call("resourceMkdir", uri="home://web/drafts")
    team.client("bo").write("home://web/plan.md", b"Ship on Friday.")
    team.client("bo").write("home:///diary.md", b"Private.")

    operator = visit("operator")
    expect(operator.main).to_contain_text("mem:///")
    expect(operator.main).to_contain_text("file:///")

    ana = visit("ana")
    expect(ana.main).to_contain_text("home://web")
    expect(ana.main).not_to_contain_text(re.compile("mem:|file:"))

    ana.page.get_by_role("link", name="Team web").click()
    expect(ana.entries).to_have_text(["drafts", "plan.md"])
    expect(ana.role("button", "Upload")).to_have_count(0)
    expect(ana.role("button", "Delete plan.md")).to_have_count(0)
    ana.follow("drafts")
    expect(ana.role("button", "Upload")).to_be_visible()

    for uri in ["file:///", "mem:///", "home://user:bo/diary.md"]:
        ana.open("browse", uri=uri)
        expect(ana.alert).to_be_visible()
        expect(ana.main).not_to_contain_text("Private.")
        ana.follow("Usage")
        expect(ana.heading).to_have_text("Usage")


def test_a_folder_shows_sizes_and_times_and_follows_its_changes(team, visit, person):
    client = team.client(person)
    tab = visit(person)
    tab.open("browse", uri="home:///")
    expect(tab.main).to_contain_text("This folder is empty")
    expect(tab.main).to_contain_text("Live")

    client.write("home:///report.txt", bytes(3 * 1024))
    client.call("alcove/setAttributes", uri="home:///report.txt", modifiedMs=1_700_000_000_000)
    client.call("resourceMkdir", uri="home:///zoo")
    expect(tab.entries).to_have_text(["zoo", "report.txt"])
    expect(tab.row("report.txt")).to_contain_text("3 KiB")
    expect(tab.row("report.txt")).to_contain_text("14 Nov 2023, 22:13")

    client.call("resourceMove", source="home:///report.txt", destination="home:///zoo/report.txt")
    expect(tab.entries).to_have_text(["zoo"])
    tab.follow("zoo")
    tab.follow("report.txt")
    expect(tab.heading).to_have_text("report.txt")
    client.write("home:///zoo/report.txt", b"New words.")
    expect(tab.page.locator("pre.text")).to_have_text("New words.")


def test_a_folder_of_100000_entries_comes_in_pages_that_can_be_bookmarked(visit, tmp_path):
    folder = tmp_path / "many"
    folder.mkdir()
    for number in range(1, 100_001):
        (folder / f"entry-{number}").touch()
    (folder / "entry-77").write_text("The largest.")

    tab = visit("operator")
    tab.open("browse", uri=folder.as_uri())
    expect(tab.entries).to_have_count(100)
    expect(tab.main).to_contain_text("100,000 items")
    expect(tab.entries).to_have_text([f"entry-{number}" for number in range(1, 101)])

    tab.press("Next")
    tab.page.reload()
    expect(tab.main).to_contain_text("Page 2 of 1,000")
    expect(tab.entries.first).to_have_text("entry-101")

    tab.press("Size")
    expect(tab.entries.first).to_have_text("entry-77")
    tab.field("Filter by name").fill("y-99999")
    expect(tab.entries).to_have_text(["entry-99999"])
    (folder / "entry-99999b").touch()
    expect(tab.entries).to_have_text(["entry-99999", "entry-99999b"])


def test_text_json_markdown_and_images_are_shown_as_what_they_are(team, visit, person):
    client = team.client(person)
    client.write("home:///plain.txt", "\ufeffGrüße\r\nzwei".encode())
    client.write("home:///data.json", b'{"big":12345678901234567890,"list":[true]}')
    client.write("home:///dot.png", PNG)
    client.write("home:///read me.md", b"\xef\xbb\xbf# Plan\r\n\r\n- **Ship** [it](plain.txt)\r\n\r\n![A dot](dot.png)")
    client.write("home:///blob", b"\x00\xff")
    tab = visit(person)

    tab.open("browse", uri="home:///data.json")
    assert tab.page.locator(".json").inner_text() == '{\n  "big": 12345678901234567890,\n  "list": [\n    true\n  ]\n}'
    tab.open("browse", uri="home:///dot.png")
    expect(tab.role("img", "dot.png")).to_have_js_property("naturalWidth", 1)
    tab.open("browse", uri="home:///blob")
    expect(tab.main).to_contain_text("This is not UTF-8 text")

    tab.open("browse", uri="home:///read%20me.md")
    expect(tab.role("heading", "Plan")).to_be_visible()
    expect(tab.page.locator("article li strong")).to_have_text("Ship")
    expect(tab.role("img", "A dot")).to_have_js_property("naturalWidth", 1)
    tab.follow("Source")
    expect(tab.page.locator("pre.text")).to_contain_text("# Plan")
    tab.page.go_back()
    tab.follow("it")
    expect(tab.page.locator("pre.text")).to_have_text("Grüße zwei")


def test_a_save_keeps_the_files_byte_order_mark_and_line_ends(team, visit, person):
    client = team.client(person)
    client.write("home:///list.txt", b"\xef\xbb\xbfone\r\ntwo")
    tab = visit(person)
    tab.open("browse", uri="home:///list.txt")
    tab.follow("Edit")
    expect(tab.field("Content")).to_be_focused()
    tab.page.keyboard.type("zero\n")

    # What was typed outlasts a look at another screen.
    tab.follow("Usage")
    expect(tab.heading).to_have_text("Usage")
    tab.page.go_back()
    expect(tab.field("Content")).to_have_value("zero\none\ntwo")

    tab.page.keyboard.press("Control+s")
    expect(tab.heading).to_have_text("list.txt")
    assert client.read("home:///list.txt") == b"\xef\xbb\xbfzero\r\none\r\ntwo"


def test_a_save_over_somebody_elses_shows_the_conflict_and_overwrites_nothing(team, visit, person):
    uri = "home://web/drafts/plan.md"
    bo = team.client("bo")
    bo.call("resourceMkdir", uri="home://web/drafts")
    bo.write(uri, b"First.")
    tab = visit(person)
    tab.open("browse", uri=uri, view="edit")
    tab.field("Content").fill("Mine.")

    bo.write(uri, b"Bo's.")
    tab.press("Save")
    expect(tab.alert).to_contain_text("Not saved")
    expect(tab.role("group", "Their version")).to_have_text("Bo's.")
    expect(tab.field("Content")).to_have_value("Mine.")
    assert bo.read(uri) == b"Bo's."

    # The choice to replace holds only for the version that was shown.
    bo.write(uri, b"Bo's second.")
    tab.press("Replace theirs with mine")
    expect(tab.role("group", "Their version")).to_have_text("Bo's second.")
    assert bo.read(uri) == b"Bo's second."

    tab.press("Replace theirs with mine")
    expect(tab.heading).to_have_text("plan.md")
    assert bo.read(uri) == b"Mine."


def test_dropped_files_and_folders_are_uploaded_with_progress(team, visit, person, tmp_path):
    client = team.client(person)
    large = os.urandom(4 * 1024 * 1024)
    (tmp_path / "large.bin").write_bytes(large)
    (tmp_path / "site/css").mkdir(parents=True)
    (tmp_path / "site/css/a #1?.css").write_text("a {}")
    tab = visit(person)
    tab.open("browse", uri="home:///")
    expect(tab.main).to_contain_text("Drop files here")

    network = tab.page.context.new_cdp_session(tab.page)
    network.send("Network.enable")
    conditions = {"offline": False, "latency": 0, "downloadThroughput": -1}
    network.send("Network.emulateNetworkConditions", conditions | {"uploadThroughput": 100_000})
    drop(tab, tmp_path / "large.bin", tmp_path / "site")
    bar = tab.role("progressbar", "large.bin")
    eventually(lambda: 0 < bar.evaluate("bar => bar.value") < len(large), "some progress")
    network.send("Network.emulateNetworkConditions", conditions | {"uploadThroughput": -1})

    expect(tab.role("region", "Uploads")).to_contain_text("Uploaded 2 of 2 files")
    expect(tab.entries).to_have_text(["site", "large.bin"])
    assert client.read("home:///large.bin") == large
    assert client.read("home:///site/css/a%20%231%3F.css") == b"a {}"


def test_a_dropped_folder_that_cannot_be_made_is_named_and_stops_no_other(team, visit, tmp_path):
    client = team.client("ana")
    client.write("home:///two", b"In the way.")
    folders = [tmp_path / name for name in ["one", "two", "three"]]
    for folder in folders:
        folder.mkdir()
        (folder / "a").touch()
    tab = visit("ana")
    tab.open("browse", uri="home:///")
    drop(tab, *folders)
    expect(tab.role("region", "Uploads")).to_contain_text(re.compile("Uploaded 2 of 3.*two is a file"))
    assert client.names("home:///three") == ["a"]


def test_a_granted_folder_that_is_not_there_yet_can_be_made(team, visit):
    tab = visit()
    tab.sign_in(team.client("ana").call("alcove/createToken", name="agent", write=["home:///inbox"])["token"])
    tab.page.get_by_role("link", name="home:///inbox").click()
    tab.press("Make it a folder")
    expect(tab.role("button", "Upload")).to_be_visible()


def test_a_slow_save_takes_no_more_text_and_leaves_the_person_where_they_went(team, visit):
    client = team.client("ana")
    client.write("home:///plan.txt", b"Old.")
    tab = visit("ana")
    tab.open("browse", uri="home:///plan.txt", view="edit")
    tab.field("Content").fill("New.")

    held = []
    tab.page.route("**/api/content?*", lambda route: held.append(route))
    tab.press("Save")
    expect(tab.field("Content")).not_to_be_editable()
    tab.follow("Access")
    expect(tab.heading).to_have_text("Access")
    held[0].continue_()
    expect(tab.page.locator(".toasts")).to_have_text("Saved plan.txt.")
    assert tab.page.url.endswith("#/access")
    assert client.read("home:///plan.txt") == b"New."


def test_an_upload_replaces_a_file_only_when_told_to_and_says_why_it_failed(team, visit, tmp_path):
    client = team.client("ana")
    client.write("home:///a.txt", b"Old.")
    (tmp_path / "a.txt").write_text("New.")
    with (tmp_path / "vast").open("wb") as vast:
        vast.truncate(65 * 1024 * 1024)
    tab = visit("ana")
    tab.open("browse", uri="home:///")

    with tab.page.expect_file_chooser() as chooser:
        tab.press("Upload")
    chooser.value.set_files([tmp_path / "a.txt", tmp_path / "vast"])
    tray = tab.role("region", "Uploads")
    expect(tray).to_contain_text("already exists")
    expect(tray).to_contain_text("64 MiB")
    assert client.read("home:///a.txt") == b"Old."

    tab.press("Replace")
    expect(tray).to_contain_text("Uploaded 1 of 2 files")
    assert client.read("home:///a.txt") == b"New."
    assert client.names("home:///") == ["a.txt"]


def test_a_person_downloads_makes_renames_and_deletes(team, visit, person):
    client = team.client(person)
    name = "Grüße & 100%.bin"
    content = os.urandom(100_000)
    client.write("home:///Gr%C3%BC%C3%9Fe%20&%20100%25.bin", content)
    tab = visit(person)
    tab.open("browse", uri="home:///")

    with tab.page.expect_download() as download:
        tab.press(f"Download {name}")
    assert download.value.suggested_filename == name
    assert download.value.path().read_bytes() == content

    tab.press("New folder")
    tab.field("Name").fill("notes")
    tab.confirm("Create")
    expect(tab.entries).to_have_text(["notes", name])

    tab.press("New folder")
    tab.field("Name").fill("notes")
    tab.press("Create")
    expect(tab.alert).to_contain_text("already exists")
    tab.confirm("Cancel")

    tab.press(f"Rename {name}")
    tab.field("Name").fill("notes")
    tab.press("Rename")
    expect(tab.alert).to_contain_text("exists")
    tab.field("Name").fill("data.bin")
    tab.confirm("Rename")
    expect(tab.entries).to_have_text(["notes", "data.bin"])

    tab.follow("notes")
    expect(tab.heading).to_have_text("notes")
    tab.press("New file")
    tab.field("Name").fill("todo.md")
    tab.confirm("Create")
    tab.field("Content").fill("Call Bo.")
    tab.press("Save")
    expect(tab.heading).to_have_text("todo.md")
    assert client.read("home:///notes/todo.md") == b"Call Bo."

    tab.follow("home:///")
    tab.press("Delete notes")
    tab.confirm("Delete")
    expect(tab.entries).to_have_text(["data.bin"])
    assert client.names("home:///") == ["data.bin"]


def test_a_search_finds_contents_and_names_and_leads_to_the_line(team, visit, person):
    client = team.client(person)
    client.call("resourceMkdir", uri="home:///notes")
    client.write("home:///notes/plan.md", "# Plan\n\n😀 Ship on Friday.\n".encode())
    client.write("home:///friday.txt", b"Nothing here.")
    team.client("bo").write("home:///diary.md", b"Friday was dull.")
    tab = visit(person)
    tab.open("browse", uri="home:///")
    tab.follow("Search")
    results = tab.role("list", "Results").get_by_role("link")

    tab.field("Search for").fill("friday")
    tab.field("In").select_option("Names")
    tab.press("Search")
    expect(results).to_have_text(["friday.txt"])

    tab.field("In").select_option("Contents")
    tab.press("Search")
    expect(results).to_have_text(["notes/plan.md:3"])
    expect(tab.page.locator("mark")).to_have_text("Friday")
    results.click()
    expect(tab.page.locator("pre mark")).to_have_text("😀 Ship on Friday.")

    tab.open("browse", uri="home:///", view="search", regex=1, **{"for": "("})
    expect(tab.alert).to_contain_text("unclosed group")


def test_the_history_shows_old_versions_and_restores_them(team, visit, person):
    client = team.client(person)
    client.write("home:///plan.txt", b"First.")
    client.write("home:///plan.txt", b"Second.")
    tab = visit(person)
    tab.open("browse", uri="home:///plan.txt")
    tab.follow("History")

    tab.row("replaced").get_by_role("link").click()
    expect(tab.main).to_contain_text("This is an old version.")
    expect(tab.page.locator("pre.text")).to_have_text("First.")
    tab.page.go_back()
    tab.press("Restore")
    expect(tab.main.get_by_role("status")).to_contain_text("Restored 1 file.")
    assert client.read("home:///plan.txt") == b"First."

    # The form takes whole seconds, so the damage is done after the next one has begun.
    moment = datetime.fromtimestamp(int(datetime.now(UTC).timestamp()) + 1, UTC)
    eventually(lambda: datetime.now(UTC) > moment, "the next second")
    client.call("resourceDelete", uri="home:///plan.txt")
    tab.open("browse", uri="home:///", view="history")
    expect(tab.row("deleted")).to_contain_text(re.compile(r"\d\d:\d\d:\d\d"))
    tab.press("Restore to a time")
    typed = moment.strftime("%Y-%m-%dT%H:%M:%S").removesuffix(":00")
    tab.field("Make it what it was at").fill(typed)
    tab.confirm("Restore")
    assert client.read("home:///plan.txt") == b"First."
    tab.press("Undo")
    expect(tab.main.get_by_role("status")).to_contain_text("Removed 1")
    assert client.names("home:///") == []


def test_a_typed_path_is_taken_as_it_is_and_its_links_are_followed(visit, tmp_path):
    folder = tmp_path / "a%20b #1? "
    (folder / "real").mkdir(parents=True)
    (folder / "real/inner.txt").write_text("Inner.")
    tab = visit("operator")
    tab.field("Go to a URI").fill(str(folder))
    tab.press("Open")
    expect(tab.entries).to_have_text(["real"])

    (folder / "alias").symlink_to("real")
    expect(tab.row("alias")).to_contain_text("link")
    tab.follow("alias")
    expect(tab.entries).to_have_text(["inner.txt"])
