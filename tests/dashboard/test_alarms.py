"""A first day with no labels: the running service and its real learner, the page, a broker and the commands."""

import json
import re

import pytest

from tests.dashboard.client import Client, page_map, url_of
from tests.support import run_command, wait_until
from tests.support.browser import PHONE, expect, fits
from tests.support.gateway import LEVELS

pytestmark = pytest.mark.torch

MARKUP = "<b>worn</b>"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


@pytest.fixture
def gateway(gateway_for, device, broker, machine):
    task = {"classes": [], "baseline": "4s", "every": "20ms", "limits": [{"channel": "old.x", "above": 0.5}]}
    sensor_map = page_map(device, broker, task=task, learner={"effort": 0.3, "cpu_budget": 1})
    sensor_map["outputs"].append({"type": "homeassistant", "source": "plant", "topic": "pump"})
    return gateway_for(sensor_map, standin=False).start()


def settled(gateway):
    gateway.wait(lambda status: status["baseline"]["done"], "the baseline")
    gateway.wait_trained()
    gateway.wait_prediction("normal")


def episode(gateway, machine, condition):
    """Its number, once it has lasted a while."""
    machine.condition = condition
    gateway.wait_frames(40)
    return gateway.wait(lambda status: status["episodes"] and not status["episodes"][-1]["ended"])["episodes"][-1]["id"]


def test_a_technician_names_an_alarm_on_the_page_and_silences_it(open_page, gateway, machine):
    page = open_page(url_of(gateway), **PHONE)
    settled(gateway)
    expect(page.locator("#given")).to_contain_text("Learned the baseline")
    expect(button(page, "Undo")).to_have_count(0)
    number = episode(gateway, machine, "worn")
    alarm = page.locator(".alarm-panel", has_text="limit exceeded")
    expect(page.locator("#prediction")).to_have_text("unfamiliar")
    expect(page.locator("#headline")).to_contain_text("AlarmLimit exceeded: old.x")
    expect(alarm).to_contain_text(re.compile(r"old.x is [\d.]+, and -[\d.]+ was expected"))
    expect(alarm.locator(".chart .limit")).to_have_count(1)
    assert fits(page)

    alarm.get_by_role("button", name="This is normal").click()
    expect(button(page, "Yes, it was healthy")).to_be_visible()
    assert gateway.status()["labels"] == 0
    page.locator(f"#name-{number}").press_sequentially(MARKUP)
    machine.condition = "ok"
    gateway.wait(lambda status: status["episodes"][-1]["ended"], "the end of the episode")
    expect(page.locator(f"#name-{episode(gateway, machine, 'worn')}")).to_be_visible()
    expect(page.locator(f"#name-{number}")).to_have_value(MARKUP)
    expect(page.locator(f"#name-{number}")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(f"#episode-{number}")).to_contain_text(f"Answered: {MARKUP}")
    expect(page.locator("#prediction")).to_have_text(MARKUP)
    expect(page.locator("#headline")).to_contain_text(f"AlarmFault: {MARKUP}")

    button(page, "For 1 hour").click()
    expect(page.locator("#prediction")).to_have_text("unknown")
    expect(page.locator("#reason")).to_have_text("The task is silenced.")
    expect(page.locator("#now code")).to_have_text("edge-runtime silence --end")
    expect(page.locator("#now")).not_to_contain_text(re.compile(r"`|\dT\d"))
    machine.condition = "ok"
    button(page, "Learn it again").click()
    button(page, "Yes, learn it").click()
    expect(page.locator("#baseline")).to_contain_text("It waits for the end of the silence.")
    button(page, "End the silence").click()
    settled(gateway)
    machine.condition = "worn"
    expect(page.locator("#prediction")).to_have_text(MARKUP)


@pytest.mark.slow
def test_alarms_reach_the_outputs_and_answers_outlast_a_kill(gateway, machine, broker, monkeypatch):
    def command(*arguments, status=0):
        return run_command(*arguments, "--state-dir", gateway.state_dir, status=status)

    heard = broker.subscribe("pump/#")
    settled(gateway)
    number = episode(gateway, machine, "worn")
    wait_until(lambda: any(x["unfamiliar"] and x["novelty"] > 1 for x in heard.json("/prediction")), "a prediction")
    wait_until(lambda: {"unfamiliar_started", "limit_exceeded"} <= {x["event"] for x in heard.json("/event")}, "events")
    wait_until(lambda: ("ON", "ON") in [(x["unfamiliar"], x["limit"]) for x in heard.json("/state")], "the entities")
    metrics = Client(gateway).send("GET", "/metrics").body.decode()
    for line in 'unfamiliar{task="pump"} 1', 'limit_exceeded{channel="old.x",task="pump"} 1':
        assert f"edge_runtime_{line}" in metrics
    assert f"--episode {number}" in command("status").stdout
    assert "no episode '99'" in command("label", "worn", "--episode", "99", status=2).stderr
    broker.publish("pump/label", {"label": "worn", "episode": number})
    gateway.wait_prediction("worn")
    machine.condition = "ok"
    gateway.wait(lambda status: status["episodes"][-1]["ended"], "the end of the episode")

    monkeypatch.setitem(LEVELS, "fast", -4.0)
    command("label", "normal", "--episode", str(episode(gateway, machine, "fast")))
    gateway.wait_prediction("normal")
    baseline = json.loads(command("labels", "list", "--json").stdout)[0]["id"]
    assert "the baseline, which cannot be undone" in command("labels", "undo", baseline, status=2).stderr
    command("silence", "2h")
    gateway.kill()
    status = gateway.start().status()
    assert (status["classes"], status["baseline"]["done"]) == (["normal", "worn"], True)
    assert status["silent_until"]
    command("silence", "--end")
    for machine.condition, name in {"worn": "worn", "fast": "normal"}.items():
        gateway.wait_prediction(name)
