"""A first day with no labels: the running service and its real learner, the page, a broker and the commands."""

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


def test_a_technician_names_an_episode_on_the_page_and_silences_it(open_page, gateway, machine):
    page = open_page(url_of(gateway), **PHONE)
    settled(gateway)
    card = page.locator(f"#episode-{episode(gateway, machine, 'worn')}")
    expect(page.locator("#prediction")).to_have_text("unfamiliar")
    expect(page.locator("#health")).to_have_text("Limit exceeded")
    expect(card).to_contain_text("expected -")
    assert fits(page)
    card.locator("input").fill(MARKUP)
    gateway.wait_frames(100)  # The page is drawn again meanwhile, and must keep what was typed.
    card.get_by_role("button", name="Name it").click()
    expect(card).to_contain_text(f"Answered: {MARKUP}")
    expect(page.locator("#prediction")).to_have_text(MARKUP)

    button(page, "For 1 hour").click()
    expect(page.locator("#health")).to_have_text("Silenced")
    expect(page.locator("#prediction")).to_have_text("unknown")
    expect(page.locator("#reason")).to_have_text("The task is silenced.")
    machine.condition = "ok"
    button(page, "Learn it again").click()
    button(page, "Yes, learn it").click()
    expect(page.locator("#baseline")).to_contain_text("Learning what is normal: 0")
    button(page, "End the silence").click()
    settled(gateway)
    machine.condition = "worn"
    expect(page.locator("#prediction")).to_have_text(MARKUP)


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
    command("silence", "2h")
    gateway.kill()
    status = gateway.start().status()
    assert (status["classes"], status["baseline"]["done"]) == (["normal", "worn"], True)
    assert status["silent_until"]
    command("silence", "--end")
    for machine.condition, name in {"worn": "worn", "fast": "normal"}.items():
        gateway.wait_prediction(name)
