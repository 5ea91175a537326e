"""Replays a scenario's log through the real pipeline, and scores what comes out against the truth."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.scenarios.scenario import Scenario
from edge_runtime.answer.label_requests import DAY, LabelRequests
from edge_runtime.records import Event, Prediction
from edge_runtime.replay import Observer, open_input, replay
from edge_runtime.sensor_map import load_map
from sensor_adapters.rejects import Rejects
from trainer.interface import Frame, Handover, Learner, Options
from trainer.old3s import Old3s

BEFORE = 500  # frames before the first change of sensors, on which calibration is measured
BINS = 10


class Listener(Observer):
    report_every = 10

    def __init__(self) -> None:
        self.predictions: list[Prediction] = []
        self.events: list[Event] = []
        self.evidence: list[tuple[float, Handover]] = []

    def record(self, record) -> None:
        if isinstance(record, Prediction | Event):
            (self.predictions if isinstance(record, Prediction) else self.events).append(record)

    def report(self, time, report) -> None:
        if (handover := report.get("handover")) and handover["agreement"] is not None:
            self.evidence.append((time, handover))


class Asking(Old3s):
    """Is told the truth about one frame in `every` once the labels stop: a doubtful one, or one at random."""

    def __init__(self, options: Options, scenario: Scenario, every: int, doubtful: bool) -> None:
        super().__init__(options)
        self.scenario, self.every, self.doubtful = scenario, every, doubtful
        self.times, self.start = scenario.frame_times, int(np.flatnonzero(scenario.scored)[0])
        self.requests = LabelRequests(1)
        self.places = np.random.default_rng(options.seed).integers(every, size=len(self.times))

    def idle_frames(self, first: Frame) -> int:
        return 1

    def observe(self, frame: Frame) -> None:
        number = min(int(np.searchsorted(self.times, frame.stamp - 1e-3)), len(self.times) - 1)
        wanted = number % self.every == self.places[number // self.every]
        if self.doubtful and number >= self.start:
            answer = self.predict(frame.features)
            wanted = answer is not None and self.requests.wants((number + 0.5) * DAY / self.every, answer)
        super().observe(frame)
        if wanted and number >= self.start:
            self.label(str(self.scenario.truth[number]), frame.stamp, frame.stamp)


def calibration_error(right: np.ndarray, confidence: np.ndarray) -> float:
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, right - confidence)).sum() / len(right))


def score(scenario: Scenario, said: np.ndarray) -> dict[str, Any]:
    """No answer counts as wrong."""
    right, truth = (said == scenario.truth)[scenario.scored], scenario.truth[scenario.scored]
    recall = np.mean([right[truth == name].mean() for name in set(truth)])
    return {"accuracy": right.mean(), "recall": recall, **delay(truth, right)}


def delay(truth: np.ndarray, right: np.ndarray) -> dict[str, float]:
    """Of the changes of class: the share that is noticed at all, and the mean number of frames until that."""
    spells = np.split(right, np.flatnonzero(truth[1:] != truth[:-1]) + 1)[1:]
    waits = [int(each.argmax()) for each in spells if each.any()] or [0]
    return {"noticed": np.mean([each.any() for each in spells]), "delay": np.mean(waits)}


def measure(scenario: Scenario, folder: Path, learner: Learner) -> dict[str, Any]:
    listener = Listener()
    with open_input([folder / "log.csv"], load_map(folder / "map.yaml"), Rejects()) as (log, sensor_map):
        replay(log, sensor_map, [listener], learner=learner)
    times, names, confidence, *_ = (np.array(column) for column in zip(*listener.predictions, strict=True))
    truth_times = scenario.frame_times
    places = np.searchsorted(times, truth_times - 1e-4).clip(max=len(times) - 1)
    answered = np.abs(times[places] - truth_times) < scenario.every - 1e-3
    said, confidence = np.where(answered, names[places], ""), confidence[places] * answered
    right = said == scenario.truth

    live = np.array([sensor.live for sensor in scenario.sensors.values()])
    joins, deaths = (
        np.flatnonzero(f.any(axis=0)) + 1 for f in (live[:, 1:] > live[:, :-1], live[:, 1:] < live[:, :-1])
    )
    changes = np.r_[np.union1d(joins, deaths), len(right)]
    verdicts = [event for event in listener.events if event.event.startswith("handover_")]
    swaps = []
    for death in deaths:
        span = slice(death, changes[changes > death][0])
        began, ended = truth_times[joins[joins < death].max(initial=0)], truth_times[death]
        evidence = [each for time, each in listener.evidence if began <= time < ended][-1:]
        truth = scenario.truth[span]
        classes = [
            {"state": each["state"], "estimate": each["agreement"], "outcome": right[span][truth == name].mean()}
            for name, each in (evidence[0]["classes"].items() if evidence else ())
            if name in truth
        ]
        standing = [event.event for event in verdicts if began <= event.time < ended][-1:]
        swaps.append(
            {
                "estimate": evidence[0]["agreement"] if evidence else None,
                "classes": classes,
                "ready": standing == ["handover_ready"],
                "next_500": right[span][:BEFORE].mean(),
                "accuracy": right[span].mean(),
                "calibration": calibration_error(right[span], confidence[span]),
            }
        )
    before = slice(changes[0] - BEFORE, changes[0])
    events = [event.event for event in listener.events]
    return score(scenario, said) | {
        "calibration": calibration_error(right[before], confidence[before]),
        "swaps": swaps,
        "reasons": Counter(each.reason for each in listener.predictions if each.reason),
        "events": {name: events.count(name) for name in sorted(set(events))},
    }
