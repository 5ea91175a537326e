"""The dashboard in headless Chromium."""

import re

import pytest

from tests.dashboard.client import TOKEN, Client, page_map, url_of, wait_learned
from tests.support import free_port
from tests.support.browser import PHONE, drag, expect, fits
from tests.support.gateway import LEVELS

MARKUP = '<img src=x onerror="document.title=1">'


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tap_label(page, name, question=None):
    with page.expect_response("**/api/labels?ask=true") as answer:
        button(page, name).click()
    if answer.value.json()["asks"]:
        expect(page.locator("p.warn", has=button(page, "Yes"))).to_contain_text(question or "changes the labels")
        with page.expect_response("**/api/labels") as answer:
            button(page, "Yes").click()
    else:
        assert question is None
    expect(page.locator("#given p").first).to_contain_text(f"Labelled {name}")
    return answer.value.json()


@pytest.mark.slow
@pytest.mark.torch
def test_a_technician_teaches_the_model_and_sees_it_through_a_swap(open_page, gateway_for, device, broker, machine):
    sensors, learner = {"old": {"timeout": "2s"}}, {"effort": 0.3, "cpu_budget": 1}
    sensor_map = page_map(device, broker, task={"every": "20ms"}, sensors=sensors, learner=learner)
    gateway = gateway_for(sensor_map, standin=False).start()
    page = open_page(url_of(gateway), **PHONE)
    verdict, handover, sensor_rows = map(page.locator, ("#verdict", "#handover", "#sensors tbody tr"))

    def follows_the_machine():
        for machine.condition in LEVELS:
            expect(page.locator("#prediction")).to_have_text(machine.condition)

    def becomes_ready():
        for _ in range(100):
            for machine.condition in LEVELS:
                status = gateway.wait_frames(25)
            if status["handover"]["ready"]:
                break
        expect(verdict).to_have_text("Safe to unplug old")

    def to_unplug():
        metrics = Client(gateway).send("GET", "/metrics").body.decode()
        return re.findall(r'handover_unplug\{.*sensor="(\w+)".*\} 1', metrics)

    expect(page.locator("#headline")).to_contain_text("Not knownNo model")
    expect(handover).to_contain_text("No overlap under way")
    for machine.condition in LEVELS:
        gateway.wait_frames(10)
        for _ in range(8):
            tap_label(page, machine.condition)
    follows_the_machine()  # These taps are all the labels there are.
    wait_learned(gateway, ok=8, worn=8)
    expect(page.locator("#learned .bars")).to_have_text("ok8worn8")
    expect(page.locator("#headline")).to_contain_text("No reading yet from new")

    machine.fitted.add("new")
    expect(verdict).to_have_text("Keep the old sensors")
    expect(handover).to_contain_text("The overlap has not shown ok,")
    becomes_ready()
    machine.fitted.remove("new")
    expect(handover).to_contain_text("new went silent.")
    expect(page.locator("#headline")).to_contain_text("New is dead")
    assert (verdict.text_content(), to_unplug()) == ("Keep the old sensors", [])
    machine.fitted.add("new")
    becomes_ready()
    assert to_unplug() == ["old"]
    expect(page.locator(".overlay .overlap")).to_have_count(1)
    assert fits(page)

    machine.fitted.remove("old")
    expect(handover).to_contain_text("Generation 2 took over")
    expect(sensor_rows).to_have_text([re.compile(r"^newonline.*/s0$"), re.compile(r"^oldretired")])
    expect(page.locator(".generation")).to_have_text(["1", "2"])
    for sentence in "Safe to unplug old. new can take over.", "old went silent.", "Generation 2 took over, with new.":
        expect(page.locator("#events")).to_contain_text(sentence)
    for title in "Weight of each classifier", "Weight of each depth", "Recent versions":
        expect(page.locator("#model")).to_contain_text(title)
    follows_the_machine()


