"""Which names become classes, and how long a class lasts."""

import random
from collections import Counter

import pytest

from edge_runtime.sensor_map import parse_map
from edge_runtime.sensor_map.advice import advise
from sensor_adapters.decoders.labels import decode_label
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Label
from sensor_adapters.routing import Router
from sensor_adapters.sensors import LabelSettings
from tests.pipeline.parts import Bench, make_map, reports
from trainer.memory import store


def level(x):
    return lambda: {"s": {"x": x}}


def answer_an_episode(rig, name, span):
    for time in (*[span[0] + 0.5] * 4, span[1] - 0.25):
        rig.engine.pipeline.watch.episodes.follow(round(time * 1e6), 2.0, dict)
    return rig.labels.give(name, episode="last")


def classes(rig):
    return rig.engine.status()["classes"]


@pytest.fixture
def open_rig(rig_for):
    """With no `classes` in its map, and a label that has named `bearing`."""
    rig = rig_for(classes=[], baseline=10)
    rig.run(20, level(-1))
    rig.labels.give("bearing", *rig.run(10, level(1)))
    return rig


def test_a_class_that_an_answer_named_lasts_as_long_as_any_of_its_labels(rig_for):
    rig = rig_for()
    answer = answer_an_episode(rig, "bearing", rig.run(10, level(3)))
    second = rig.labels.give("bearing", *rig.run(20, level(3)))
    rig.labels.undo(answer["id"])
    for _ in range(2):
        assert (classes(rig), Counter(rig.learner_labels().values())) == (["ok", "worn", "bearing"], {"bearing": 20})
        rig.kill().start()
    rig.labels.undo(second["id"])
    assert classes(rig) == ["ok", "worn"]


@pytest.mark.torch
def test_a_class_keeps_the_frames_that_a_correction_leaves_although_the_learner_had_thinned_them(rig_for, monkeypatch):
    for name in ("KEPT_FRAMES", "RECENT_FRAMES", "SPARE_FRAMES"):
        monkeypatch.setattr(store, name, 256)
    rig, noise = rig_for({"effort": 0.05}), random.Random(0)
    fault = rig.run(1140, lambda: {"s": {"x": noise.gauss(1, 0.3)}})
    rig.labels.give("worn", *fault)
    rig.labels.give("ok", *rig.run(300, lambda: {"s": {"x": noise.gauss(-1, 0.3)}}))
    rig.run(2, level(-1))
    rig.labels.give("ok", fault[0] + 71, fault[1])
    rig.run(2, level(-1))
    assert rig.learner.report()["kept_labels"]["worn"] == 71


@pytest.mark.torch
def test_a_late_label_teaches_a_learner_that_is_full_its_whole_span(rig_for, monkeypatch):
    for name, size in {"KEPT_FRAMES": 1024, "RECENT_FRAMES": 256, "SPARE_FRAMES": 256}.items():
        monkeypatch.setattr(store, name, size)
    rig = rig_for({"effort": 0.05})
    fault = rig.run(500, level(1))
    rig.labels.give("ok", *rig.run(1100, level(-1)))
    rig.run(2, level(-1))
    rig.labels.give("worn", *fault)
    rig.run(2, level(-1))
    assert rig.learner.report()["kept_labels"]["worn"] == 500


@pytest.mark.parametrize("text", [b"online", b"1", b'"offline"', b"true"])
def test_stray_text_on_the_label_topic_names_no_class(open_rig, text):
    open_rig.labels.take(decode_label(open_rig.now, text))
    assert classes(open_rig) == ["normal", "bearing"]
    assert open_rig.rejects.counts() == {"labels": {'not a class; a new one is named with {"label": "NAME"}': 1}}


def test_home_assistant_names_no_class(open_rig):
    with pytest.raises(InputError, match="not a class"):
        open_rig.labels.give("online", origin="homeassistant")


