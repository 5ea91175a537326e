"""The manual's links lead somewhere, and its table of events is complete."""

import re
from pathlib import Path
from typing import get_args
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from edge_runtime.records import EventName, Reason
from edge_runtime.status.reason_text import WORDS

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("benchmarks/**/README.md"))]


def html(page):
    return MarkdownIt("js-default").render(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"<h\d>(.*?)</h\d>", html(page))
    return {re.sub(r"<.*?>|&\w+;|[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page, link):
    target = page.parent / link.path if link.path else page
    return target.exists() and (not link.fragment or link.fragment in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    links = map(urlsplit, re.findall(r'<(?:a href|img src)="(.*?)"', html(page)))
    assert [link.geturl() for link in links if not link.scheme and not resolves(page, link)] == []


def test_the_table_of_events_has_every_event():
    rows = re.findall(
        r"<tr>\s*<td><code>(\w+)</code>(?:, <code>(\w+)</code>)?", html(ROOT / "docs/events.md").partition("<h2>")[0]
    )
    assert {name for row in rows for name in row if name} == set(get_args(EventName))


def test_the_architecture_page_maps_every_folder():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    packages = [ROOT / name for name in ("edge_runtime", "sensor_adapters", "trainer")]
    folders = {str(path.parent.relative_to(top)) for top in packages for path in top.glob("*/**/__init__.py")}
    assert {folder for folder in folders if f"`{folder}/`" not in page} == set()


def test_one_table_has_every_reason():
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/answers.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert listed[1:] == list(get_args(Reason)) == list(WORDS)
