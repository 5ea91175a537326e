"""Headless Chromium, as fixtures."""

import os

import pytest

from tests.support.command import require_program

PATIENCE = 60_000  # milliseconds, which only bound a failure
PHONE = {"viewport": {"width": 360, "height": 780}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    """Not for a whole session, since Playwright keeps an event loop running that other tests' loops would meet."""
    path = require_program("chromium")
    try:
        from playwright.sync_api import expect, sync_playwright
    except ImportError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("playwright is not installed")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def open_page(browser):
    """Opens an address. A script error, a breach of the page's policy or a request to elsewhere fails the test."""
    contexts, faults = [], []

    def open_page(url, **options):
        contexts.append(browser.new_context(timezone_id="UTC", **options))
        page, home = contexts[-1].new_page(), url.partition("#")[0]
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


def fits(page):
    """Whether nothing sticks out sideways."""
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def drag(page, start, end):
    """Across the timeline, between two shares of its width."""
    page.locator("#timeline").evaluate("timeline => timeline.scrollIntoView({block: 'center'})")
    box = page.locator(".overlay").first.bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + start * box["width"], middle)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], middle, steps=3)
    page.mouse.up()
