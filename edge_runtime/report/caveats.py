"""What a reader has to know before trusting the report's headline."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterator

from edge_runtime.records import Reason
from edge_runtime.replay import Replayable
from edge_runtime.status.reason_text import WORDS
from sensor_adapters.logs import Log
from sensor_adapters.logs.vocabulary import LABEL, LIKELY_LABEL

LABEL_WORDS = {*LABEL, *LIKELY_LABEL, "state", "status", "fault", "failure", "mode", "category", "anomaly"}
MUCH_SKIPPED = 0.05  # lines or values, for each reading that was used
MANY_FRAMES = 0.01  # of all
NOT_READERS = ("labels", "predictor", "virtual sensors")  # origins of rejects


def label_advice(log: Replayable) -> str:
    """For a replay in which the learner was given no label."""
    column = _likely_labels(log) if isinstance(log, Log) else None
    if column is None:
        return "Name the column of labels with --label COLUMN, or give a file of them with --labels FILE."
    return f"The column {column} looks like labels: give --label {shlex.quote(column)}, or else --labels FILE."


def _likely_labels(log: Log) -> str | None:
    """A column with a telling name, or else the first with words in it."""
    texts = [name for _, name in log.findings.texts]
    names = [*texts, *(name for _, name in (*log.offered, *log.channels))]
    telling = (name for name in names if LABEL_WORDS.intersection(re.findall(r"[a-z]+", name.casefold())))
    return next(iter([*telling, *texts]), None)


def truth_lines(*, outside: int, partly: int, unread: int) -> Iterator[str]:
    """About the labels of a truth file that were not scored in full."""
    if outside:
        verbs = "lies outside the replay, and is" if outside == 1 else "lie outside the replay, and are"
        yield f"{outside:,} of its labels {verbs} not scored."
    if partly:
        verb = "reaches" if partly == 1 else "reach"
        yield f"{partly:,} of its labels {verb} past the replay. That part is not scored."
    if unread:
        yield f"{unread:,} of its lines could not be read."


def unanswered_lines(frames: int) -> Iterator[str]:
    """Why more frames may be scored than the replay has made."""
    if frames:
        verbs = "has no answer, and counts" if frames == 1 else "have no answer, and count"
        yield f"{frames:,} of those {verbs} as wrong. That includes any that were lost for lack of readings."


def reason_notes(reasons: Counter[Reason], predictions: int) -> Iterator[tuple[str, str]]:
    """A tone and a sentence for each reason that kept the model's own class from many frames.

    >>> [*reason_notes(Counter(frozen=300, held=2), 1000)]
    [('soft', "30% of the predictions are not the model's own class, since a watched channel is stuck at one value.")]
    """
    for reason, count in reasons.most_common():
        if count >= MANY_FRAMES * predictions:
            share = f"{count / predictions:.0%} of the predictions"
            yield "soft", f"{share} are not the model's own class, since {WORDS[reason]}."


def skipped_note(rejects: dict[str, dict[str, int]], readings: int, *, of_truth: int) -> Iterator[tuple[str, str]]:
    """A tone and a sentence, if anything of the log was skipped. `of_truth` of the rejects are not the log's."""
    skipped = sum(sum(causes.values()) for origin, causes in rejects.items() if origin not in NOT_READERS) - of_truth
    what = "1 line or value was" if skipped == 1 else f"{skipped:,} lines or values were"
    if skipped > MUCH_SKIPPED * readings:
        yield "bad", f"Much of the log could not be read: {what} skipped, and {readings:,} readings were used."
    elif skipped:
        yield "soft", f"{what} skipped."
