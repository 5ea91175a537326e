"""What the dashboard remembers, with no service and no clock."""

import itertools
import json
from types import SimpleNamespace

import numpy as np
import pytest

from edge_runtime.dashboard import service_view
from edge_runtime.dashboard.activity import Activity
from edge_runtime.dashboard.lanes import MOST_SPANS, Lanes
from edge_runtime.dashboard.rates import Rates
from edge_runtime.predictor import Predictors
from edge_runtime.records import Event, Prediction, iso_time
from edge_runtime.sensor_map import parse_map
from edge_runtime.status.event_text import event_text
from edge_runtime.store.frames import FrameStore
from edge_runtime.store.history import History, Past
from sensor_adapters.rejects import Rejects
from trainer.interface import Frames

NOW = 1_800_000_000


@pytest.mark.parametrize("history", [0, 10**8])
def test_a_step_has_its_commonest_class_and_its_mean_confidence(history):
    store, now = FrameStore(history=history), [NOW + 20]
    past = Past(History(store), Predictors("cpu", Rejects()), None, None)
    context = SimpleNamespace(now=lambda: now[0], status=dict, past=past)
    page = service_view.ServiceView(context, itertools.count(step=60).__next__)
    for second, name, confidence in (0, "a", 0.5), (1, "b", 0.9), (2, "b", 0.7), (12, "a", 0.6):
        said = Prediction(NOW + second, name, confidence, 1, "steady", 1 + second // 12)
        store.add([10**6 * said.time], Frames(np.array([said.time]), {}), [said])
        page.activity.add_prediction(said)
    for _ in ("in the tail", "in a block"):
        view = page.view(3600)
        assert (view["step"], view["predictions"]) == (12, [[NOW, "b", 0.7], [NOW + 12, "a", 0.6]])
        assert [confidence for *_, confidence in page.view(7 * 86400)["predictions"]] == [0.675]
        store.write(pack=True)
    assert [(model["since"], model["version"]) for model in view["models"]] == [(NOW, 1), (NOW + 12, 2)]
    now[0] = NOW + 310
    assert page.view(300)["predictions"] == [[NOW + 12, "a", 0.6]]
    now[0] = NOW - 5  # the clock was set back
    assert page.view(300)["predictions"] == []


def test_a_long_run_stays_small_and_routine_events_push_out_no_others():
    activity, sizes = Activity(), []
    activity.add_event(Event(NOW, "sensor_dead", "old"))
    for step in range(1, 16_001):
        time, name = NOW + 100.0 * step, "ab"[step % 2]
        activity.add_prediction(Prediction(time, name, 0.5, 1, "steady", 100_000 + step))
        activity.add_event(Event(time, "class_changed", details={"to": name}))
        if step % 8000 == 0:
            sizes.append(len(saved := json.dumps(activity.state(time))))
    assert sizes[1] < 1.01 * sizes[0] < 100_000
    assert activity.events()[-1]["text"] == "old went silent."
    restored = Activity()
    restored.restore(json.loads(saved))
    assert (restored.models(), restored.events()) == (activity.models(), activity.events())


def test_a_flapping_sensor_keeps_its_long_outage_on_the_timeline():
    lanes = Lanes()
    for time in [0, *range(1000, 9000, 10)]:
        lanes.hear(Event(time, "sensor_back", "s"))
        lanes.hear(Event(time + 8, "sensor_dead", "s"))
    spans = lanes.view(0, 9000)["sensors"]["s"]
    assert (len(spans), spans[0], spans[1][0], spans[-1]) == (MOST_SPANS, [0, 8], 1000, [8990, 8998])


def test_a_slow_sensor_has_its_true_rate_and_a_dead_one_none():
    rates = Rates()
    for readings in [1] * 50 + [2] * 50:
        rates.update({"s": {"state": "online", "readings": readings, "last_reading": iso_time(NOW + 400 * readings)}})
    assert rates.of("s") == 1 / 400
    rates.update({"s": {"state": "dead"}})
    assert rates.of("s") is None


def test_the_health_notices_a_stuck_loop_and_many_requests_share_one_status():
    clock, fetched = SimpleNamespace(now=0.0), []
    status = {"sensors": {"s": {"state": "online", "readings": 1, "last_reading": iso_time(NOW)}}, "valid_for": 40}
    status["current"] = {"prediction": "a"}
    sensor_map = parse_map("task: {classes: [a, b]}\nsensors: {s: {channels: [x]}}")
    context = SimpleNamespace(sensor_map=sensor_map, now=float, status=lambda: fetched.append(1) or status)
    watched = service_view.ServiceView(context, lambda: clock.now)
    fetched.clear()
    for _ in range(20):
        watched.status()
    assert (len(fetched), watched.health()) == (1, {"status": "ok", "predicting": True})
    clock.now = 41.0
    assert watched.health() == {"status": "stalled", "predicting": False}
    watched.hear(status)
    assert watched.health()["status"] == "ok"

    def stuck():
        clock.now += 6
        meanwhile.append(watched.status()["current"])
        return status

    context.status, meanwhile = stuck, []
    assert (watched.status()["current"], meanwhile) == (status["current"], [None])


def test_an_event_does_not_tell_anyone_to_unplug_without_its_doubts():
    details = {"newcomers": ["{b}"], "unplug": ["a"], "keep": [], "weak": ["worn"], "untested": ["{dry}"]}
    text = event_text(Event(NOW, "handover_ready", details=details))
    assert text.startswith("Ready, but not for every class. {b} can take over, but not for: worn, {dry}.")
