"""Times on the command line."""

from __future__ import annotations

from sensor_adapters.errors import BadPayload, InputError

TIMES = "ISO 8601 (UTC unless it has an offset), Unix seconds, `now`, or a time ago such as -10m"


def moment(option: str, text: str | None, now: float) -> float | None:
    from sensor_adapters.decoders.labels import label_time

    try:
        return None if text is None else label_time(text, now)
    except BadPayload:
        raise InputError(f"{option} {text!r} is not a time; write {TIMES}") from None
