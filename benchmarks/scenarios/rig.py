"""The classifier alone, with no replacement: a hydraulic rig whose small faults hide behind a change of temperature."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.plants.recordings import member
from benchmarks.scenarios.scenario import Scenario, Sensor, spans

CHANNELS = ["TS1", "TS2", "TS3", "TS4", "VS1", "CE", "CP", "SE"]
PARTS = ["cooler", "valve", "leak", "accumulator"]


@cache
def recording(data: Path, name: str) -> np.ndarray:
    return member(data / "hydraulic.tar.xz", f"{name}.txt", sep="\t", header=None).to_numpy()


def rig(data: Path, name: str, part: str, seed: int) -> Scenario:
    """In the recorded order. Half of the spells of one condition are labelled, and the others are scored."""
    values, profile = np.stack([recording(data, each) for each in CHANNELS], axis=2), recording(data, "profile")[:, :4]
    spell = np.r_[0, np.cumsum((profile[1:] != profile[:-1]).any(1))]
    labelled = (np.random.default_rng(seed).random(spell.max() + 1) < 0.5)[spell] | (spell == 0)
    truth = np.array([f"level{level}" for level in profile[:, PARTS.index(part)]])
    sensor = Sensor(CHANNELS, values, spans(len(spell), (0, None)))
    return Scenario(name, {"rig": sensor}, truth, labelled, ~labelled, every=60, features="auto")


def refitted_forest(scenario: Scenario) -> np.ndarray:
    """Before each run of scored frames, a forest is fitted to all the labels so far."""
    from sklearn.ensemble import RandomForestClassifier

    window, scored = scenario.sensors["rig"].values, np.flatnonzero(scenario.scored)
    slope = np.einsum("frc,r->fc", window, np.linspace(-1, 1, window.shape[1]))
    features = np.c_[window.mean(1), window.std(1), window.min(1), window.max(1), slope]
    said = np.full_like(scenario.truth, "")
    for run in np.split(scored, np.flatnonzero(np.diff(scored) > 1) + 1):
        known = np.flatnonzero(scenario.labelled[: run[0]])
        forest = RandomForestClassifier(30, random_state=0).fit(features[known], scenario.truth[known])
        said[run] = forest.predict(features[run])
    return said


RIG: dict[str, Callable[[Path, str], Scenario]] = {f"rig-{part}": partial(rig, part=part, seed=0) for part in PARTS}
#: Another half of the spells is labelled.
OTHER_RIG: dict[str, Callable[[Path, str], Scenario]] = {
    f"rig-{part}-other": partial(rig, part=part, seed=1) for part in PARTS
}
