"""Looking back, in a browser: a week of a pump is replayed, and the service then runs on that state."""

import re
import time
from datetime import datetime

import numpy as np
import pytest

from tests.dashboard.client import TOKEN, Client, page_map, url_of, wait_learned
from tests.history.test_history import filled, noise
from tests.support import free_port, run_command
from tests.support.browser import PHONE, drag, expect, fits
from tests.support.gateway import LEVELS

DAY, EVERY = 86400, 60
UNNAMED = "unfamiliar readings"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def write_week(path, now):
    """A reading a minute. The first hours are labelled `ok`. Returns the span of a fault, three days ago."""
    times = np.arange(now - 5 * DAY, now - 600, EVERY) // EVERY * EVERY
    fault = now // EVERY * EVERY - 3 * DAY + np.array([0, 100 * EVERY])
    level = np.where((times >= fault[0]) & (times < fault[1]), LEVELS["worn"], LEVELS["ok"])
    x, y = np.random.default_rng(0).normal([level, -level], 0.1)
    rows = (f"{times[n]},{x[n]:.3f},{y[n]:.3f},{'ok' * (n < 200)}\n" for n in range(len(times)))
    path.write_text("time,old.x,old.y,label\n" + "".join(rows))
    return fault


@pytest.mark.torch
@pytest.mark.slow
def test_a_three_day_old_fault_is_found_on_a_phone_labelled_and_recognised(
    open_page, gateway_for, device, machine, tmp_path
):
    sensors = {"old": {"channels": {"x": {"unit": "mm/s"}, "y": {}}, "timeout": "5m"}}
    sensor_map = page_map(device, sensors=sensors, learner={"effort": 0.3, "cpu_budget": 1})
    gateway = gateway_for({**sensor_map, "task": sensor_map["task"] | {"every": EVERY}}, standin=False)
    start, end = write_week(tmp_path / "log.csv", int(time.time()))
    run_command("replay", tmp_path / "log.csv", "--config", gateway.map_path, "--state-dir", gateway.state_dir)
    gateway.write_map(sensor_map)
    page = open_page(url_of(gateway.start()), **PHONE)
    expect(page.locator("#sensors tbody")).to_contain_text("/s")
    assert 0 < Client(gateway).get("/api/status")["sensors"]["old"]["rate"] < 80

    button(page, "1 week").click()
    plot = page.locator("#timeline .chart", has_text="old.x (mm/s)")
    expect(plot.locator(".scale span").first).to_have_text(re.compile(r"^1\.\d"))  # the fault's peak
    expect(plot).to_contain_text("usually -1.")
    expect(page.locator(".lane", has_text="Alarms").locator(".track > div").first).to_have_attribute("title", UNNAMED)
    replayed = page.locator(".lane", has_text="old").locator(".online").first
    assert replayed.bounding_box()["width"] > 0.9 * page.locator(".lane .track").first.bounding_box()["width"]
    expect(page.locator("#weeks")).to_contain_text("Health in the last 5 days")
    assert page.locator("#weeks .column").count() > 50
    assert fits(page)

    def share(moment):
        first, last = page.evaluate("past.shown")
        return (moment - first) / (last - first)

    drag(page, share(start + 3000), share(start + 3000))
    expect(page.locator("#why")).to_contain_text("unknown")
    expect(page.locator("#why .reasons")).to_contain_text("mm/s, usually -1.")
    for _ in range(3):
        button(page, "Zoom in").click()
        page.wait_for_function("() => past.range && past.shown[0] === past.range.from")
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator("#events")).to_contain_text("Unfamiliar readings (episode 1)")
    page.fill("#note", "outer race")
    drag(page, share(start + EVERY), share(end - 2 * EVERY))
    page.locator("#chosen").get_by_role("button", name="worn").dblclick()
    expect(page.locator("#given")).to_contain_text("outer race")
    [given, _] = Client(gateway).get("/api/labels")["labels"]
    assert 92 <= given["frames"] <= 100
    wait_learned(gateway, ok=200, worn=given["frames"])
    machine.condition = "worn"
    expect(page.locator("#prediction")).to_have_text("worn")

    page.fill("#jump", datetime.fromtimestamp(start - DAY).strftime("%Y-%m-%dT%H:%M"))
    expect(plot.locator(".scale span").first).to_contain_text("-0.")
    page.get_by_text("All labels").click()
    page.locator("#entries").get_by_role("button", name="Show").first.click()
    expect(plot.locator(".scale span").first).not_to_contain_text("-")


