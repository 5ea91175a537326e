"""The verdict on a handover, with evidence that the test makes up. `test_handover.py` has the real learner."""

import json
from dataclasses import replace

import pytest

from edge_runtime.pipeline.persistence import restore_runtime
from edge_runtime.service.query import read_status
from edge_runtime.status.event_text import event_text
from edge_runtime.status.text import status_text
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.runtime import save_runtime
from edge_runtime.store.state.shelf import Shelf
from tests.pipeline.parts import Bench, frozen, make_map, reports
from trainer.interface import Notice
from trainer.saving import snapshot

HINTED = {"vib": {}, "temp": {}, "mic": {"replaces": "vib"}, "spare": {"replaces": "vib"}}


def predictor(stamp, names=("vib", "temp", "mic")):
    return replace(frozen([(-1, 1)] * len(names), [f"{name}.x" for name in names]), stamp=stamp)


class Swap(Bench):
    """Its trainer, while it is `up`, has seen every frame and reports `evidence`."""

    def __init__(self, sensors=HINTED):
        self.up, self.now, self.values = True, 0, {}
        self.classes = {
            name: {"state": "ready", "frames": 50, "needed": 5, "agreement": 0.9} for name in ("low", "high")
        }
        self.evidence = {"newcomers": ["mic"], "keep": ["temp"], "ready": True, "frames": 100, "agreement": 0.9}
        self.evidence |= {"classes": self.classes, "predictor": 12.0}
        super().__init__(make_map(sensors))

    def report(self):
        if self.up and self.frames:
            self.evidence["stamp"] = self.frames[-1].stamp
        return {"handover": dict(self.evidence)} if "stamp" in self.evidence else {}

    def run(self, names, seconds):
        first, self.now = self.now, self.now + seconds
        readings = (each for name in names.split() for each in reports(name, first, self.now - 1))
        return self.play(*(each._replace(values=self.values.get(each.sensor, each.values)) for each in readings))

    def begin(self):
        self.updates.append(predictor(0.0, ["vib", "temp"]))
        self.run("vib temp", 10).run("vib temp mic", 3)
        self.updates.append(predictor(12.0))
        return self.run("vib temp mic", 3)

    @property
    def verdict(self):
        """After a check that the events, the text and the learner's report all say the same."""
        status = self.pipeline.status()
        ready = bool(status["handover"] and status["handover"]["ready"])
        assert ready or not status["learner"].get("handover", {}).get("ready")
        assert ready or "Safe to unplug" not in status_text({**status, "running": True})
        if self.said and not self.events("generation_changed"):
            assert ready == (self.said[-1] == "ready")
        return status["handover"]

    @property
    def said(self):
        return [each.details.get("reason", "ready") for each in self.events("handover_ready", "handover_withdrawn")]


def test_it_names_the_sensors_and_ends_without_a_withdrawal_when_the_old_one_goes():
    swap = Swap().begin()
    assert [swap.verdict[key] for key in ("ready", "unplug", "keep", "newcomers")] == [True, ["vib"], ["temp"], ["mic"]]
    (event,) = swap.events("handover_ready")
    assert (event.time, event.details["unplug"], event.details["keep"]) == (13, ["vib"], ["temp"])
    assert event_text(event) == "Safe to unplug vib. mic can take over. Keep temp plugged in."
    assert swap.run("temp mic", 10).verdict is None
    assert swap.said == ["ready"]


@pytest.mark.parametrize(("left", "dead"), [("vib temp", "mic"), ("vib mic", "temp")])
@pytest.mark.parametrize("up", [True, False])
def test_the_death_of_a_sensor_that_it_relies_on_withdraws_it(left, dead, up):
    swap = Swap().begin()
    swap.up = up
    verdict = swap.run(left, 20).verdict
    assert (verdict["ready"], verdict["unplug"], verdict["keep"]) == (False, [], ["temp", "vib"])
    (event,) = swap.events("handover_withdrawn")
    assert event.time == swap.events("sensor_dead")[0].time
    assert event_text(event).startswith(f"No longer ready. Keep the old sensors. {dead} went silent. Check the power")


@pytest.mark.parametrize("following", ["mic", "spare"])
def test_a_trainer_that_is_behind_cannot_vouch_for_the_sensor_that_follows_a_dead_one(following):
    swap = Swap().begin()
    swap.up = False
    swap.run("vib temp", 5).run(f"vib temp {following}", 10)
    assert not swap.verdict["ready"]
    assert swap.frames[-1].newcomers == {following}


@pytest.mark.parametrize("name", ["mic", "temp"])
def test_other_channels_withdraw_it_at_once(name):
    swap = Swap().begin()
    swap.up = False
    swap.pipeline.reload(make_map({**HINTED, name: {**HINTED[name], "channels": ["x", "y"]}}))
    assert not swap.verdict["ready"]
    assert swap.run("vib temp mic", 2).said == ["ready", "untested"]


