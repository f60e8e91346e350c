"""Times how long the console takes to show a large folder, for the group `console` of `make bench`.

Its arguments are a link from `alcovectl console`, the folder's URI and the number of its entries.
Each line that it prints is one round: the seconds to the first page, and to the last entry.
"""

import sys
import time

from playwright.sync_api import sync_playwright

from browsers import launch

ROUNDS = 5


def main(link: str, uri: str, count: int) -> None:
    with sync_playwright() as playwright, launch(playwright) as browser:
        page = browser.new_page(locale="en-GB")
        page.goto(link)
        page.get_by_role("button", name="Sign out").wait_for()
        bookmark = f"{page.url}?uri={uri}"

        for _ in range(ROUNDS):
            # Each round loads the page anew, with its scripts and its connection.
            page.goto("about:blank")
            start = time.monotonic()
            page.goto(bookmark, wait_until="commit")
            page.locator("a.entry").first.wait_for()
            first_page = time.monotonic() - start
            page.get_by_text(f"{count:,} items").wait_for()
            print(first_page, time.monotonic() - start)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
