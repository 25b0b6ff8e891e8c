"""What the console's tests do in a page. With SCREENSHOTS=FOLDER, each test leaves pictures of what it saw."""

import os
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 740}
MARKUP = '<img src=x onerror="document.title=1"><b>&amp;</b>'
expect.set_options(timeout=60_000)


def visit(page, url, **choices):
    page.goto(f"{url}/console/#{urlencode(choices)}")


def sign_in(page, text):
    page.locator("#ask-token, #token:visible").click()
    page.get_by_label("Token").fill(text)
    page.keyboard.press("Enter")


def find(page, player):
    page.get_by_label("Player id").fill(player)
    page.keyboard.press("Enter")


def confirm(page, reason):
    expect(page.locator("#proceed")).to_be_enabled()
    page.get_by_label("Reason").fill(reason)
    page.keyboard.press("Enter")


def look(page, name):
    """Checks that nothing sticks out at either width."""
    before = page.viewport_size
    for size, suffix in ((PHONE, "-phone"), (DESKTOP, "")):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}{suffix}.png"), full_page=True)
    page.set_viewport_size(before)
