"""Replays one log with several methods, and ranks them."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_runtime.common.tables import table
from edge_runtime.replay import Observer, Replayable, replay
from edge_runtime.report.answers import AnswerLog
from edge_runtime.report.figures import generation_rows
from edge_runtime.sensor_map import SensorMap
from edge_runtime.training import open_learner
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Label
from sensor_adapters.rejects import Rejects

SHOWN_GENERATIONS = 6


@dataclass(frozen=True)
class Contest:
    """Scores are against `truth`, or without it against each label of the log before it is learned."""

    log: Replayable
    sensor_map: SensorMap
    truth: Sequence[Label] | None
    rejects: Rejects

    def run(self, method: str, seed: int, observers: Sequence[Observer] = ()) -> dict[str, Any]:
        settings = self.sensor_map.learner.model_copy(update={"method": method, "seed": seed})
        learner, answers = open_learner(settings), AnswerLog(self.sensor_map.task)
        started = time.process_time()
        sensor_map = self.sensor_map.model_copy(update={"learner": settings})
        status = replay(self.log, sensor_map, [answers, *observers], rejects=self.rejects, learner=learner)
        seconds = time.process_time() - started
        scored = answers.against_truth(self.truth)[0] if self.truth else answers.against_labels()
        if not status["labels"]:
            raise InputError("the log has no labels, so no method can learn. Give --label COLUMN or --labels FILE.")
        if not scored.total:
            raise InputError("there is nothing to score: no label falls on a frame of the log")
        return {
            "method": method,
            "seed": seed,
            "frames": scored.total,
            "accuracy": scored.accuracy,
            "generations": generation_rows(scored),
            "last_generation": status["generation"],
            "cpu_seconds": round(seconds, 2),
            "can_be_served": learner.exports,
        }


def ranking(runs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each method's means over its seeds, the most accurate first."""
    rows = []
    for method in dict.fromkeys(run["method"] for run in runs):
        own = [run for run in runs if run["method"] == method]
        generations = [
            {**same[0], **{key: _mean(same, key) for key in ("accuracy", "mean_recall")}}
            for same in zip(*(run["generations"] for run in own), strict=True)
        ]
        means = {key: _mean(own, key) for key in ("accuracy", "cpu_seconds")}
        by_seed = {str(run["seed"]): run["accuracy"] for run in own}
        shared = {key: own[0][key] for key in ("method", "frames", "can_be_served", "last_generation")}
        rows.append({**shared, **means, "accuracy_by_seed": by_seed, "generations": generations})
    return sorted(rows, key=lambda row: -row["accuracy"])


def _mean(rows: Sequence[Mapping[str, Any]], key: str) -> float:
    return float(sum(row[key] for row in rows) / len(rows))


def ranking_text(rows: Sequence[Mapping[str, Any]], truth: Path | None) -> str:
    first = rows[0]
    generations = [each["generation"] for each in first["generations"]][-SHOWN_GENERATIONS:]
    shown, seeds = generations if len(generations) > 1 else [], len(first["accuracy_by_seed"])
    header = ["rank", "method", "accuracy", *["lowest", "highest"] * (seeds > 1)]
    cells = [
        [
            1 + sum(other["accuracy"] > row["accuracy"] for other in rows),
            row["method"],
            row["accuracy"],
            *[min(row["accuracy_by_seed"].values()), max(row["accuracy_by_seed"].values())] * (seeds > 1),
            *(each["accuracy"] for each in row["generations"] if each["generation"] in shown),
            f"{row['cpu_seconds']:.1f} s".rjust(8),
            "yes" if row["can_be_served"] else "replay only",
        ]
        for row in rows
    ]
    against = f"of {truth}" if truth else "that have a label, each predicted before it was learned"
    lines = [
        f"Accuracy on the {first['frames']} frames {against}{f', over {seeds} seeds' * (seeds > 1)}:",
        "",
        table([*header, *(f"generation {number}" for number in shown), "CPU", "can be served"], cells),
    ]
    if first["last_generation"] > 1 and generations == [1]:
        lines += [
            "",
            "Nothing after the first generation is scored, so this says nothing of a handover. Give --truth FILE.",
        ]
    return "\n".join(lines)
