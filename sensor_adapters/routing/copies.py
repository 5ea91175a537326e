"""Notices a message that is delivered again, as MQTT may after a reconnection."""

from __future__ import annotations

from collections import defaultdict, deque

REMEMBERED = 64  # messages of each sensor


class Copies:
    """Only for messages with a device time. Without one, equal messages may be equal readings."""

    def __init__(self) -> None:
        self._recent: defaultdict[str, deque[tuple[float, int]]] = defaultdict(lambda: deque(maxlen=REMEMBERED))

    def has(self, sensor: str, device_time: float, payload: bytes) -> bool:
        recent, message = self._recent[sensor], (device_time, hash(payload))
        # Within one tick of a coarse clock a door may open, close and open, so there only the last message counts.
        if message in recent and (message == recent[-1] or device_time != recent[-1][0]):
            return True
        recent.append(message)
        return False
