from edge_runtime.status.text import handover_lines, status_text
from tests.pipeline.parts import Bench, frozen, make_map, reports


def handover(ready, **classes):
    classes = {
        name: {"state": state, "frames": frames, "needed": 10, "agreement": agreement}
        for name, (state, frames, agreement) in classes.items()
    }
    verdict = {"ready": ready, "reason": None if ready else "unproven", "sensors": [], "unplug": ["vib"], "keep": []}
    return {**verdict, "newcomers": ["mic"], "frames": 80, "agreement": 0.914, "classes": classes}


def test_only_a_handover_with_every_class_ready_is_called_safe():
    assert next(handover_lines(handover(True, ok=("ready", 80, 0.9)))).startswith("Safe to unplug")
    assert next(handover_lines(handover(False, ok=("weak", 80, 0.5)))).startswith("Keep the old sensors")
    assert list(
        handover_lines(handover(True, ok=("ready", 60, 1), dry=("weak", 17, 0.4), worn=("untested", 3, None)))
    ) == [
        "Ready, but not for every class. mic can take over, but not for: dry, worn."
        " Keep vib if you need those classes: "
        "without it, answers may be unknown. The overlap has not shown worn, which may be lost with the old sensors."
        " Bring that about if it is safe, or wait until it occurs."
        " It often mistakes dry. Let that occur again, and label it.",
        "  Agreement with the old model: 91%, on 80 unseen frames.",
        "  Ready: ok.",
        "  Often mistaken: dry (40%).",
        "  Untested, as the overlap has shown too little of them: worn (3 of 10 frames).",
    ]


def test_the_warning_about_untested_classes_stays_after_the_swap():
    run = Bench(make_map({"a": {}, "b": {}}), updates=[frozen()]).play(*reports("a", 0, 10), *reports("b", 5, 20))
    text = status_text({**run.pipeline.status(), "running": True, "learner": {"untested": ["high"]}})
    assert "Generation 2, steady. Predictor 1." in text
    assert "took over without being tested on: high." in text


def test_a_running_service_s_troubles_are_shown():
    sources = {"usb": {"connected": False, "error": "no such port"}, "plant": {"connected": True, "error": None}}
    own = {"running": True, "problems": {"state": "cannot be written"}, "sources": sources}
    text = status_text({**Bench().pipeline.status(), **own})
    assert "Problem with the state: cannot be written.\nusb is not connected: no such port.\n" in text
    assert "plant" not in text
