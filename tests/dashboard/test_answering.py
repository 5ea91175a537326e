"""People answer alarms and correct labels: on the page, in a terminal and over a broker."""

import json
import re
import time

import pytest

from edge_runtime.status.handover import untested
from tests.dashboard.client import Client, page_map, url_of
from tests.history.test_history import filled, noise
from tests.integrations.test_posting import Receiver
from tests.support import run_command, wait_until
from tests.support.browser import PHONE, drag, expect, fits

MARKUP = "<i>seen</i>"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def first_alarm(gateway):
    return gateway.wait(lambda status: status["alarms"], "an alarm")["alarms"][0]


def test_every_output_has_the_same_level_and_answers_outlast_a_kill(gateway_for, device, broker, machine, tmp_path):
    def command(*arguments, status=0):
        return run_command("alarms", *arguments, "--state-dir", gateway.state_dir, status=status)

    def shows(level, rank):
        gateway.wait(lambda status: status["condition"]["level"] == level, level)
        wait_until(lambda: heard.json("/status")[-1].get("condition", {}).get("level") == level)
        wait_until(lambda: f'edge_runtime_level{{task="pump"}} {rank}' in client.send("GET", "/metrics").body.decode())
        assert client.get("/api/status")["condition"]["level"] == level

    heard = broker.subscribe("pump/#")
    broker.publish("pump/acknowledge", "1", retain=True)
    with Receiver() as receiver:
        sensor_map = page_map(device, broker)
        sensor_map["outputs"].append({"type": "webhook", "url": receiver.url})
        gateway = gateway_for(sensor_map).start()
        client = Client(gateway)
        machine.teach(gateway)
        post = json.loads(wait_until(lambda: [each for each in receiver.bodies() if "alarm_raised" in each])[0])
    assert post["text"] == f"pump: Alarm 1: worn. {client.url}#alarm=1"
    shows("alarm", 3)
    assert first_alarm(gateway)["acknowledged"] is None

    for refused in {"alarm": 1, "shelf": "1h"}, {"alarm": 1, "shelve": "1y"}, "7", b"\xff":
        broker.publish("pump/acknowledge", refused)
    broker.publish("pump/acknowledge", {"alarm": 1, "shelve": "1h", "note": "=on it"})
    shows("attention", 1)
    assert gateway.status()["rejects"]["alarms"] == {"a refused request": 4}
    assert "there is no alarm 7" in command("ack", "7", status=2).stderr
    command("shelve", "1", "--end")
    assert "Alarm 1: worn. It is acknowledged." in command("ack", "1", "--note", "part ordered").stderr
    gateway.kill()
    command("ack", "all", "--note", "while stopped")
    run_command("backup", tmp_path / "backup.tar.gz", "--state-dir", gateway.state_dir)
    run_command("restore", tmp_path / "backup.tar.gz", "--replace", "--state-dir", gateway.state_dir)
    assert "=on it; part ordered; while stopped" in command("list").stdout
    run_command("restore", tmp_path / "backup.tar.gz", "--another-machine", "--state-dir", tmp_path / "twin")
    assert run_command("alarms", "list", "--state-dir", tmp_path / "twin").stdout == "There has been no alarm.\n"

    client = Client(gateway.start())
    gateway.wait_prediction("worn")
    shows("alarm", 3)
    machine.condition = "ok"
    gateway.wait(lambda status: status["alarms"][0]["cleared"], "it to clear")
    assert [each["alarm"] for each in json.loads(command("list", "--json").stdout)] == [1]


