"""What a label must keep to. Every way into a running service has the same limits."""

from __future__ import annotations

from collections.abc import Collection

from edge_runtime.common.micros import seconds
from sensor_adapters.errors import InputError, suggest
from sensor_adapters.readings import Label

FURTHEST_AHEAD = 7 * 86400.0
FURTHEST_BACK = 365 * 86400.0  # before the first frame that is kept
_EARLIEST, _LATEST = -6e10, 2.5e11  # about the years that a date can have
NO_FRAME = "no frame at that time"


class BadLabel(InputError):
    """`cause` is what it is counted under, so that never quotes the input."""

    def __init__(self, cause: str, message: str | None = None) -> None:
        super().__init__(message or cause)
        self.cause = cause


def unknown_class(name: str, classes: Collection[str]) -> BadLabel:
    return BadLabel("unknown class", f"{name!r} is not a class; {suggest(str(name), classes)}")


def check_label(label: Label, classes: Collection[str]) -> None:
    """For any label, also one in a log."""
    if label.name is not None and label.name not in classes:
        raise unknown_class(label.name, classes)
    first = label.time if label.start is None else label.start
    if not (isinstance(first, int | float) and _EARLIEST <= first <= _LATEST):
        raise BadLabel("time out of range", "a label's time is out of range")
    if label.end is not None and not (isinstance(label.end, int | float) and label.end >= first):
        raise BadLabel("span ends before it starts", "a label's span needs a start at or before its end")


def check_live_label(label: Label, oldest_frame: int | None) -> None:
    """A log may label a month ahead of where the replay is. A person who does so has mistyped."""
    times = [moment for moment in (label.start, label.end) if moment is not None]
    if any(moment > label.time + FURTHEST_AHEAD for moment in times):
        raise BadLabel("more than a week ahead", "a label may reach at most a week ahead")
    if any(
        moment < (label.time if oldest_frame is None else seconds(oldest_frame)) - FURTHEST_BACK for moment in times
    ):
        raise BadLabel(
            "more than a year before the first frame",
            "the label starts more than a year before the first frame. "
            "A plain number is Unix seconds; for a time ago, write it like -20m",
        )
