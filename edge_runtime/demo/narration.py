"""Tells the demo's story as it comes: what happens to the pump, and what the service says."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edge_runtime.common.tables import table
from edge_runtime.demo.pump import FAULTS, HEALTHY, SECONDS, SENSORS, Run
from edge_runtime.records import Event
from edge_runtime.status.event_text import event_text
from sensor_adapters.errors import InputError

WIDTH = 110
_ONSETS = {"bearing": "The bearing begins to knock.", "cavitation": "The pump begins to cavitate."}
#: The other events repeat what these and the story say.
_TOLD = ("alarm_", "handover_", "baseline_learned", "generation_changed")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {folder}: {error.strerror}. Give another --folder.") from error


def _story() -> list[tuple[int, str]]:
    """What the service is not told, by the second."""
    story = []
    for place, (name, fitted) in enumerate(SENSORS.items()):
        purpose = "Nobody labels anything for it." if place else "The first minutes of running count as normal."
        story.append((fitted.start, f"The sensor {name} is plugged in: {fitted.what}. {purpose}"))
        story += [(fitted.end, f"The sensor {name} is unplugged.")] * (fitted.end < SECONDS)
    for fault in FAULTS:
        story.append((fault.start, _ONSETS[fault.name]))
        if fault.labelled_from:
            story.append((fault.labelled_from, f"A technician looks at the pump, and labels this {fault.name}."))
    return sorted(story)


class Narrator:
    """Scores predictions and alarms against the simulation's truth."""

    def __init__(self, run: Run) -> None:
        self._run, self._story = run, _story()
        self._by_generation: dict[int, list[bool]] = defaultdict(list)
        self._alarmed: list[float] = []  # when alarms were raised
        print("A simulated pump has two kinds of fault, and its sensor is replaced three times.")
        print("Each line with > is what edge-runtime says.", flush=True)

    def hear(self, moment: float, record: Mapping[str, Any]) -> None:
        """`moment` is in the pump's seconds, and `record` a prediction or an event as JSON."""
        while self._story and self._story[0][0] <= moment:
            second, text = self._story.pop(0)
            self._say(second, text, is_new_chapter="plugged in" in text)
        if "event" not in record:
            if (second := round(moment)) <= SECONDS:
                self._by_generation[record["generation"]].append(record["prediction"] == self._run.truth(second))
        elif record["event"].startswith(_TOLD):
            self._alarmed += [moment] * (record["event"] == "alarm_raised")
            self._say(moment, event_text(Event(moment, record["event"], record.get("sensor"), record)), "  > ")

    def _say(self, moment: float, text: str, mark: str = "", *, is_new_chapter: bool = False) -> None:
        minutes, second = divmod(max(round(moment), 0), 60)
        start = f"{minutes:3}:{second:02}  {mark}"
        lines = textwrap.fill(text, WIDTH, initial_indent=start, subsequent_indent=" " * len(start))
        print("\n" * is_new_chapter + lines, flush=True)

    def conclude(self) -> None:
        rows = [
            [generation, sensor, len(scores), sum(scores) / len(scores)]
            for (generation, scores), sensor in zip(self._by_generation.items(), SENSORS, strict=False)
        ]
        print("\n" + table(["generation", "sensor", "predictions", "accuracy"], rows))
        faults = [each for each in FAULTS if not self._story or each.end < self._story[0][0]]
        found = sum(any(each.start <= time <= each.end for time in self._alarmed) for each in faults)
        false = sum(self._run.truth(round(time)) == HEALTHY for time in self._alarmed)
        print(f"\nFaults that raised an alarm: {found} of {len(faults)}. Alarms on a healthy pump: {false}.")
