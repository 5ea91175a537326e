"""What people's requests about labels, silence and alarms have in common."""

from __future__ import annotations

from collections.abc import Callable

from sensor_adapters.errors import InputError
from sensor_adapters.value_types import parse_duration

LONGEST_NOTE = 500


def plain_note(note: str | None) -> str | None:
    """One line that a terminal will not obey."""
    return "".join(each if each.isprintable() else " " for each in str(note or "")[:LONGEST_NOTE]).strip() or None


def span_of(duration: object, longest: float, rule: str) -> float:
    """From seconds, or from text such as `2h`. Raises InputError, which quotes the `rule`."""
    try:
        span = parse_duration(duration) if isinstance(duration, str) else duration
    except ValueError as error:
        raise InputError(str(error)) from None
    if isinstance(span, bool) or not isinstance(span, int | float) or not 0 <= span <= longest:
        raise InputError(f"{rule}; write it like 90m or 2h")
    return span


def committed(save: Callable[[], None], done: str, *, is_running: bool) -> None:
    """Save. If that fails, a running service goes on with what was `done`, and the error says so."""
    try:
        save()
    except OSError as error:
        if not is_running:
            raise
        raise OSError(f"{done}, but that would not survive a restart: {error.strerror or error}") from error
