"""How much healthy running ends a sign, so that its alarm does not chatter."""

from __future__ import annotations

from dataclasses import dataclass

from edge_runtime.common.micros import micros

FRAMES = 30  # healthy ones, at the least
USUAL_TIME = micros(600)  # A sign that has lasted for less needs only as long as it has lasted.
LONGEST_TIME = micros(86400)  # of healthy running, which is enough however often the sign has come back
SOON = 5  # A sign that is back within so many times the delay has ended too early, and the delay is doubled.


@dataclass
class OffDelay:
    """Counts frames of running, each with the time that it stands for. Times are microseconds."""

    _lasted: int = 0
    _frames: int = 0  # healthy ones since the sign was last seen,
    _time: int = 0  # and their time
    _ended_after: int = 0  # so many of them
    _factor: int = 0  # until the sign has been seen

    def begin(self, is_the_same: bool = True) -> None:
        """Another fault than the last one is no return."""
        self._factor = max(2 * self._factor * (is_the_same and self._frames < SOON * self._ended_after), 1)
        self._lasted = self._frames = self._time = self._ended_after = 0

    def see(self, step: int) -> None:
        """For a frame that shows the sign."""
        self._lasted, self._frames, self._time = self._lasted + step, 0, 0

    def count_healthy(self, step: int) -> bool:
        """Returns whether that is enough. Go on counting once it is, so that a return can be seen to be soon."""
        self._frames += 1
        self._time += step
        if not self._ended_after and self._frames >= FRAMES:
            usual = self._frames >= self._factor * FRAMES and self._time >= self._factor * min(self._lasted, USUAL_TIME)
            self._ended_after = self._frames if usual or self._time >= LONGEST_TIME else 0
        return self._ended_after > 0

    def shorten(self) -> None:
        """A person has said that all is well."""
        self._lasted, self._factor = 0, 1
