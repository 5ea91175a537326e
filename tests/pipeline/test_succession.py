"""Renamed classes, and predictors that have lost a class."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from edge_runtime.handover.unproven import Unproven
from edge_runtime.pipeline.persistence import follow_pin, restore_runtime
from edge_runtime.service.control import ControlServer
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.runtime import save_runtime
from edge_runtime.store.state.shelf import Shelf
from sensor_adapters.errors import InputError
from tests.pipeline.parts import Bench, frozen, make_map, reports
from tests.state.test_commands import command

GOOD = replace(frozen(), known=("low", "high"))
ONLY_LOW = replace(frozen([(1, -1)]), known=("low",))
RENAMED = {"classes": ["low", "up"], "renamed": {"high": "up"}}


@pytest.fixture
def state_dir(tmp_path):
    return StateDir(tmp_path)


def says(run, *updates, x=1.0):
    """The prediction for a frame, by default a high one, after these updates."""
    now = int(run.pipeline.time) + 1
    run.updates += updates
    run.pipeline.advance(run.pipeline.time)
    return run.play(*reports("a", now, now, x)).predictions[-1].prediction


def restarted(run, state_dir, **task):
    if run:
        save_runtime(state_dir, run.pipeline.state())
    run = Bench(make_map(**task))
    restore_runtime(run.pipeline, state_dir)
    return run


def test_a_renamed_class_has_its_new_name_at_once_and_for_good(state_dir):
    run = Bench(make_map(hold=5), updates=[GOOD]).play(*reports("a", 0, 1))
    run.pipeline.reload(make_map(hold=5, **RENAMED))
    assert run.pipeline.status()["prediction"]["prediction"] == "up"
    assert says(run, x=-1) == "up"  # it is still held
    assert says(run, GOOD) == "up"  # the trainer had not heard of it yet
    run = restarted(run, state_dir, classes=["low", "top"], renamed={"up": "top"})
    assert says(run) == "top"
    run = restarted(run, state_dir, classes=["low", "top", "high"])
    assert says(run, replace(GOOD, known=("low", "top", "high"))) == "high"  # another class, with the old name
    Shelf(state_dir).pin(2)
    assert says(restarted(run, state_dir, classes=["low", "top", "high"])) == "top"


def test_a_renamed_class_stays_known_once_the_key_is_removed(state_dir):
    run = Bench(updates=[replace(GOOD, borrowed=("high",), only_borrowed=("high",))]).play(*reports("a", 0, 1))
    run = restarted(restarted(run, state_dir, **RENAMED), state_dir, classes=["low", "up"])
    status = run.pipeline.status()
    assert (status["unlabelled"], status["carried"]) == ([], ["up"])


def test_a_class_that_the_old_sensors_confuse_is_not_proved_under_a_new_name():
    unproven = Unproven(teachers_confuse={("worn", "ok")})
    unproven.rename({"worn": "bearing"})
    ready = {"ready": True, "classes": {name: {"state": "ready"} for name in ("ok", "bearing", "hot")}}
    unproven.hand_over(2, ["old"], ready, ready["classes"])
    assert (unproven.proved, unproven.untaught) == ({"hot"}, {("bearing", "ok")})


def test_a_class_that_leaves_as_another_comes_brings_a_hint(caplog):
    run = Bench()
    run.pipeline.reload(make_map(**RENAMED))
    assert not caplog.text
    run.pipeline.reload(make_map(classes=["low", "top"]))
    assert "add `renamed: {up: top}` under task" in caplog.text


@pytest.mark.parametrize(
    ("renamed", "error"), [({"high": "top"}, "'top' is not in"), ({"low": "up"}, "'low' is still")]
)
def test_a_rename_goes_from_a_name_that_has_left_to_one_that_is_there(renamed, error):
    with pytest.raises(InputError, match=error):
        make_map(classes=["low", "up"], renamed=renamed)


def test_a_predictor_that_has_lost_a_class_is_withheld_until_one_knows_it(state_dir):
    run = Bench(updates=[GOOD])
    assert [says(run, ONLY_LOW), says(run, ONLY_LOW)] == ["high", "high"]
    assert [event.details for event in run.events("predictor_withheld")] == [{"classes": ["high"]}]
    run = restarted(run, state_dir)
    assert "does not know high, so the last good one stays. Label some" in command(state_dir, "status")
    assert says(run, ONLY_LOW) == "high"
    assert not run.events("predictor_withheld")
    says(run, GOOD)
    assert (run.pipeline.status()["lost_classes"], run.pipeline.status()["model_version"]) == ([], 2)


def test_withdrawing_its_labels_or_taking_it_out_of_the_map_is_asking():
    assert says(Bench(updates=[GOOD]), replace(ONLY_LOW, withdrawn=("high",))) == "low"
    run = Bench(updates=[GOOD, ONLY_LOW])
    run.pipeline.reload(make_map(classes=["low", "other"]))
    assert says(run) == "low"


def test_a_running_service_is_told_to_accept_it(state_dir):
    run = Bench(updates=[GOOD, ONLY_LOW])

    def answer(request):
        if request["command"] == "save":
            save_runtime(state_dir, run.pipeline.state())
        if request["command"] == "models":
            follow_pin(run.pipeline, state_dir)
        return {"running": True, **run.pipeline.status()}

    with closing(ControlServer(state_dir.path, answer)):
        command(state_dir, "models", "accept")
        assert says(run) == "low"
        with pytest.raises(InputError, match="nothing to accept"):
            command(state_dir, "models", "accept")


def test_it_is_accepted_for_the_next_start_and_only_once(state_dir):
    save_runtime(state_dir, Bench(updates=[GOOD, ONLY_LOW]).pipeline.state())
    command(state_dir, "models", "accept")
    assert json.loads(command(state_dir, "status", "--json"))["lost_classes"] == []
    run = restarted(None, state_dir)
    assert says(run, replace(ONLY_LOW, repeated=True)) == "low"
    says(run, GOOD)
    assert says(restarted(run, state_dir), ONLY_LOW) == "high"


def test_a_repeated_predictor_is_served_only_if_it_is_news():
    run = Bench().play(*reports("a", 0, 5))
    for stamp, version in [(2.0, 1), (2.0, 1), (7.0, 2)]:
        says(run, replace(GOOD, stamp=stamp, repeated=True))
        assert run.pipeline.status()["model_version"] == version
