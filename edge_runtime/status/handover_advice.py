"""A verdict on a handover in words: what is the case, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from edge_runtime.status.snapshot import Case, Cause, Obstacle
from trainer.interface import HANDOVER_FRAMES

_WAIT = "Waiting is enough."
_PREDICTOR = "{newcomers} passed the test, but "

#: What holds whatever the cause is. A verdict of an earlier release names none.
_OBSTACLES: dict[Obstacle, str] = {
    "silent": "{sensors} went silent. Check the power and wiring, or take {sensors} out of the map.",
    "unheard": f"There is no current reading of {{sensors}}, as the service has just started or is behind. {_WAIT}",
    "incomplete": "A channel of {sensors} is silent or stuck. Repair it, or take the channel out of the map.",
    "untested": f"There is no test yet of {{newcomers}} with the present sensors and channels. {_WAIT}",
    "behind": (
        "The trainer is down or behind, so the test of {newcomers} is out of date. Wait for it to catch up. "
        "If it does not, look at the trainer in the status."
    ),
    "unproven": "{newcomers} cannot take over yet.",
    "unnamed": "{newcomers} cannot do all the work of {sensors}.",
    "predictor": "The predictor in use has not learned {newcomers}. The status of the running service says why.",
}
#: Each takes the place of the obstacle's own words.
_CAUSES: dict[Cause, str] = {
    "removed": "{sensors} is no longer in the map. If that is meant, nothing is needed.",
    "old_silent": (
        "{gone} is silent, so {newcomers} will soon take over, ready or not. "
        "Bring {gone} back if you can. Otherwise label each class when it next occurs."
    ),
    "no_model": (
        "There is no model yet for {newcomers} to take over. Label some frames, or let the baseline be learned."
    ),
    "no_result": (
        "There is still no test of {newcomers}. The trainer is down or behind, or learner.method makes no such test. "
        "Look at the trainer in the status."
    ),
    "pinned": _PREDICTOR + "an earlier predictor is pinned. End that with `edge-runtime models unpin`.",
    "withheld": (
        _PREDICTOR + "the new predictor has lost a class and is not used. "
        "Label that class, or go on without it: `edge-runtime models accept`."
    ),
    "refused": (
        _PREDICTOR + "the new predictor failed its check. Wait for the next one. If that fails too, the log says why."
    ),
    "coming": _PREDICTOR + f"the new predictor is not in use yet. {_WAIT}",
    "unwatched": (
        _PREDICTOR + "too little is known of its healthy readings to raise an alarm. "
        "Waiting is enough, while the machine runs healthy."
    ),
}
_TWIN = (
    "A sensor that measures what an old one does proves itself by following it: change the load up and down a few"
    " times."
)


class Facts(NamedTuple):
    """What the words need, of a verdict or of its event. Those of earlier releases have no `case`."""

    newcomers: Sequence[str]
    unplug: Sequence[str]
    keep: Sequence[str]
    sensors: Sequence[str]
    frames: int | None
    carried: Sequence[str]
    weak: Sequence[str]
    untested: Sequence[str]
    case: Case

    @classmethod
    def of(cls, details: Mapping[str, Any]) -> Facts:
        """`details` lists the classes under their states, as an event does."""
        lists = {key: details.get(key, ()) for key in cls._fields if key not in ("frames", "case")}
        return cls(**lists, frames=details.get("frames"), case=details.get("case", {}))


def ready_words(facts: Facts) -> tuple[str, str]:
    """A headline, and what follows it.

    >>> ready_words(Facts.of({"newcomers": ["mic"], "unplug": ["vib"], "keep": ["temp"]}))
    ('Safe to unplug vib', 'mic can take over. Keep temp plugged in.')
    """
    new, old = _listed(facts.newcomers), _listed(facts.unplug)
    if unproven := _listed([*facts.weak, *facts.untested]):
        headline, lines = "Ready, but not for every class", [f"{new} can take over, but not for: {unproven}."]
        lines += [f"Keep {old} if you need those classes: without it, answers may be unknown."] if old else []
        lines += _on_classes(facts)
    else:
        headline, lines = f"Safe to unplug {old}" if old else "Ready, with nothing to unplug", [f"{new} can take over."]
    if facts.carried:
        lines.append(f"Not tested, but carried over from the old sensor's history: {_listed(facts.carried)}.")
    if facts.keep:
        lines.append(f"Keep {_listed(facts.keep)} plugged in.")
    return headline, " ".join(lines)


def refusal_words(reason: Obstacle, facts: Facts) -> tuple[str, str]:
    """A headline, and what follows it."""
    names = {"newcomers": facts.newcomers, "sensors": facts.sensors, "gone": facts.case.get("gone", ())}
    cause = facts.case.get("cause")
    special = _CAUSES.get(cause) if cause else None  # A later release may know more causes.
    lines = [(special or _OBSTACLES[reason]).format_map({key: _listed(each) for key, each in names.items()})]
    if reason == "unproven" and not special:
        lines += _on_the_test(facts)
    elif reason == "unnamed" and not special:
        lines += [*_on_wrong_hints(facts)] or ["Say in the map which of them it `replaces`."]
        lines += _on_classes(facts)
    return "Keep the old sensors", " ".join(lines)


def _on_the_test(facts: Facts) -> Iterator[str]:
    """What a test that is not passed still lacks."""
    unlabelled = facts.case.get("unlabelled", ())
    unseen = [name for name in facts.untested if name not in unlabelled]
    one_class = facts.case.get("one_class", False)
    if facts.frames is not None and facts.frames < HANDOVER_FRAMES and facts.carried and not (unseen or facts.weak):
        yield f"It follows the old sensor, and the test has {facts.frames} of {HANDOVER_FRAMES} frames. {_WAIT}"
        return
    if facts.frames == 0:
        yield "No frame has been compared yet. Let the machine run, and change its load a few times."
    elif one_class or unseen:
        yield from ["There is no fault to test on."] if one_class else []
        yield from _on_classes(facts)
        yield _TWIN
        if unhinted := _listed(facts.case.get("unhinted", ())):
            yield f"If it is of the same kind, also say in the map which sensor {unhinted} `replaces`."
    else:
        if not facts.weak:
            yield "The test needs more evidence. Let each class occur again, where that is safe."
        yield from _on_classes(facts)
        yield "If that does not help, check how the new sensor is mounted."
    yield from _on_wrong_hints(facts)


def _on_classes(facts: Facts) -> Iterator[str]:
    """How each class that is in doubt can be proved."""
    unlabelled = facts.case.get("unlabelled", ())
    if unseen := _listed([name for name in facts.untested if name not in unlabelled]):
        yield (
            f"The overlap has not shown {unseen}, which may be lost with the old sensors. "
            "Bring that about if it is safe, or wait until it occurs."
        )
    if unknown := _listed([name for name in facts.untested if name in unlabelled]):
        yield f"The model has no labels of {unknown}. Label that when it occurs."
    if facts.weak:
        yield f"It often mistakes {_listed(facts.weak)}. Let that occur again, and label it."


def _on_wrong_hints(facts: Facts) -> Iterator[str]:
    for newcomer, named in facts.case.get("misnamed", {}).items():
        yield f"The map says that {newcomer} replaces {named}, which is not one of the old sensors. Correct that name."


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names)
