"""What the learner says about its sensors: safe to unplug, virtual sensors and drift."""

import numpy as np
import pytest

from tests.trainer.plant import commissioned, metadata

pytestmark = [pytest.mark.torch, pytest.mark.slow]


def readiness(plant):
    return [each["ready"] for each in plant.verdicts]


def states(verdict):
    return {name: each["state"] for name, each in verdict["classes"].items()}


def test_a_good_replacement_is_declared_ready_once():
    plant = commissioned()
    plant.run("ab", 200, new="b")
    (verdict,) = plant.verdicts
    assert states(verdict) == dict.fromkeys(plant.classes, "ready")
    assert plant.learner.report()["handover"]["agreement"] > 0.9


def test_ready_is_withdrawn_when_the_newcomer_fails_and_given_again_once_it_works():
    plant = commissioned()
    plant.run("ab", 120, new="b")
    plant.distortions["b"] = lambda _: 10 + plant.random.standard_normal(4)
    plant.run("ab", 150, new="b")
    assert readiness(plant) == [True, False]
    assert plant.verdicts[-1]["agreement"] < 0.65
    plant.distortions.clear()
    plant.run("ab", 300, new="b")
    assert readiness(plant) == [True, False, True]


def test_ready_stands_while_the_unplugged_sensor_is_only_repeated():
    plant = commissioned()
    plant.run("ab", 120, new="b")
    plant.stall("a")
    plant.run("ab", 150, new="b")
    assert readiness(plant) == [True]


def test_ready_names_the_classes_that_were_not_seen():
    plant = commissioned(recipe={"twins": False})
    plant.swap("a", "b", overlap=200, conditions=["ok", "worn"])
    (verdict,) = plant.verdicts
    assert states(verdict) == {"ok": "ready", "worn": "ready", "dry": "untested"}
    assert plant.learner.report()["untested"] == ["dry"]


@pytest.mark.parametrize("conditions", [None, ["ok"] * 18 + ["worn", "dry"]])
def test_noise_is_never_ready(conditions):
    plant = commissioned(names=["a", "noise"])
    plant.run(["a", "noise"], 500, new=["noise"], conditions=conditions)
    assert plant.learner.report()["handover"]["frames"] > 400
    assert not plant.verdicts


@pytest.mark.parametrize(("new", "ready"), [("b", True), ("noise", False)])
def test_long_spells_of_one_class_neither_hide_skill_nor_feign_it(new, ready):
    plant = commissioned(names=["a", new], effort=0.5)
    for name, frames in zip(plant.classes, (60, 200, 700), strict=True):
        plant.run(["a", new], frames, new=[new], conditions=[name])
    assert plant.learner.report()["handover"]["ready"] == ready
    assert readiness(plant).count(True) == ready


def test_survivors_cannot_vouch_for_noise():
    plant = commissioned("ab", names=["a", "b", "noise"], replaces={"noise": "a"})
    plant.run(["a", "b", "noise"], 300, new=["noise"])
    assert plant.learner.report()["handover"]["agreement"] > 0.9
    assert not plant.verdicts


def test_one_class_is_never_ready_without_a_twin():
    plant = commissioned(recipe={"twins": False})
    plant.run("ab", 300, new="b", conditions=["ok"])
    assert plant.learner.report()["handover"]["classes"]["ok"]["frames"] > 200
    assert not plant.verdicts


@pytest.mark.parametrize(("recipe", "shared"), [({}, True), ({"alignment": 0, "reconstruction": 0}, False)])
def test_old_and_new_sensors_share_a_latent_subspace_only_through_the_papers_terms(recipe, shared):
    """Inherited weights alone put each class in the right region. The terms put each frame in the same place."""
    plant = commissioned(recipe=recipe)
    plant.swap("a", "b")
    old, new, _ = plant.learner.latent_points()
    gap, spread = (np.linalg.norm(old - other, axis=1).mean() for other in (new, old.mean(axis=0)))
    assert gap / spread < 0.22 if shared else gap / spread > 0.3


def test_a_virtual_sensor_is_about_as_good_as_it_says():
    plant = commissioned()
    plant.swap("a", "b", overlap=200)
    frames = [plant.features("ab", plant.classes[number % 3]) for number in range(300)]
    errors = np.array([plant.ask(plant.virtual_sensors, {"b": frame["b"]}) - frame["a"] for frame in frames])
    actual = np.sqrt((errors**2).mean(axis=0))
    assert metadata(plant.virtual_sensors, "estimates") == ["a.w", "a.x", "a.y", "a.z"]
    np.testing.assert_allclose(actual, metadata(plant.virtual_sensors, "errors"), rtol=0.5)
    assert actual.max() < 0.15


def test_a_change_in_the_mix_of_classes_is_no_news_and_wrecks_nothing():
    plant = commissioned()
    plant.swap("a", "b")
    assert plant.run("b", 900, conditions=["dry"]) > 0.95
    assert plant.run("b", 100) > 0.95
    assert (plant.notices, readiness(plant)) == ([], [True])


def test_slow_drift_is_reported_and_the_challenger_follows_it():
    scores = {}
    for challenger in (True, False):
        plant = commissioned(frames=400, recipe={"challenger": challenger}, effort=0.6)
        for step in range(1, 12):
            plant.shift = np.array([0.12, 0.06, -0.02]) * step
            plant.run("a", 120)
        scores[challenger] = np.mean(np.array(plant.said[-360:]) == plant.truth[-360:])
        assert plant.events("drift")
        assert not plant.events("sensor_changed")
    assert scores[True] > scores[False] + 0.05


@pytest.mark.parametrize(
    "flaw",
    [
        {"steadiness": 0.8},
        {"flicker": 0.2},
        {"fresh": 0.7},
        {"answers": [1] * 40 + [0] * 60},
        {"right": [True] * 90 + [False] * 10},
        {"right": [False] * 3 + [True] * 997},
    ],
)
def test_a_challenger_loses_on_any_one_flaw(flaw):
    import torch

    from trainer.drift.challenger import Evidence, wins

    frames = len(flaw.get("right", range(100)))
    classes = (torch.arange(frames) >= 10).long()  # the first class is rare
    champion = Evidence(torch.zeros(100), 0.8, 0.1, torch.ones(frames, dtype=torch.bool), 0.8)
    better = champion._replace(steadiness=0.9)
    assert wins(champion, better, classes)
    flaw = {key: torch.tensor(value) if isinstance(value, list) else value for key, value in flaw.items()}
    assert not wins(champion, better._replace(**flaw), classes)
