"""Runs of unfamiliar frames, each of which is announced once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from edge_runtime.common.micros import seconds
from edge_runtime.labels.limits import BadLabel
from edge_runtime.records import Event, ShowTime
from edge_runtime.status.snapshot import EpisodeStatus, Standing
from edge_runtime.store.ledger import LabelEntry, Ledger
from edge_runtime.store.ledger.entries import BASELINE, EPISODE, resolve

START = 5  # unfamiliar frames. Each familiar one takes half of one back.
END = 20  # familiar frames in a row
KEPT = 20


@dataclass
class _Episode:
    first: int
    last: int  # its newest unfamiliar frame
    id: int = 0  # once it is announced
    peak: float = 0.0
    channels: dict[str, Standing] = field(default_factory=dict)
    ended: bool = False


def _label(episode: _Episode, given: list[LabelEntry], ledger: Ledger) -> str | None:
    """Its answer. Other labels count as one once it has ended, if they leave out none of its frames."""
    own = [each for each in given if each.first <= episode.last and each.last >= episode.first and not each.undone]
    if answers := [each.name for each in own if each.origin == EPISODE]:
        return answers[-1]
    if not episode.ended:
        return None
    informed = (each for each in own if each.instant or each.given >= episode.first)  # and not given in advance
    runs = resolve(informed, episode.first, episode.last)
    whole = runs[-1].name and not any(ledger.count(run.first, run.last) for run in runs if run.name is None)
    return runs[0].name if whole else None


class Episodes:
    """Times are microseconds."""

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._episodes: list[_Episode] = []  # that were announced, oldest first
        self._open: _Episode | None = None
        self._count = 0.0  # towards `START`, and then towards `END`

    @property
    def under_way(self) -> bool:
        """Whether one is open, announced or not."""
        return self._open is not None

    def follow(self, time: int, novelty: float, channels: Callable[[], dict[str, Standing]]) -> None:
        episode = self._open
        if novelty >= 1:
            episode = self._open = episode or _Episode(time, time)
            episode.last, episode.peak = time, max(episode.peak, round(novelty, 2))
            self._count = 0 if episode.id else self._count + 1
            if self._count >= START:
                episode.id, episode.channels, self._count = self._newest_id + 1, channels(), 0
                self._episodes = [*self._episodes[1 - KEPT :], episode]
                self._announce(time, episode)
        elif episode:
            self._count += 1 if episode.id else -0.5
            if not 0 < self._count < END:
                self.end(time)

    def end(self, time: int) -> None:
        episode, self._open, self._count = self._open, None, 0
        if episode and episode.id:
            episode.ended = True
            self._announce(time, episode)

    @property
    def _newest_id(self) -> int:
        return self._episodes[-1].id if self._episodes else 0

    def _announce(self, time: int, episode: _Episode) -> None:
        details = {"episode": episode.id, "channels": episode.channels, "novelty": episode.peak}
        more = {"seconds": round(seconds(episode.last - episode.first), 3)} if episode.ended else {}
        self._emit(
            Event(seconds(time), "unfamiliar_ended" if episode.ended else "unfamiliar_started", None, details | more)
        )

    def span(self, number: str) -> tuple[float, float]:
        """In seconds. `last` is the newest. Raises BadLabel."""
        for episode in self._episodes:
            if str(episode.id) == (str(self._newest_id) if number == "last" else number):
                return seconds(episode.first), seconds(episode.last)
        kept = f"those from {self._episodes[0].id} to {self._newest_id} are" if self._episodes else "none is"
        raise BadLabel("unknown episode", f"there is no episode {number[:20]!r}; {kept} kept")

    def listed(self, ledger: Ledger, show: ShowTime) -> list[EpisodeStatus]:
        if not self._episodes:
            return []
        since = self._episodes[0].first
        given = [each for each in ledger.entries() if each.last >= since and each.origin != BASELINE]
        return [
            {
                "id": each.id,
                "from": show(seconds(each.first)),
                "to": show(seconds(each.last)),
                "ended": each.ended,
                "novelty": each.peak,
                "channels": each.channels,
                "label": _label(each, given, ledger),
            }
            for each in self._episodes
        ]

    def state(self) -> dict[str, Any]:
        waiting = [self._open] if self._open and not self._open.id else []
        return {"episodes": [asdict(each) for each in (*self._episodes, *waiting)], "count": self._count}

    def restore(self, state: dict[str, Any]) -> None:
        episodes, self._count = [_Episode(**each) for each in state["episodes"]], state["count"]
        self._episodes = [each for each in episodes if each.id]
        self._open = next((each for each in episodes if not each.ended), None)
