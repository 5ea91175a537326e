"""The page of all machines, where they have different tokens."""

import pytest

from edge_runtime.status.text import dashboard_url
from tests.dashboard.client import Client
from tests.support import run_command
from tests.support.browser import PHONE, expect, fits
from tests.support.site import SiteGateway

TOKENS = {"pump10": "the first, 100% secret", "pump2": "the-second-0123456789", "pump3": None}
BASE = {
    "task": {"classes": ["ok", "worn"]},
    "sources": {"usb": {"type": "serial", "port": "no-such-port-${task}"}},
    "sensors": {"probe": {"source": "usb", "format": "csv", "channels": ["x"]}},
    "dashboard": {"port": 0},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = SiteGateway(tmp_path_factory.mktemp("site"), BASE)
    site.tasks = {name: site.add(name, {"dashboard": {"token": token}}) for name, token in TOKENS.items()}
    try:
        site.start()
        urls = [
            dashboard_url(task.wait(lambda status: status and dashboard_url(status))) for task in site.tasks.values()
        ]
        site.url = urls[0].partition("tasks/")[0]
        yield site
    finally:
        site.kill()


def enter(page, token):
    page.fill("#token", token)
    page.press("#token", "Enter")


def test_each_token_adds_its_machines_and_no_page_loses_another_s(site, open_page):
    page = open_page(site.url, **PHONE)
    machines = page.locator(".machine h3")
    expect(machines).to_have_text(["pump3"])
    assert page.locator("#login").is_visible()
    enter(page, "not a token at all")
    expect(page.locator("#login-error")).to_have_text("That is not the token.")
    enter(page, TOKENS["pump10"])
    expect(machines).to_have_text(["pump3", "pump10"])
    assert fits(page)

    page.goto(f"{site.url}tasks/pump2/")
    expect(page.locator("#health")).to_have_text("Locked")
    assert page.inner_text("#login-error") == ""
    enter(page, TOKENS["pump2"])
    expect(page.locator("#task")).to_have_text("pump2")
    page.get_by_role("link", name="All machines").click()
    expect(machines).to_have_text(["pump2", "pump3", "pump10"])
    expect(page.locator("#login")).to_be_hidden()
    page.locator("a.machine").last.click()
    expect(page.locator("#task")).to_have_text("pump10")


def test_a_link_adds_its_token_and_does_not_keep_it_in_the_address(site, open_page):
    page = open_page(f"{site.url}#token={TOKENS['pump2']}")
    expect(page.locator(".machine h3")).to_have_text(["pump2", "pump3"])
    assert page.url == site.url


def test_further_tokens_open_only_their_own_machines(site):
    client, further = Client(site.tasks["pump3"]), f"wrong,,%FF,{TOKENS['pump2']}"
    answers = {name: client.send("GET", f"/tasks/{name}/api/status", Further_Tokens=further) for name in TOKENS}
    assert {name: each.status for name, each in answers.items()} == {"pump10": 401, "pump2": 200, "pump3": 200}


def test_the_address_of_a_removed_machine_has_a_page_and_its_api_an_error(site, open_page):
    page = open_page(site.url, **PHONE)
    answer = page.goto(f"{site.url}tasks/pump9")
    assert (answer.status, answer.headers["content-type"]) == (404, "text/html; charset=utf-8")
    expect(page.locator("main")).to_contain_text("removed")
    page.get_by_role("link", name="All machines").click()
    expect(page.locator(".machine h3")).to_have_text(["pump3"])
    page.goto(f"{site.url}tasks/")
    assert page.url == site.url
    for path in "api/status", "metrics", "healthz":
        assert "no task" in Client(site.tasks["pump3"]).json("GET", f"/tasks/pump9/{path}", status=404)["error"]


def test_the_commands_list_machines_by_their_numbers(site):
    order = ["pump2", "pump3", "pump10"]
    rows = run_command("status", "--state-dir", site.state_dir).stdout.splitlines()[1:4]
    assert [row.split()[0] for row in rows] == order
    assert list(site.status()["tasks"]) == order
