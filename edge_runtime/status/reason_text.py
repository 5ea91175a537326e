"""Why a prediction is not the model's own class, in plain words."""

from __future__ import annotations

from edge_runtime.records import Reason

WORDS: dict[Reason, str] = {
    "stopped": "the machine is stopped",
    "silenced": "the task is silenced",
    "baseline": "it is still learning what is normal",
    "behind": "the service is behind with its readings",
    "untrained": "the model knows none of the live sensors",
    "unfamiliar": "the readings are unlike those that were learned",
    "removed": "the model names a class that is no longer in the map",
    "missing": "a watched channel has no current reading",
    "frozen": "a watched channel is stuck at one value",
    "indistinguishable": "the live sensors cannot tell this class from another",
    "untested": "the live sensors have not been seen to show a fault that was taught",
    "unwatched": "too little is known of these sensors on a healthy machine",
    "outside": "the load or the weather is too far from the learned ones to judge these readings",
    "drifted": "a channel that never settled in the baseline has drifted far",
    "doubtful": "the confidence is below task.threshold",
    "held": "the map's task.hold keeps the last answer",
}


def reason_text(reason: object) -> str:
    """Empty if there is none, or if it is a word of a later release.

    >>> reason_text("frozen"), reason_text("")
    ('A watched channel is stuck at one value.', '')
    """
    return next((f"{words[0].upper()}{words[1:]}." for word, words in WORDS.items() if word == reason), "")
