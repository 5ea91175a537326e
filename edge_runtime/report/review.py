"""What `replay` does for --truth, --without, --report and --fail-under."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from edge_runtime import __version__
from edge_runtime.common.micros import micros, seconds
from edge_runtime.common.tables import table
from edge_runtime.replay import Observer, Replayable, replay
from edge_runtime.replay.terminal import ProgressBar
from edge_runtime.report import caveats, figures
from edge_runtime.report.answers import AnswerLog
from edge_runtime.report.lanes import class_lanes
from edge_runtime.report.page import render
from edge_runtime.report.scored import Scored
from edge_runtime.report.story import Story
from edge_runtime.report.truth import TruthColumn, read_truth
from edge_runtime.report.what_if import Without, loss_lines, parse_death
from edge_runtime.report.wording import fraction, is_dated, moment, percent, places
from edge_runtime.sensor_map import SensorMap
from edge_runtime.status.snapshot import PipelineStatus
from edge_runtime.status.text import advice_lines
from sensor_adapters.errors import InputError
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.rejects import Rejects


@dataclass(frozen=True)
class Wanted:
    report: Path | None = None
    truth: Path | TruthColumn | None = None
    fail_under: float | None = None
    without: Sequence[str] = ()
    accuracy: bool = False  # even if nothing else needs it


class Review:
    """Made before the replay, so that a bad argument costs no time. Replay its `log` with its `observers`."""

    def __init__(
        self,
        wanted: Wanted,
        log: Replayable,
        sensor_map: SensorMap,
        options: LogOptions,
        rejects: Rejects,
        map_notes: Sequence[str] = (),
    ) -> None:
        if wanted.fail_under is not None and not 0 <= wanted.fail_under <= 1:
            raise InputError("--fail-under is an accuracy from 0 to 1, such as 0.8")
        if wanted.report:
            _check_writable(wanted.report)
        self._wanted, self._recorded_log, self._map, self._rejects = wanted, log, sensor_map, rejects
        self._map_notes, before = map_notes, rejects.total
        self._truth = (
            read_truth(wanted.truth, options, sensor_map.task.first_classes, rejects) if wanted.truth else None
        )
        self._unread_truth = rejects.total - before
        deaths = [parse_death(text, sensor_map, options.timezone) for text in wanted.without]
        self._what_if = Without(log, deaths) if deaths else None
        self._answers, self._recorded, self._story = AnswerLog(sensor_map.task), AnswerLog(sensor_map.task), Story()
        self.log: Replayable = self._what_if or log
        self.observers: list[Observer] = [] if wanted == Wanted() else [self._answers]
        if wanted.report:
            self.observers.append(self._story)

    def conclude(self, status: PipelineStatus, logs: Sequence[Path]) -> Iterator[str]:
        """After the replay: what to add to its summary. A what-if replays the log again, as it was recorded."""
        if not self._answers.last:  # Nothing is wanted, or a saved state had seen it all.
            return
        recorded, what_if = status, []
        if self._what_if:
            recorded = replay(self._recorded_log, self._map, [self._recorded, ProgressBar()])
            self._answers.first = min(self._answers.first, self._recorded.first)
            what_if = [*self._comparison(), *loss_lines(status, recorded)]
        if self._truth:
            yield self._truth_text()
        if what_if:
            yield "\n".join(what_if)
        if path := self._wanted.report:
            path.write_text(render(self._data(status, recorded, logs, what_if)), encoding="utf-8")
            yield f"The report is in {path}."

    @property
    def accuracy(self) -> float | None:
        """After the replay: against the truth, or else the log's own labels. None if no frame has any."""
        return self._scored.accuracy if self._answers.last else None

    def failure(self) -> str | None:
        """Why the check that --fail-under asks for has failed, if it has."""
        if (least := self._wanted.fail_under) is None:
            return None
        if (accuracy := self._scored.accuracy) is None:
            raise InputError(f"--fail-under has nothing to score: no replayed frame has a label. {self._label_advice}")
        return f"accuracy {fraction(accuracy, least)} is under {least}" if accuracy < least else None

    @property
    def _label_advice(self) -> str:
        return caveats.label_advice(self._recorded_log)

    @cached_property
    def _scored(self) -> Scored:
        if self._what_if:  # A labelled frame that the death has taken away must count as wrong, not vanish.
            return self._answers.against(self._recorded, self._scored_as_recorded)
        return self._answers.against_truth(self._truth)[0] if self._truth else self._answers.against_labels()

    @cached_property
    def _scored_as_recorded(self) -> Scored:
        return self._recorded.against_truth(self._truth or self._recorded.labels())[0]

    @cached_property
    def _truth_lines(self) -> list[str]:
        answers, truth = self._answers, self._truth or ()
        outside, partly = answers.against_truth(truth)[1], answers.partly_outside(truth)
        return list(caveats.truth_lines(outside=outside, partly=partly, unread=self._unread_truth))

    def _truth_text(self) -> str:
        scored, answers = self._scored, self._answers
        if scored.accuracy is None:
            start, end = (moment(seconds(time)) for time in (min(answers.first, answers.last), answers.last))
            raise InputError(f"{self._wanted.truth}: no label falls within the replay, from {start} to {end}")
        rows = [list(row.values()) for row in figures.generation_rows(scored)]
        accuracy = fraction(scored.accuracy, self._wanted.fail_under)
        lines = [
            f"Against {self._wanted.truth}: accuracy {accuracy} on {scored.total} frames",
            table(["generation", "frames", "accuracy", "mean recall"], rows),
        ]
        return "\n".join([*lines, *caveats.unanswered_lines(scored.unanswered), *self._truth_lines])

    def _caveats(self, status: PipelineStatus, readings: int) -> Iterator[tuple[str, str]]:
        """Each with its tone. `readings` is the number in the log as recorded."""
        yield from caveats.skipped_note(status["rejects"], readings, of_truth=self._unread_truth)
        if not status["labels"] and not self._recorded.labels():
            yield "warn", f"The learner was given no label. {self._label_advice}"
        elif not self._scored.total:
            yield "warn", self._label_advice
        if self._wanted.truth and self._truth_lines:
            yield "warn", f"{self._wanted.truth.name}: {' '.join(self._truth_lines)}"
        yield from caveats.reason_notes(self._answers.reasons, len(self._answers.predictions()[0]))
        yield from (("soft", note) for note in self._map_notes)

    def _comparison(self) -> list[str]:
        assert self._what_if
        since, end = micros(min(self._what_if.times.values())), self._recorded.last
        paired = self._scored, self._scored_as_recorded, self._answers.against(self._recorded)
        without, recorded, same = (scored.since(since).accuracy for scored in paired)
        lines = [self._what_if.describe()]
        if since > end:
            return [*lines, f"The log ends before then, at {moment(seconds(end))}, so nothing changes."]
        if without is not None and recorded is not None:
            lines.append(f"From then on, accuracy is {percent(without)}, where it is {percent(recorded)} as recorded.")
        else:
            advice = "Give later labels with --truth FILE." if self._recorded.labels() else self._label_advice
            lines.append(f"From then on, no frame has a label, so accuracy cannot be compared. {advice}")
        if same is not None:
            lines.append(f"From then on, {percent(same)} of the predictions stay the same.")
        else:
            lines.append("From then on, the log as recorded has no prediction to compare with.")
        for name in self._what_if.times:
            if (settings := self._map.sensor(name)) and math.isinf(settings.timeout):
                lines.append(f"{name} has `timeout: never`, so its last reading stays in use.")
        return lines

    def _data(
        self, status: PipelineStatus, as_recorded: PipelineStatus, logs: Sequence[Path], what_if: list[str]
    ) -> dict[str, Any]:
        answers, story, scored = self._answers, self._story, self._scored
        first = min(answers.first, answers.last)
        start, end, span = seconds(first), seconds(answers.last), answers.last - first
        story.lanes.fill_in(status, start)
        given, least = answers.against_labels(), self._wanted.fail_under
        recorded = self._scored_as_recorded.accuracy if self._what_if else None
        return {
            **{key: status[key] for key in ("task", "classes", "readings", "frames", "labels", "generations")},
            "version": __version__,
            "logs": [path.name for path in logs],
            "method": self._map.learner.method,
            "seed": self._map.learner.seed,
            "truth": self._wanted.truth and self._wanted.truth.name,
            "from": start,
            "to": end,
            "recorded_frames": as_recorded["frames"],
            "scored": scored.total,
            "unanswered": list(caveats.unanswered_lines(scored.unanswered)),
            "accuracy": scored.accuracy,
            "fail_under": least,
            "headline": scored.accuracy is not None and percent(scored.accuracy, least),
            "as_recorded": None if recorded is None else percent(recorded),
            "digits": places(scored.accuracy or 0, least, least=3) - 2,
            "dated": is_dated(start),
            "caveats": list(self._caveats(status, as_recorded["readings"])),
            "on_labels": status["accuracy"],
            "scores": [
                {
                    **row,
                    "confusion": figures.confusion(scored.where(scored.generation == row["generation"]), answers.names),
                }
                for row in figures.generation_rows(scored)
            ],
            "window": figures.window_for(scored),
            "lines": {
                "accuracy": figures.accuracy_line(scored, span),
                "recorded": figures.accuracy_line(self._scored_as_recorded, span) if self._what_if else [[], []],
                "labels": figures.accuracy_line(given, span) if self._truth else [[], []],
                "agreement": story.agreement_line(),
            },
            "lanes": class_lanes(answers, scored, truth=bool(self._truth)),
            "names": answers.names,
            **story.lanes.view(start, end),
            "plots": story.plots,
            "alarms": story.alarms(end),
            "episodes": story.episodes(end),
            "latents": list(story.latents),
            "most_latents": story.latents.maxlen,
            "events": story.events,
            "event_counts": story.event_counts,
            "what_if": what_if,
            "advice": [] if what_if else [line.strip() for line in advice_lines(status)],
            "rejects": status["rejects"],
            "examples": self._rejects.examples,
            "notes": getattr(self._recorded_log, "notes", []),
        }


def _check_writable(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    if path.is_dir() or str(path) == "-" or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"cannot write the report to {path}; give a file such as report.html")