def test_the_page_leads_with_an_alarm_and_takes_its_answers(open_page, gateway_for, device, machine):
    gateway = gateway_for(page_map(device)).start()
    machine.teach(gateway)
    page = open_page(f"{url_of(gateway)}#alarm={first_alarm(gateway)['alarm']}", **PHONE)
    expect(page.locator("#headline")).to_contain_text("AlarmFault: worn")
    expect(page.locator("#level")).to_be_in_viewport()
    assert page.locator("#handover").bounding_box()["y"] > page.locator("#model").bounding_box()["y"]
    page.locator("#note-1").press_sequentially(MARKUP)
    button(page, "Acknowledge").click()
    expect(page.locator("#alarm-1")).to_contain_text(MARKUP)
    button(page, "Shelve for 8 hours").click()
    expect(page.locator("#health")).to_have_text("Needs a look")
    button(page, "End the shelf").click()
    expect(page.locator("#alarm-1 .pill")).to_have_text("Not acknowledged")
    assert fits(page)
    machine.condition = "ok"
    expect(page.locator("#headline")).to_contain_text("OK")
    expect(page.locator("#alarm-list")).to_contain_text("Alarm 1: worn from")

    carried = {"state": "carried", "agreement": 1, "frames": 0, "needed": 5}
    verdict = untested(["new"], ["old"]) | {"classes": {"worn": carried}, "words": ["Safe to unplug old", ""]}
    status = Client(gateway).get("/api/status")
    status |= {"handover": verdict, "overlap": {"started": status["time"], "newcomers": ["new"]}}
    page.route("**/api/status", lambda route: route.fulfill(json=status))
    expect(page.locator("#handover .bars")).to_contain_text("carried, not tested")
    assert page.locator("#handover .meter > div").bounding_box()["width"] == 0


def test_a_second_tap_undoes_nothing_more_and_a_past_span_takes_a_new_name(open_page, gateway_for, device, machine):
    gateway = gateway_for(page_map(device)).start()
    machine.teach(gateway)
    page = open_page(url_of(gateway), **PHONE)
    page.clock.install()
    count = page.locator("#model .facts div", has_text="labels").locator("b")
    expect(count).to_have_text("2")
    undo = button(page, "Undo").first
    undo.scroll_into_view_if_needed()
    box = undo.bounding_box()
    undo.tap()
    expect(button(page, "Redo")).to_be_disabled()
    rows = page.locator("#given p.row")
    assert rows.first.locator("button").text_content() == "Redo"
    assert button(page, "Redo").bounding_box()["width"] == box["width"]
    expect(count).to_have_text("1")
    button(page, "Redo").tap()
    expect(count).to_have_text("2")
    assert [each["label"] for each in Client(gateway).get("/api/labels")["labels"]] == ["worn", "ok"]

    drag(page, 0.2, 1)
    button(page, "Cancel").click()
    expect(page.locator("#chosen")).to_be_hidden()
    drag(page, 0.2, 1)
    page.locator("#new-name").press_sequentially("unknown")
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_contain_text("Not labelled: 'unknown' cannot be the name of a class")
    expect(page.locator("#message")).to_be_in_viewport()
    page.clock.fast_forward(13_000)
    expect(page.locator("#message")).to_be_hidden()
    page.fill("#new-name", "seal")
    page.keyboard.press("Enter")
    button(page, "Yes").click()
    expect(page.locator("#message")).to_contain_text("Labelled seal")
    assert gateway.status()["classes"] == ["ok", "worn", "seal"]


@pytest.mark.slow
def test_in_a_long_view_a_small_drag_asks_first_and_blips_stay_low(open_page, gateway_for, device):
    gateway, values = gateway_for(page_map(device)), noise(60_000)
    # A quarter of an hour, and a blip in each whole step of the week. The steps at its ends may have few frames.
    values[30_000:30_100, 0] = values[300:-300:150, 0] = 99
    gateway.state_dir.mkdir()
    history = filled(gateway.state_dir / "history.sqlite", values, every=10, start=int(time.time()) - 600_100)
    history.write()
    history.close()
    page = open_page(f"{url_of(gateway.start())}#span=604800")
    marks = page.locator(".lane", has_text="Briefly").locator(".track > div")
    expect(marks.nth(200)).to_be_attached()
    *blips, _, fault = sorted(marks.evaluate_all("all => all.map(mark => mark.getBoundingClientRect().height)"))
    assert max(blips) < 2 < 6 < fault
    drag(page, 0.5, 0.53)
    page.locator("#chosen").get_by_role("button", name="worn").click()
    expect(page.locator("#chosen")).to_contain_text(re.compile(r"That is 1,\d{3} frames"))
    assert Client(gateway).get("/api/labels")["labels"] == []