def test_a_span_a_request_and_an_undo_reach_the_learner(open_page, gateway_for, device, machine):
    gateway = gateway_for(page_map(device, task={"label_requests": 86400})).start()
    machine.teach(gateway, frames=12)
    page = open_page(url_of(gateway))
    runs = Client(gateway).get("/api/history")["labels"]
    before = {name: round((last - first) / 0.05) + 1 for first, last, name in runs}

    button(page, "Answer").last.click()
    expect(page.locator("#question")).to_contain_text("What was it doing at")
    oldest = gateway.status()["label_requests"][0]
    tap_label(page, "worn")
    assert oldest not in gateway.status()["label_requests"]
    wait_learned(gateway, **(answered := {**before, "worn": before["worn"] + 1}))

    drag(page, 0, 1)
    expect(page.locator("#question")).to_contain_text("What was it doing from")
    given = tap_label(page, "ok", question="It changes the labels of")
    assert given["to"] - given["from"] >= 29.9  # The timeline shows half a minute at least.
    gateway.wait(lambda status: status["learner"]["kept_labels"]["ok"] > sum(before.values()))
    page.reload()
    button(page, "Undo").first.dblclick()
    expect(page.locator("#message")).to_contain_text("Undid ok")
    wait_learned(gateway, **answered)

    button(page, "Last 10 s").click()
    given = tap_label(page, "worn")
    assert given["to"] - given["from"] == pytest.approx(10)


def test_names_stay_text_behind_a_token_and_a_lost_gateway_is_announced(open_page, gateway_for, device, machine):
    sensor_map = page_map(device, dashboard={"token": TOKEN, "port": free_port()})
    sensor_map["task"] |= {"name": MARKUP, "classes": [*LEVELS, MARKUP, "w" * 128]}
    sensor_map["sensors"] = {MARKUP: sensor_map["sensors"]["old"]}
    gateway = gateway_for(sensor_map).start()
    url = url_of(gateway)

    page = open_page(url, **PHONE, color_scheme="dark")
    page.fill("#token", "wröng")
    page.press("#token", "Enter")
    expect(page.locator("#login-error")).to_have_text("That is not the token.")
    expect(page.locator("#main")).to_be_hidden()
    page.goto(f"{url}#token={TOKEN}")
    expect(page.locator("#task")).to_have_text(MARKUP)
    assert page.url == url
    page.reload()

    device.write(b"\n<b>,<i>\n")
    tap_label(page, MARKUP)
    for part in "#sensors", "#events", "#timeline", "#legend":
        expect(page.locator(part)).to_contain_text(MARKUP)
    expect(page.locator("#sensors")).to_contain_text("Rejected from")
    assert (page.locator("main img").count(), page.title()) == (0, f"{MARKUP} · edge-runtime")
    assert fits(page)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(13, 18, 25)"

    machine.teach(gateway)
    expect(page.locator("#prediction")).to_be_visible()
    machine.fitted.clear()
    gateway.stop()
    expect(page.get_by_role("alert")).to_contain_text("Lost the gateway. What you see is from")
    expect(button(page, "ok")).to_be_disabled()
    gateway.start()
    expect(page.locator("#lost")).to_be_hidden()
    expect(button(page, "ok")).to_be_enabled()
    expect(page.get_by_text("It is waiting for new readings.")).to_be_visible()
    expect(page.locator("#prediction")).to_have_count(0)


def test_a_missing_channel_is_not_shown_as_working(open_page, gateway_for, device, machine):
    gateway = gateway_for(page_map(device)).start()
    machine.teach(gateway)
    machine.condition = "ok"
    page = open_page(url_of(gateway))
    expect(page.locator("#health")).to_have_text("OK")
    machine.whole = False
    expect(page.locator("#health")).to_have_text("Not known")
    expect(page.locator("body")).to_contain_text("old still reports, but without y.")
    metrics = Client(gateway).send("GET", "/metrics").body.decode()
    assert 'edge_runtime_channel_missing{channel="y",sensor="old",task="pump"} 1.0' in metrics
    machine.whole = True
    expect(page.locator("#health")).to_have_text("OK")
