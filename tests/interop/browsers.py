"""Fixtures: Debian's Chromium, and a team's daemon whose console it opens."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from urllib.parse import quote

import pytest
from playwright.sync_api import Browser, Locator, Page, Playwright, expect, sync_playwright

from bucket_mocks import Mock
from harness import GUESTS, TIMEOUT, Client, Daemon

# Without these, Chromium would call its maker's servers.
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

# Every string of the provider `tests/guests/markup`.
MARKUP = "\"'><img id=injected src=x onerror=window.ran=1>"

CONFIG = """
users = "users.json"
homes = {{ path = "homes", history = "30d" }}
limits.person_home = "64MiB"

[[plugins]]
source = "builtin:home"
allow.caller_home = true

[[plugins]]
source = "builtin:bot"
allow.home = true

[[plugins]]
source = "builtin:mem"

[[plugins]]
source = "builtin:dav"
config.url = "{outside}"
allow.http = [{{ origin = "{outside}", auth.person = {{ header = "Authorization", prefix = "token " }} }}]

[[plugins]]
source = "{guests}/markup.wasm"
config.url = "{outside}"
"""

# Ana and Bo are confined to these. They have nothing of `file:` or `mem:`.
STAFF_GRANTS = "home:*,bot:*,dav:*,markup:*,markup-forms:*"


def launch(playwright: Playwright) -> Browser:
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH: `make interop-tools` installs it"
    return playwright.chromium.launch(executable_path=program, args=OFFLINE_FLAGS)


class Team:
    """A daemon with the operator, and with Ana and Bo in the team `web`. Ana writes only its `drafts`."""

    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self.tokens: dict[str, str] = {}
        daemon.alcove("role", "add", "staff", "--grant", STAFF_GRANTS)
        for person in ["ana", "bo"]:
            self.add(person, "staff")
        daemon.alcove("team", "member", "add", "web", "ana", "--read", ".", "--write", "drafts")
        daemon.alcove("team", "member", "add", "web", "bo")
        daemon.start()
        self.tokens["operator"] = daemon.token

    @property
    def origin(self) -> str:
        return self.daemon.address.replace("ws://", "http://")

    def add(self, person: str, role: str) -> None:
        self.tokens[person] = self.daemon.alcove("user", "add", person, "--role", role, "--token").stdout.strip()

    def client(self, person: str) -> Client:
        return self.daemon.connect(self.tokens[person])

    def link(self, person: str) -> str:
        env = self.daemon.env | {"ALCOVE_TOKEN": self.tokens[person]}
        return str(self.daemon.ctl("console", env=env).stdout.strip())


class Tab:
    """A page of the console. It notes what no test should see: a script's error, or a request to another site."""

    def __init__(self, page: Page, origin: str) -> None:
        self.page, self.origin = page, origin
        self.faults: list[str] = []
        self.urls: list[str] = []
        page.on("pageerror", lambda error: self.faults.append(f"{error}\n{error.stack}"))
        page.on("console", lambda message: self.note_message(message.text))
        page.on("request", lambda request: self.note_url(request.url))
        page.on("websocket", lambda socket: self.note_url(socket.url.replace("ws://", "http://")))

    def note_message(self, text: str) -> None:
        if "Content Security Policy" in text or "Trusted" in text:
            self.faults.append(text)

    def note_url(self, url: str) -> None:
        self.urls.append(url)
        if not url.startswith((f"{self.origin}/", "data:")):
            self.faults.append(f"a request for {url}")

    def open(self, screen: str, **params: object) -> None:
        query = "&".join(f"{name}={quote(str(value), safe=':/')}" for name, value in params.items())
        self.page.goto(f"{self.origin}/console/#/{screen}?{query}".removesuffix("?"))

    def sign_in(self, token: str) -> None:
        self.field("Token").fill(token)
        self.press("Sign in")

    def role(self, role: str, name: str) -> Locator:
        return self.page.get_by_role(role, name=name, exact=True)

    def field(self, label: str) -> Locator:
        return self.page.get_by_label(label, exact=True)

    def press(self, name: str) -> None:
        """Clicks a button. While a dialog is open, that is one of its own."""
        dialog = self.page.get_by_role("dialog")
        within = dialog if dialog.count() else self.page
        within.get_by_role("button", name=name, exact=True).click()

    def confirm(self, name: str) -> None:
        """Submits the open dialog, and waits for it to close."""
        self.press(name)
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def follow(self, name: str) -> None:
        self.role("link", name).click()

    def row(self, text: str) -> Locator:
        return self.page.get_by_role("row").filter(has_text=text)

    @property
    def heading(self) -> Locator:
        return self.page.get_by_role("heading", level=1)

    @property
    def alert(self) -> Locator:
        return self.page.get_by_role("alert")

    @property
    def entries(self) -> Locator:
        return self.page.locator("a.entry")

    @property
    def main(self) -> Locator:
        return self.page.get_by_role("main")

    def problem_at(self, label: str) -> Locator:
        """Returns the error that is read out with a field."""
        field = self.field(label)
        expect(field).to_have_attribute("aria-invalid", "true")
        return self.page.locator("#" + str(field.get_attribute("aria-describedby")).split()[0])


# Playwright runs an event loop while it is open, which other files' async tests could not share.
@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    expect.set_options(timeout=TIMEOUT * 1000)
    with sync_playwright() as playwright, launch(playwright) as launched:
        yield launched


@pytest.fixture
def outside() -> Iterator[Mock]:
    """A server that stands for another site."""
    with Mock() as server:
        yield server


@pytest.fixture
def team(daemon: Callable[[str], Daemon], outside: Mock) -> Team:
    return Team(daemon(CONFIG.format(guests=GUESTS, outside=outside.url)))


@pytest.fixture(params=["operator", "ana"])
def person(request: pytest.FixtureRequest) -> str:
    """The operator, and a person who is confined."""
    return str(request.param)


@pytest.fixture
def visit(browser: Browser, team: Team) -> Iterator[Callable[..., Tab]]:
    """`visit(person)` opens the console in a new browser. With no person, that is not signed in."""
    tabs: list[Tab] = []

    with ExitStack() as cleanup:

        def open_tab(person: str | None = None, **options: object) -> Tab:
            context = cleanup.enter_context(browser.new_context(locale="en-GB", timezone_id="UTC", **options))
            context.set_default_timeout(TIMEOUT * 1000)
            tabs.append(tab := Tab(context.new_page(), team.origin))
            tab.page.goto(team.link(person) if person else f"{team.origin}/console")
            expect(tab.heading).to_have_text("Browse" if person else "Alcove")
            return tab

        yield open_tab
    assert [fault for tab in tabs for fault in tab.faults] == []
