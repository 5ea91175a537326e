"""A counter's rate, and the evidence that a channel is a counter. Times are microseconds."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from edge_runtime.common.micros import LONG_AGO, micros, seconds
from edge_runtime.features.extractor import Doubles, Times

SHORTEST = micros(0.05)  # between two readings that a rate is taken from. Those of a burst say nothing about it.
GRACE = 1.5  # times the wait for the last step, for which a rate stands: a meter may be read more often than it counts
STEADY = 3  # steps in consecutive readings, after which one without a step is a stop
WRAP_STEPS = 8  # times the last step, that one across the wrap may be. A larger one is a reset.

RISE_EVERY = micros(0.5)  # rises that are closer count as one, so that the flank of a wave is no proof
#: The rises that prove a counter, and those that must come before a reset, with a counter's name or unit and without.
PROOF = {True: (5, 2), False: (50, 10)}
# Without such a name or a reset, a ramp or a warming machine is no proof. Either of these tells a counter from them:
STANDING = 1.1  # the rises have added little to a large total
LAP, FASTER = 10, 1.5  # so many rises have gained so much faster than as many did earlier
_COUNTED = re.compile(
    r"[kmg]?(?:wh|varh|vah)|m?ah|energy|total(?:iser|izer)?|counter|pulses|hours|runtime|uptime|odometer|cycles"
)
_MEASURED = re.compile(r"temp(?:erature)?|[°º][cf]|℃|celsius|humidity|rh|pressure|level|power|rate|per|remaining")


def named_counter(name: str, unit: str | None) -> bool | None:
    """What the words say: True, False, or None for nothing.

    >>> [named_counter(*each) for each in [("TotalEnergy", None), ("e", "kWh"), ("total_power", "W"), ("x", None)]]
    [True, True, False, None]
    """
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", f"{name} {unit or ''}").replace("/", " per ")
    words = re.findall(r"[a-z°º℃]+", spaced.lower())
    if any(map(_MEASURED.fullmatch, words)) and not _COUNTED.fullmatch((unit or "").lower()):
        return False
    return any(map(_COUNTED.fullmatch, words)) or None


@dataclass
class Proof:
    """A counter keeps rising, and falls only to start again from less than half."""

    named: bool
    value: float = math.nan
    rose_at: float = LONG_AGO
    rises: int = 0
    since_reset: int = 0
    first: float = math.nan
    proved: bool = False
    refuted: bool = False
    lap_time: float = math.nan
    lap_value: float = math.nan
    slowest: float = math.inf  # gain of a lap, in a microsecond
    sped_up: bool = False

    @property
    def rising(self) -> bool:
        return not self.refuted and self.rises >= PROOF[bool(self.named)][0]

    @property
    def holds(self) -> bool:
        return self.rising and bool(self.proved)

    def take(self, time: int, value: float) -> bool:
        """Whether there is an answer by now."""
        if math.isnan(self.first):
            self.first = value
        elif value > self.value and time - self.rose_at >= RISE_EVERY:
            self.rose_at, self.rises, self.since_reset = time, self.rises + 1, self.since_reset + 1
            if self.rises % LAP == 1:
                self._end_lap(time, value)
            no_ramp = self.named or self.sped_up or self.since_reset < self.rises or value < STANDING * self.first
            self.proved = self.proved or (self.rising and no_ramp)
        elif value < self.value:
            if not _restarts(self.value, value) or self.since_reset < PROOF[bool(self.named)][1]:
                self.refuted = True
            self.since_reset = 0
        if not math.isnan(value):
            self.value = value
        return bool(self.refuted) or self.holds

    def _end_lap(self, time: int, value: float) -> None:
        if (pace := (value - self.lap_value) / (time - self.lap_time)) > 0:
            self.sped_up, self.slowest = self.sped_up or pace > FASTER * self.slowest, min(pace, self.slowest)
        self.lap_time, self.lap_value = time, value

    def take_all(self, times: Times, values: Doubles, until_proved: bool) -> int:
        """Returns the index of the reading at which it stopped."""
        for index, value in enumerate(values.tolist()):
            if value != self.value and self.take(times.item(index), value) and (self.refuted or until_proved):
                return index
        return len(values)


def _restarts(before: float, after: float) -> bool:
    return before > 0 and after < before / 2


@dataclass
class Rate:
    """Per second, from the time between a counter's steps, so that coarse steps give an even rate."""

    time: float = LONG_AGO  # of the last reading
    value: float = math.nan
    rate: float = math.nan
    changed: float = 0.0  # the time of the last step
    step: float = 0.0
    pace: float = 0.0  # seconds that the last step took
    lasts: float = 0.0  # seconds for which it accounts, at its rate
    run: int = 0  # of readings that each had a step
    quantum: float = math.inf  # the finest step that the counter has shown itself to have
    before_reset: float = math.inf

    def take(self, time: int, value: float, timeout: int, wrap: float | None, certain: bool) -> float:
        """NaN where it is not known. Unless it is `certain` to be a counter, a small fall is a negative rate."""
        if time - self.time < SHORTEST or math.isnan(value):
            return math.nan
        gap, step, self.time = time - self.time, value - self.value, time
        if gap > timeout:  # the mean over a gap is not the rate at its end
            self.value, self.changed, self.rate, self.run = value, time, math.nan, 0
            return math.nan
        elapsed = seconds(time - int(self.changed))
        overdue = self.run >= STEADY or elapsed > GRACE * self.lasts
        if step == 0:
            self.lasts, self.run = 0.0 if overdue else self.lasts, 0
            if math.isnan(self.rate):
                return 0.0 if overdue or elapsed > seconds(timeout) else math.nan
            return math.copysign(min(abs(self.rate), self.quantum / elapsed), self.rate) if overdue else self.rate
        if value >= self.before_reset:  # many meters send a 0 as they start, and then their total again
            step = value - self.before_reset
        if step < 0 and wrap and step + wrap <= min(wrap / 2, WRAP_STEPS * self.step or wrap):
            step %= wrap
        elif step < 0 and (certain or _restarts(self.value, value)):
            bridged = self.rate if self.before_reset == math.inf else math.nan
            self.before_reset, self.value, self.changed = self.value, value, time
            return bridged
        self.value, self.before_reset = value, math.inf
        return self._count(step, time, elapsed, stood=elapsed > seconds(int(gap)) and not self.lasts)

    def _count(self, step: float, time: int, elapsed: float, stood: bool) -> float:
        rounding = 8 * math.ulp(self.value)
        self.quantum = min([self.quantum, *(each for each in (abs(step), abs(step - self.step)) if each > rounding)])
        self.rate = step / elapsed
        if stood and self.pace:  # all but one quantum came since it started again
            self.rate = max(self.rate, (step - self.quantum) / self.pace)
        self.lasts = step / self.rate if self.rate else 0.0
        self.changed, self.step, self.pace, self.run = time, step, elapsed, self.run + 1
        return self.rate