def test_a_sensor_that_never_started_and_a_lost_broker_are_named(open_page, gateway_for, device, broker, machine):
    gateway = gateway_for(page_map(device, broker, sensors={"new": {"timeout": "1s"}})).start()
    machine.teach(gateway)
    page = open_page(url_of(gateway))
    expect(page.locator("#headline")).to_contain_text("No reading yet from new")
    expect(page.locator("#now")).to_contain_text("1 of 2")
    machine.fitted = {"new"}
    gateway.reload(page_map(device, broker, sensors={"old": {"timeout": "1s"}, "new": {"timeout": "1s"}}))
    gateway.wait(lambda status: status["generation"] == 2)
    with machine.lock:
        machine.fitted = set()
        broker.stop()
    expect(page.locator("#now")).to_contain_text("No sensor is reporting. The gateway cannot reach plant")
    expect(page.locator("#headline")).to_contain_text(re.compile("Not connected: plant.*No sensor online"))
    expect(page.locator("#main")).not_to_contain_text("wiring")


def test_an_old_link_does_not_cost_the_stored_token(open_page, gateway_for, device):
    url = url_of(gateway_for(page_map(device, dashboard={"token": TOKEN, "port": free_port()})).start())
    page = open_page(f"{url}#token={TOKEN}")
    expect(page.locator("#task")).to_have_text("pump")
    page.goto("about:blank")
    page.goto(f"{url}#token=an-earlier-token")
    expect(page.locator("#task")).to_have_text("pump")
    assert (page.url, page.evaluate("localStorage.token")) == (url, TOKEN)


def test_the_api_takes_any_range_and_says_what_is_wrong_with_one(gateway_for, device, machine):
    gateway = gateway_for(page_map(device)).start()
    ok, worn = machine.teach(gateway)
    client = Client(gateway)
    view = client.get(f"/api/history?from={ok['from'] - 0.1}&to={worn['to']}")
    assert [each["name"] for each in view["channels"]] == ["old.x", "old.y"]
    assert [name for *_, name in view["labels"]] == ["ok", "worn"]
    assert max(view["channels"][0]["high"]) > 0.5 > -0.5 > min(view["channels"][0]["low"])
    assert client.get("/api/history?from=2001-01-01&to=2001-02-01")["times"] == []
    assert client.get(f"/api/moment?time={worn['to']}")["time"] == pytest.approx(worn["to"], abs=0.05)
    for query in "history?from=soon", "history?from=now&to=-1h", "history?from=nan", "moment?within=inf":
        client.json("GET", f"/api/{query}", status=400)
    client.json("GET", "/api/moment?time=-30d", status=404)


def test_a_close_view_of_a_time_that_is_only_summarised_says_so(open_page, gateway_for, device):
    gateway, start = gateway_for(page_map(device)), int(time.time()) - 5 * DAY
    gateway.state_dir.mkdir()
    history = filled(gateway.state_dir / "history.sqlite", noise(20_000), every=10, limit=200_000, start=start)
    history.write()
    history.close()
    page = open_page(f"{url_of(gateway.start())}#from={start + 60}&to={start + 180}")
    expect(page.locator("#main")).to_contain_text("Only a summary is left of this time")


def test_a_damaged_history_stops_no_prediction(gateway_for, device, machine):
    gateway = gateway_for(page_map(device))
    gateway.state_dir.mkdir()
    (gateway.state_dir / "history.sqlite").write_bytes(b"no database" * 500)
    machine.teach(gateway.start())
    gateway.wait_prediction("worn")
    assert run_command("history", "--state-dir", gateway.state_dir).stdout.count("worn") > 5
