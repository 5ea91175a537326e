"""Runs of unfamiliar frames, each of which is announced once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from edge_runtime.common.micros import seconds
from edge_runtime.labels.limits import BadLabel
from edge_runtime.records import Event, ShowTime, Standing
from edge_runtime.status.snapshot import EpisodeStatus
from edge_runtime.store.ledger import LabelEntry, Ledger
from edge_runtime.store.ledger.entries import BASELINE, EPISODE, resolve
from trainer.saving import Unsaved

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
    whole = runs[-1].name and not any(ledger.kept.count(run.first, run.last) for run in runs if run.name is None)
    return runs[0].name if whole else None


@dataclass
class Episodes:
    """The open episode and the last few before it. Times are microseconds."""

    _emit: Unsaved[Callable[[Event], None]]
    _announced: list[_Episode] = field(default_factory=list)  # oldest first
    _unannounced: _Episode | None = None  # an open one that is still too short
    _count: float = 0.0  # towards `START`, and then towards `END`

    @property
    def _open(self) -> _Episode | None:
        if self._announced and not self._announced[-1].ended:
            return self._announced[-1]
        return self._unannounced

    @property
    def under_way(self) -> bool:
        """Whether one is open, announced or not."""
        return self._open is not None

    def follow(self, time: int, novelty: float, channels: Callable[[], dict[str, Standing]]) -> None:
        episode = self._open
        if novelty >= 1:
            if episode is None:
                episode = self._unannounced = _Episode(time, time)
            episode.last, episode.peak = time, max(episode.peak, round(novelty, 2))
            self._count = 0 if episode.id else self._count + 1
            if self._count >= START:
                episode.id, episode.channels, self._count = self._newest_id + 1, channels(), 0
                self._announced, self._unannounced = [*self._announced[1 - KEPT :], episode], None
                self._announce(time, episode)
        elif episode:
            self._count += 1 if episode.id else -0.5
            if not 0 < self._count < END:
                self.end(time)

    def end(self, time: int) -> None:
        episode, self._unannounced, self._count = self._open, None, 0
        if episode and episode.id:
            episode.ended = True
            self._announce(time, episode)

    @property
    def _newest_id(self) -> int:
        return self._announced[-1].id if self._announced else 0

    def _announce(self, time: int, episode: _Episode) -> None:
        details = {"episode": episode.id, "channels": episode.channels, "novelty": episode.peak}
        more = {"seconds": round(seconds(episode.last - episode.first), 3)} if episode.ended else {}
        self._emit(
            Event(seconds(time), "unfamiliar_ended" if episode.ended else "unfamiliar_started", None, details | more)
        )

    def span(self, number: str) -> tuple[float, float]:
        """In seconds. `last` is the newest. Raises BadLabel."""
        for episode in self._announced:
            if str(episode.id) == (str(self._newest_id) if number == "last" else number):
                return seconds(episode.first), seconds(episode.last)
        kept = f"those from {self._announced[0].id} to {self._newest_id} are" if self._announced else "none is"
        raise BadLabel("unknown episode", f"there is no episode {number[:20]!r}; {kept} kept")

    def listed(self, ledger: Ledger, show: ShowTime) -> list[EpisodeStatus]:
        if not self._announced:
            return []
        since = self._announced[0].first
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
            for each in self._announced
        ]