@pytest.mark.parametrize(
    ("prefix", "payload", "name"),
    [(None, b'{"label": "seal"}', "seal"), (None, b'{"label": 7}', "7"), ("L:", b"L:seal", "seal")],
)
def test_a_payload_that_says_it_is_a_label_names_a_class(open_rig, prefix, payload, name):
    Router({}, LabelSettings(prefix=prefix), open_rig.labels.take, open_rig.rejects).feed(open_rig.now, payload)
    assert classes(open_rig) == ["normal", "bearing", name]


@pytest.mark.parametrize("way", ["text", "json", "command", "episode"])
def test_another_spelling_is_the_same_class(open_rig, way):
    rig, span = open_rig, open_rig.run(10, level(1))
    if way == "episode":
        assert answer_an_episode(rig, "Bearing", span)["label"] == "bearing"
    elif way == "command":
        assert rig.labels.give(" BEARING", *span)["label"] == "bearing"
    else:
        rig.labels.take(decode_label(rig.now, b"Bearing" if way == "text" else b'{"label": "Bearing"}'))
    assert (classes(rig), [each["label"] for each in rig.labels.entries()[:2]]) == (
        ["normal", "bearing"],
        ["bearing"] * 2,
    )


@pytest.mark.parametrize("name", ["Unfamiliar", "UNKNOWN", "Off", "unknown "])
def test_what_the_service_says_itself_is_no_class(open_rig, name):
    span = open_rig.run(10, level(1))
    for give in (lambda: open_rig.labels.give(name, *span), lambda: answer_an_episode(open_rig, name, span)):
        with pytest.raises(InputError, match="cannot be the name of a class"):
            give()
    assert classes(open_rig) == ["normal", "bearing"]


def test_a_log_has_the_same_rules_and_its_column_may_hold_numbers():
    names = ["1", "2", "bearing", "Bearing", "Unfamiliar"]
    labels = [*(Label(float(time), name) for time, name in enumerate(names, 3)), decode_label(9.0, b"online")]
    bench = Bench(make_map(classes=[], baseline=1)).play(*reports("a", 1, 10), *labels)
    assert bench.pipeline.classes == ("normal", "1", "2", "bearing")
    assert [name for name, *_ in bench.labellings[1:]] == ["1", "2", "bearing", "bearing"]
    assert bench.rejects.total == 2


@pytest.mark.parametrize(
    "task", [{"classes": ["low", "Unknown"]}, {"classes": [], "baseline": 1, "renamed": {"worn": "unfamiliar"}}]
)
def test_a_map_cannot_make_a_class_of_what_the_service_says_itself(task):
    with pytest.raises(InputError, match="so it is no class"):
        make_map(**task)


def test_a_map_that_lists_two_spellings_keeps_them_apart_and_is_told_so():
    sensor_map = make_map(classes=["a", "A"])
    bench = Bench(sensor_map).play(*reports("a", 1, 3), Label(1.0, "A"), Label(2.0, "a"))
    assert [name for name, *_ in bench.labellings] == ["A", "a"]
    assert "'a' and 'A' are two classes" in " ".join(advise(sensor_map))


@pytest.mark.parametrize("task", ["classes: [normal, Bearing]", "renamed: {seal: Bearing}"])
def test_a_new_map_cannot_put_another_spelling_beside_a_class(open_rig, task):
    open_rig.labels.give("seal", *open_rig.run(10, level(3)))
    open_rig.run(2, level(3))
    rest = "learner: {method: centroids}\nsensors: {s: {channels: [x], timeout: 3}}"
    with pytest.raises(InputError, match="'bearing' is a class already"):
        open_rig.reload(parse_map(f"task: {{baseline: 10, {task}}}\n{rest}"))
    open_rig.reload(parse_map(f"task: {{baseline: 10, renamed: {{bearing: Bearing}}}}\n{rest}"))
    assert open_rig.labels.give("bearing", *open_rig.run(5, level(1)))["label"] == "Bearing"
    assert classes(open_rig) == ["normal", "Bearing", "seal"]
