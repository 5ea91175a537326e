"""The words of a verdict fit its case: they say what to do, or that waiting is enough."""

from dataclasses import replace
from typing import get_args

import pytest

from edge_runtime.records import Event
from edge_runtime.status.event_text import event_text
from edge_runtime.status.handover import verdict_words
from edge_runtime.status.snapshot import Obstacle
from edge_runtime.status.text import status_text
from tests.pipeline.parts import make_map
from tests.pipeline.test_verdict import HINTED, Swap, predictor
from trainer.saving import snapshot

WAIT = "Waiting is enough"
ALL = "vib temp mic"


def advice(swap, reason):
    assert swap.verdict["reason"] == reason
    return verdict_words(swap.verdict)[1]


def failing(sensors=HINTED, frames=100, **states):
    swap = Swap(sensors)
    swap.evidence |= {"ready": False, "frames": frames, "keep": ["temp"] if sensors is HINTED else []}
    for name, state in states.items():
        swap.classes[name]["state"] = state
    return swap


def with_hint(**hint):
    return {"vib": {}, "temp": {}, "mic": hint}


def test_it_asks_for_replaces_only_where_the_map_lacks_it():
    assert "replaces" not in advice(failing(high="untested").begin(), "unproven")
    assert "which sensor mic `replaces`" in advice(failing(with_hint(), high="untested").begin(), "unproven")


@pytest.mark.parametrize("reason", ["unproven", "unnamed"])
def test_a_hint_that_names_no_old_sensor_is_to_be_corrected(reason):
    swap = failing(with_hint(replaces="vbi"), high="untested")
    swap.evidence["ready"] = reason == "unnamed"
    said = advice(swap.begin(), reason)
    assert "mic replaces vbi, which is not one of the old sensors" in said
    assert "`replaces`" not in said


@pytest.mark.parametrize(
    ("frames", "states", "words", "waiting_is_enough"),
    [
        (0, {"low": "untested", "high": "untested"}, "No frame has been compared yet", False),
        (20, {"high": "carried"}, "20 of 60 frames", True),
        (20, {"high": "untested"}, "has not shown high", False),
        (100, {"high": "untested"}, "has not shown high", False),
        (100, {"high": "weak"}, "often mistakes high", False),
        (100, {}, "Let each class occur again", False),
    ],
)
def test_a_test_that_is_not_passed_says_what_it_lacks(frames, states, words, waiting_is_enough):
    said = advice(failing(frames=frames, **states).begin(), "unproven")
    assert words in said
    assert (WAIT in said) == waiting_is_enough


@pytest.mark.parametrize(("ready", "reason"), [(False, "unproven"), (True, None)])
def test_a_class_with_no_labels_cannot_be_shown_by_bringing_it_about(ready, reason):
    swap = failing(high="untested")
    swap.evidence["ready"] = ready
    swap.pipeline.predictors.succession.accept(["high"])
    swap.begin().updates.append(replace(predictor(14.0), known=["low"]))
    said = advice(swap.run(ALL, 2), reason)
    assert "no labels of high" in said
    assert "Bring that about" not in said


def test_a_verdict_that_is_ready_in_part_says_how_the_rest_is_proved():
    swap = failing(low="weak", high="untested")
    swap.evidence["ready"] = True
    said = advice(swap.begin(), None)
    assert "has not shown high" in said
    assert "often mistakes low" in said
    assert event_text(swap.events("handover_ready")[0]).endswith(said)


def test_it_says_to_unpin_only_what_is_pinned():
    swap = Swap().begin()
    predictors = swap.pipeline.predictors
    swap.evidence["predictor"] = 30.0
    said = advice(swap.run(ALL, 2), "predictor")
    assert (WAIT in said, "pin" in said) == (True, False)
    assert event_text(swap.events("handover_withdrawn")[0]).endswith(said)

    predictors.pin(snapshot(predictors.newest))
    said = advice(swap.run(ALL, 2), "predictor")
    assert (WAIT in said, "models unpin" in said) == (False, True)


def test_waiting_does_not_bring_a_predictor_that_is_refused_or_withheld():
    swap, good = Swap().begin(), replace(predictor(14.0), known=["low", "high"])
    swap.evidence["predictor"] = 30.0
    swap.updates.append(replace(good, expected=good.expected + 1))
    assert "failed its check" in advice(swap.run(ALL, 2), "predictor")
    swap.updates.append(good)
    assert WAIT in advice(swap.run(ALL, 2), "predictor")
    swap.updates.append(replace(predictor(30.0), known=["low"]))
    assert "models accept" in advice(swap.run(ALL, 2), "predictor")


def test_waiting_for_a_first_result_is_enough_only_while_one_may_come():
    swap = Swap()
    swap.up = False
    assert WAIT in advice(swap.begin(), "untested")
    said = advice(swap.run(ALL, 70), "untested")
    assert (WAIT in said, "trainer" in said) == (False, True)
    swap.up = True
    assert swap.run(ALL, 2).verdict["ready"]


def test_with_no_model_there_is_nothing_to_hand_over():
    swap = failing(frames=0, low="untested", high="untested").run("vib temp", 10).run(ALL, 5)
    assert "no model" in advice(swap, "unproven")


def test_an_old_sensor_that_is_dead_can_show_no_more_classes():
    swap = failing(high="untested").begin().run("temp mic", 4)
    said = advice(swap, "unproven")
    assert "vib is silent" in said
    assert "Bring that about" not in said


def test_a_silent_sensor_is_to_be_checked_unless_it_has_left_the_map():
    assert "Check the power" in advice(Swap().begin().run("vib temp", 5), "silent")
    swap = Swap().begin()
    swap.pipeline.reload(make_map({"vib": {}, "temp": {}}))
    assert "mic is no longer in the map" in event_text(swap.events("handover_withdrawn")[0])


def test_waiting_does_not_help_while_the_service_is_stopped():
    status = failing(frames=20, high="carried").begin().pipeline.status()
    assert "Start it and look again" in status_text({**status, "running": False})


@pytest.mark.parametrize("reason", get_args(Obstacle))
def test_a_verdict_or_an_event_of_an_earlier_release_reads_and_guesses_no_cause(reason):
    common = {"reason": reason, "sensors": ["a"], "newcomers": ["b"], "unplug": [], "keep": ["a"], "agreement": 0.9}
    headline, said = verdict_words({**common, "ready": False, "frames": 90, "classes": {}})
    assert headline == "Keep the old sensors"
    assert "unpin" not in said
    assert event_text(Event(0, "handover_withdrawn", details={**common, "weak": [], "untested": []})).endswith(said)
