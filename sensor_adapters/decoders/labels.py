"""Label payloads: a class name, or JSON for an instant or a span."""

from __future__ import annotations

import difflib
from typing import Any

from sensor_adapters.decoders.json import decode_json
from sensor_adapters.decoders.values import to_text, to_time
from sensor_adapters.errors import BadPayload
from sensor_adapters.readings import BareLabel, Label
from sensor_adapters.value_types import is_name, parse_duration

_KEYS = {
    "label": "label",
    "from": "from",
    "start": "from",
    "to": "to",
    "end": "to",
    "time": "time",
    "episode": "episode",
}


def decode_label(time: float, payload: bytes) -> Label:
    """The label in a payload that arrived at `time`. Raises BadPayload.

    >>> decode_label(1000.0, b'{"label": "bearing", "from": "-10m", "to": "now"}')
    Label(time=1000.0, name='bearing', start=400.0, end=1000.0, note=None, episode=None)
    """
    text = to_text(payload)
    if not text.startswith(("{", '"')):
        return BareLabel(time, _name(text))
    message = decode_json(text)
    if not isinstance(message, dict):
        return BareLabel(time, _name(message))
    # Other keys are the sender's own, but a misspelt `from` would put the label on the wrong frames.
    if any(key not in _KEYS and difflib.get_close_matches(key.lower(), _KEYS, cutoff=0.75) for key in message):
        raise BadPayload("a misspelt key; a label has label, from, to and time")
    known = {_KEYS[key]: message[key] for key in reversed(_KEYS) if key in message}
    if "label" not in known:
        raise BadPayload("no `label` key")
    instant, start, end = (
        None if known.get(key) is None else label_time(known[key], time) for key in ("time", "from", "to")
    )
    if start is None:
        start = instant
    elif end is None and start <= time:
        end = time  # as with `label --from`
    if end is not None and (start is None or start > end):
        raise BadPayload("`to` needs a `from` at or before it")
    name = None if known["label"] is None else _name(known["label"])
    note = message["note"] if isinstance(message.get("note"), str) else None
    episode = None if known.get("episode") is None else str(known["episode"])
    if episode is not None and start is not None:
        raise BadPayload("give either `episode` or times")
    return Label(time, name, start, end, note, episode)


def _name(value: Any) -> str:
    name = str(value).lower() if isinstance(value, bool) else str(value).strip()
    if isinstance(value, dict | list) or not is_name(name):
        raise BadPayload("not a class name")
    return name


def label_time(value: Any, now: float) -> float:
    if value == "now":
        return now
    if not (isinstance(value, str) and value.startswith("-")):
        return to_time(value)
    try:
        return max(now - parse_duration(value[1:]), 0.0)
    except ValueError:
        raise BadPayload("not a time") from None