@pytest.mark.parametrize(
    ("name", "said"),
    [("mic", ["ready", "incomplete", "ready"]), ("temp", ["ready", "incomplete", "ready"]), ("vib", ["ready"])],
)
def test_a_missing_channel_of_a_sensor_that_it_relies_on_withdraws_it(name, said):
    swap = Swap({**HINTED, name: {**HINTED[name], "channels": ["x", "y"]}})
    swap.values = {name: {"x": 1.0, "y": 1.0}}
    swap.begin().values.clear()
    assert swap.run("vib temp mic", 10).verdict["ready"] == (name == "vib")
    swap.values = {name: {"x": 1.0, "y": 1.0}}
    assert swap.run("vib temp mic", 2).said == said


def test_a_newcomer_that_leaves_the_map_withdraws_it():
    swap = Swap().begin()
    swap.pipeline.reload(make_map({"vib": {}, "temp": {}}))
    assert swap.verdict is None
    assert swap.said == ["ready", "silent"]


def test_evidence_that_leaves_out_a_sensor_that_stays_is_not_enough():
    swap = Swap()
    swap.evidence["keep"] = []
    assert swap.begin().verdict["reason"] == "untested"


@pytest.mark.parametrize("pinned", [predictor(0.0, ["vib", "temp"]), predictor(11.0), predictor(None)])
def test_a_pinned_predictor_from_before_the_proof_withdraws_it(pinned):
    swap = Swap().begin()
    predictors = swap.pipeline.predictors
    predictors.pin(snapshot(predictors.prepare(pinned)))
    assert not swap.run("vib temp mic", 2).verdict["ready"]
    predictors.pin(snapshot(predictors.newest))
    assert swap.run("vib temp mic", 2).said == ["ready", "predictor", "ready"]


def test_it_waits_while_the_predictor_that_passed_is_refused():
    swap = Swap()
    swap.evidence["predictor"] = 14.0
    broken = predictor(14.0)
    swap.begin().updates.append(replace(broken, expected=broken.expected + 1))
    assert swap.run("vib temp mic", 2).verdict["reason"] == "predictor"


def test_a_predictor_that_comes_together_with_its_evidence_withdraws_nothing():
    swap = Swap().begin()
    report = swap.report

    def report_after_a_predictor():  # as the thread that hears the trainer may do at any moment
        swap.updates.append(predictor(16.0))
        swap.evidence["predictor"] = 16.0
        return report()

    swap.report = report_after_a_predictor
    assert swap.run("vib temp mic", 2).said == ["ready"]


def test_it_outlasts_a_restart_of_the_trainer_but_not_a_long_absence():
    swap = Swap().begin()
    swap.up = False
    swap.evidence |= {"ready": False, "stamp": 11.0}  # the trainer has started again from an earlier state
    assert swap.run("vib temp mic", 30).verdict["ready"]
    assert swap.run("vib temp mic", 100).verdict["reason"] == "behind"
    swap.evidence |= {"ready": True, "stamp": 40.0}
    assert swap.run("vib temp mic", 5).verdict["reason"] == "behind"
    swap.up = True
    assert swap.run("vib temp mic", 2).said == ["ready", "behind", "ready"]


def test_a_sensor_whose_readings_wait_unread_may_be_dead():
    swap = Swap().begin()
    swap.pipeline.fall_behind(15.5, frozenset(["mic"]))
    assert swap.run("vib temp", 10).verdict["reason"] == "unheard"


def test_a_learner_s_own_notices_are_no_events():
    swap = Swap().run("vib temp", 5)
    swap.updates += [Notice("handover_ready", None, {"newcomers": ["mic"]}), Notice("handover_withdrawn")]
    assert swap.run("vib temp", 2).said == []


@pytest.mark.parametrize(("state", "unplug"), [("untested", []), ("weak", []), ("ready", ["temp", "vib"])])
def test_with_no_hint_one_newcomer_frees_two_sensors_only_if_it_is_proven_on_every_class(state, unplug):
    swap = Swap({"vib": {}, "temp": {}, "mic": {}})
    swap.evidence["keep"], swap.classes["high"]["state"] = [], state
    assert (swap.begin().verdict["ready"], swap.verdict["unplug"]) == (bool(unplug), unplug)


@pytest.fixture
def saved(tmp_path):
    state_dir, swap = StateDir(tmp_path), Swap()
    swap.updates.append(predictor(0.0, ["vib", "temp"]))
    save_runtime(state_dir, swap.run("vib temp", 1).pipeline.state())
    save_runtime(state_dir, swap.begin().pipeline.state())
    return state_dir


@pytest.mark.parametrize(("names", "said"), [("vib temp mic", ["unheard", "ready"]), ("vib temp", ["unheard"])])
def test_after_a_restart_it_waits_for_the_sensors_and_not_for_the_trainer(saved, names, said):
    swap = Swap()
    swap.up, swap.now = False, 20
    restore_runtime(swap.pipeline, saved)
    swap.pipeline.resume(20.0)
    assert swap.verdict["sensors"] == ["mic", "temp"]
    assert swap.run(names, 10).said == said


def test_a_pin_while_the_service_is_stopped_withdraws_it(saved):
    assert read_status(saved)["handover"]["ready"]
    assert "before the service stopped" in status_text(read_status(saved))
    Shelf(saved).pin(1)
    assert read_status(saved)["handover"]["reason"] == "predictor"
    assert '"ready": true' not in json.dumps(read_status(saved))
