"""The simulation: a centrifugal pump on a variable-speed drive, and four sensors of three kinds.

Cavitation unloads the impeller, makes the flow unsteady and hisses. A worn bearing adds friction and knocks.
All values are simulated, with magnitudes typical of a pump of about 5 kW.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edge_runtime.features.extractor import Doubles

HEALTHY = "normal"
CLASSES = (HEALTHY, "cavitation", "bearing")
RATE = 5  # readings a second
SECONDS = 4300
BASELINE = 400


class Fault(NamedTuple):
    name: str
    start: int  # seconds
    end: int
    labelled_from: int | None = None


#: Each is labelled only the first time. The first swap is on a healthy pump, and the others see both faults.
FAULTS = (
    Fault("bearing", 460, 580, labelled_from=480),
    Fault("cavitation", 760, 880, labelled_from=780),
    Fault("bearing", 1060, 1120),
    Fault("cavitation", 1680, 1740),
    Fault("bearing", 2000, 2120),
    Fault("cavitation", 2280, 2480),
    Fault("bearing", 2800, 2860),
    Fault("cavitation", 3200, 3320),
    Fault("bearing", 3480, 3700),
    Fault("cavitation", 4050, 4110),
)


class Fitted(NamedTuple):
    what: str
    channels: dict[str, str]  # with their units
    start: int  # seconds
    end: int


SENSORS = {
    "vibration": Fitted(
        "an accelerometer on the bearing", {"radial": "mm/s", "axial": "mm/s", "envelope": "g"}, 0, 1600
    ),
    "spare": Fitted("another make of it, in other units", {"x": "mil/s", "y": "mil/s", "shock": "m/s2"}, 1250, 2720),
    "drive": Fitted("the motor drive's own meters", {"current": "A", "power_factor": "1", "speed": "rpm"}, 1900, 3950),
    "microphone": Fitted("a microphone nearby", {"rumble": "dB", "hiss": "dB", "crest": "1"}, 3000, SECONDS),
}


class Run(NamedTuple):
    """Row i is at (i + 1) / RATE seconds."""

    conditions: list[str]
    readings: dict[str, Doubles]  # NaN while the sensor is not fitted

    def truth(self, second: int) -> str:
        return self.conditions[min(max(second * RATE, 1), len(self.conditions)) - 1]

    def label(self, step: int) -> str | None:
        """What the technician says at the reading with this number, which counts from 1."""
        second, rest = divmod(step, RATE)
        labelled = (x.name for x in FAULTS if x.labelled_from and x.labelled_from <= second <= x.end)
        return None if rest else next(labelled, None)


def simulate(seed: int) -> Run:
    random = np.random.default_rng(seed)
    steps = SECONDS * RATE
    condition = np.zeros(steps, np.int64)
    for fault in FAULTS:
        condition[fault.start * RATE : fault.end * RATE] = CLASSES.index(fault.name)

    def noise(size: float | Doubles) -> Doubles:
        return size * random.standard_normal(steps)

    severity = 1 + np.clip(_lag(noise(1.2), 5), -0.3, 0.3)  # A fault waxes and wanes.
    cavitation, wear = (_lag(severity * (condition == index), 0.3) for index in (1, 2))
    speed = 0.92 + np.clip(_lag(noise(0.35), 20), -0.08, 0.08)  # of the rated speed, as demand wanders
    surge = cavitation * _lag(noise(1.6), 0.3)  # vapour pockets forming and collapsing
    knocks = wear * random.exponential(1.0, steps)
    load = speed**2 * (1 - 0.10 * cavitation + 0.05 * surge) + 0.07 * wear + 0.02 * knocks  # torque, by affinity laws
    radial = speed**2 * (1.8 + 1.5 * cavitation + 1.1 * wear) + 0.5 * np.abs(surge) + noise(0.3)
    axial = speed**2 * (0.9 + 1.4 * cavitation + 0.3 * wear) + 0.4 * np.abs(surge) + noise(0.2)
    envelope = speed * (0.3 + 0.5 * cavitation + 0.7 * wear + 0.6 * knocks) * np.exp(noise(0.25))
    readings = {
        "vibration": [radial + noise(0.06), axial + noise(0.06), envelope + noise(0.02)],
        "spare": [39.37 * axial + noise(2.5), 39.37 * radial + noise(2.5), 9.81 * envelope + noise(0.2)],
        "drive": [
            np.hypot(3.8, 9.2 * load) + noise(0.05),  # magnetising and torque currents are at right angles
            9.2 * load / np.hypot(3.8, 9.2 * load) + noise(0.003),
            3000 * speed - 85 * load + noise(2.0),  # an induction motor slips in proportion to its torque
        ],
        "microphone": [
            _decibels(68, speed**5 * (1 + 0.8 * cavitation + 1.2 * wear + np.abs(surge))) + noise(1.0),
            _decibels(52, speed**5 * (1 + 7 * cavitation + 1.5 * wear + 2 * np.abs(surge))) + noise(1.3),
            3.2 + 0.5 * cavitation + 0.9 * wear + 0.9 * knocks + noise(0.3),
        ],
    }
    tables = {name: np.column_stack(channels).round(3) for name, channels in readings.items()}
    for name, fitted in SENSORS.items():
        tables[name][: fitted.start * RATE] = tables[name][fitted.end * RATE :] = np.nan
    return Run([CLASSES[index] for index in condition], tables)


def _lag(signal: Doubles, time_constant: float) -> Doubles:
    share, level, lagged = 1 - np.exp(-1 / (RATE * time_constant)), 0.0, np.empty(len(signal))
    for step, value in enumerate(signal):
        lagged[step] = level = level + share * (value - level)
    return lagged


def _decibels(reference: float, power: Doubles) -> Doubles:
    level: Doubles = reference + 10 * np.log10(power)
    return level
