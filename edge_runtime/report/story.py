"""Listens to a replay for what the report tells beside the scores."""

from __future__ import annotations

from collections import Counter, deque
from typing import Any

from edge_runtime.dashboard.lanes import Lanes
from edge_runtime.records import Event, Record
from edge_runtime.replay import Observer
from edge_runtime.report.figures import MOST_POINTS, latent_plane
from edge_runtime.status.alarm_text import readings, title
from edge_runtime.status.event_text import event_text
from edge_runtime.status.watch_text import channels_text
from edge_runtime.store.history import Past
from trainer.interface import Handover, LatentPoints

MOST_EVENTS = 200  # of each kind
PLOTTED_STEPS = 2000
FRAMES_PER_POINT = 20  # of the agreement in an overlap
MOST_OVERLAPS = 12  # whose latent space is drawn


class Story(Observer):
    looks_back = True

    def __init__(self) -> None:
        self.lanes = Lanes()
        self.events: list[dict[str, Any]] = []
        self.event_counts: Counter[str] = Counter()
        self.latents: deque[dict[str, Any]] = deque(maxlen=MOST_OVERLAPS)
        self.plots: dict[str, Any] | None = None
        self._episodes: dict[int, dict[str, Any]] = {}
        self._alarms: dict[int, dict[str, Any]] = {}
        self._agreement: list[tuple[float, float | None]] = []
        self._overlap_frames = 0

    def record(self, record: Record) -> None:
        if isinstance(record, Event):
            self.lanes.hear(record)
            self.event_counts[record.event] += 1
            if record.event == "unfamiliar_started" and len(self._episodes) < MOST_EVENTS:
                text = channels_text(record.details["channels"])
                self._episodes[record.details["episode"]] = {"from": record.time, "text": text}
            elif record.event == "unfamiliar_ended" and (episode := self._episodes.get(record.details["episode"])):
                episode["to"] = episode["from"] + record.details["seconds"]
            elif record.event.startswith("alarm_"):
                self._follow_alarm(record)
            if self.event_counts[record.event] <= MOST_EVENTS:
                self.events.append({**record.as_json(), "text": event_text(record)})

    def _follow_alarm(self, event: Event) -> None:
        """Its title is the last that it had, and its readings are those that raised it."""
        if (number := event.details["alarm"]) in self._alarms or len(self._alarms) < MOST_EVENTS:
            first = self._alarms.get(number) or {"from": event.time, "text": " ".join(readings(event.details))}
            end = {"to": event.time} if event.event == "alarm_cleared" else {}
            self._alarms[number] = first | end | {"title": title(event.details), "level": event.details["level"]}

    def alarms(self, end: float) -> list[dict[str, Any]]:
        return [{"to": end, **each} for each in self._alarms.values()]

    def overlap(self, time: float, evidence: Handover | None) -> None:
        self._overlap_frames += 1
        if evidence is None or (share := evidence["agreement"]) is None:
            if self._agreement and self._agreement[-1][1] is not None:
                self._agreement.append((time, None))
        elif self._overlap_frames % FRAMES_PER_POINT == 0:
            self._agreement.append((time, round(share, 4)))

    def latent(self, time: float, generation: int, points: LatentPoints) -> None:
        if plane := latent_plane(points):
            self.latents.append({"time": time, "generation": generation, **plane})

    def look_back(self, past: Past, start: float, end: float) -> None:
        view = past.view(start, max(end, start + 1), steps=PLOTTED_STEPS)
        self.plots = {
            key: view[key] for key in ("times", "step", "novelty", "mean_novelty", "channels", "more_channels")
        }

    def episodes(self, end: float) -> list[dict[str, Any]]:
        """One that has not ended reaches to `end`."""
        return [{"to": end, **each} for each in self._episodes.values()]

    def agreement_line(self) -> list[list[float | None]]:
        """Of the newcomers with the old model, with a break after each overlap."""
        stride = len(self._agreement) // MOST_POINTS + 1
        kept = [point for index, point in enumerate(self._agreement) if index % stride == 0 or point[1] is None]
        return [[time for time, _ in kept], [share for _, share in kept]]
