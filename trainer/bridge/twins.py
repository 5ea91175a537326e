"""Finds, channel by channel, which old sensor a newcomer reads the same quantity as."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trainer.additions import whole
from trainer.bridge import pairs
from trainer.bridge.lines import Line
from trainer.bridge.pairs import FEWEST_PAIRED, Side
from trainer.channels import Conversion, converted_features
from trainer.layout import Ints, kind_of
from trainer.memory.store import Memory
from trainer.numerics.arrays import spread_out
from trainer.numerics.correlation import Doubles, independent
from trainer.series import Series, fit, ratio

MOST_PAIRED = 1024  # frames
MOST_CANDIDATES = 4  # old sensors that are looked at closely, for each newcomer
TWIN_CORRELATION = 0.6  # the correlation from which channels are taken to be twins
REVERSED_CORRELATION = -0.3  # the correlation below which a channel has the other sign
LEVEL_DEVIATIONS = 4.0  # beyond luck, for the levels of a twin that is not proven
# A pair's score is Fisher's z of its correlation, and these on top.
SAME_NAME_BONUS, SAME_UNITS_BONUS = 0.3, 0.7
# Where all follows one load, the best score may only be that of the least noise. So proof takes a lead over the next.
LEAD_OF_A_CHANNEL, LEAD_OF_A_SENSOR = 0.25, 0.6


class _Pair(NamedTuple):
    """A newcomer beside an old sensor."""

    score: float
    lines: list[Line]

    @property
    def ends(self) -> set[str]:
        return {end for line in self.lines for end in (line.old, line.new)}


class _Match(NamedTuple):
    """Two channels, by their places."""

    new: int
    old: int
    conversion: Conversion
    trusted: bool
    proven: bool
    vouched: bool


def find(memory: Memory, students: Mapping[str, int], sources: Collection[str]) -> list[Line]:
    """Each student comes with the first frame that counts. A feature is in one line at most, and the best go first."""
    sensors = memory.layout.sensors
    olds = [name for name in sorted(sources) if name in sensors and kind_of(sensors[name]) == "binned"]
    news = [name for name in sorted(students) if kind_of(sensors[name]) == "binned"] if olds else []
    tried = ((new, old, students[new]) for new in news for old in _candidates(memory, new, olds))
    found = sorted((pair for each in tried if (pair := _compare(memory, *each))), key=lambda each: -each.score)
    lines: list[Line] = []
    taken: set[str] = set()
    for pair in found:
        if taken.isdisjoint(pair.ends):
            own = {line.new for line in pair.lines}
            rivals = (x for x in found if x is not pair and any(line.trusted and line.new in own for line in x.lines))
            leads = all(pair.score >= rival.score + LEAD_OF_A_SENSOR for rival in rivals)
            lines += [line._replace(proven=line.proven and leads, leads=leads) for line in pair.lines]
            taken |= pair.ends
    return lines


def _scores(new: Side, old: Side, likeness: Doubles) -> Doubles:
    z = np.arctanh(np.minimum(likeness, 0.9999))
    return np.asarray(z + SAME_NAME_BONUS * new.same_names(old) + SAME_UNITS_BONUS * new.same_units(old))


def _candidates(memory: Memory, new: str, olds: Sequence[str]) -> list[str]:
    if named := [old for old in olds if whole(old) == memory.layout.sensors[new].replaces]:
        return named
    places = np.flatnonzero(memory.reported([new]) & memory.reported(olds))
    if len(olds) <= MOST_CANDIDATES or len(places) < FEWEST_PAIRED:
        return list(olds)
    places = places[spread_out(len(places), MOST_PAIRED)]
    own = Side.of(memory, new, places)

    def promise(old: str) -> float:
        other = Side.of(memory, old, places)
        return float(_scores(own, other, own.likeness(other)).max(axis=1).mean())

    return sorted(olds, key=promise)[-MOST_CANDIDATES:]


def _paired(memory: Memory, new: str, old: str, since: int) -> Ints:
    """In time order, without the frames at the end in which an unplugged sensor's last reading is repeated."""
    places = np.flatnonzero(memory.reported([new]) & memory.reported([old]) & (memory.kept.serial >= since))
    places = places[np.argsort(memory.kept.serial[places])]
    values = np.nan_to_num(memory.kept.values[places, memory.layout.slices[old]])
    last_change = np.flatnonzero((values[1:] != values[:-1]).any(axis=1)).max(initial=0)
    return np.asarray(places[: max(last_change + 2, len(places) // 2)][-MOST_PAIRED:])


def _compare(memory: Memory, new: str, old: str, since: int) -> _Pair | None:
    places = _paired(memory, new, old, since)
    if len(places) < FEWEST_PAIRED:
        return None
    source, target = memory.layout.sensors[old], memory.layout.sensors[new]
    ours, theirs = Side.of(memory, new, places), Side.of(memory, old, places)
    score, matches = _match(ours, theirs, pairs.typical_by_class(memory, old), named=target.replaces == whole(old))
    lines = [
        Line(old, source.features[start], new, target.features[end], gain, offset, trusted, proven, vouched=word)
        for i, j, change, trusted, proven, word in matches
        for start, end, gain, offset in converted_features(source, theirs.channels[j], target, ours.channels[i], change)
    ]
    return _Pair(score, lines) if lines else None


def _match(ours: Side, theirs: Side, by_class: Doubles, named: bool) -> tuple[float, list[_Match]]:
    """The channels that give a line, and the mean score of all that were matched."""
    new, old, likeness, same = ours.series(), theirs.series(), ours.likeness(theirs), ours.same_names(theirs) > 0
    extents = [Series.of(each, by_class) for each in theirs.channels]
    alike = same.copy()
    for i, j in zip(*same.nonzero(), strict=True):
        alike[i, j] = pairs.read_the_same(new[i], old[j], extents[j], named) and not theirs.explains_better(new[i], j)
    # Whatever the noise in a flat channel correlates with, that must not outweigh its name.
    scores = _scores(ours, theirs, np.maximum(likeness, TWIN_CORRELATION * alike))
    matched = list(_matched(scores))
    own = np.array([likeness[pair] for pair in matched])
    look_alike = named or all(alike[pair] for pair in matched)
    if own.mean() < TWIN_CORRELATION and not look_alike and np.mean(own >= TWIN_CORRELATION) < 0.5:
        return 0.0, []
    frames = sum(independent(new[i].level, old[j].level) for i, j in matched)
    correlated = own.mean() >= TWIN_CORRELATION and own.mean() * np.sqrt(frames) >= LEVEL_DEVIATIONS
    found = []
    for i, j in matched:
        x, y = new[i], old[j]
        sign = -1.0 if pairs.correlation(x.level, y.level) < REVERSED_CORRELATION else 1.0
        together = (
            likeness[i, j] >= TWIN_CORRELATION and pairs.together(x, y, sign) and not theirs.explains_better(x, j)
        )
        measurable = x.deviation * y.deviation > 0 and pairs.paired(x, y)
        if alike[i, j] or (measurable and (correlated or together or (named and same[i, j]))):
            change = fit(y, x, sign * ratio(y.deviation, x.deviation) if together or not alike[i, j] else 1.0)
            change = pairs.no_more_than_shown(change, x, y) if alike[i, j] else change
            leads = scores[i, j] >= np.delete(scores[i], j).max(initial=-np.inf) + LEAD_OF_A_CHANNEL
            # Two flat channels that read the same show nothing: one of them may be broken, and send only noise.
            follows = together or (named and alike[i, j] and pairs.follows_slowly(x, y))
            trusted = bool(together or (look_alike and alike[i, j]))
            vouched = trusted and (named or together or pairs.is_slow(x) or pairs.is_slow(y))
            found.append(_Match(i, j, change, trusted, bool(leads and follows), bool(vouched)))
    # All that follows the load moves together, an ammeter and an accelerometer too. Several channels are no such luck.
    is_like = named or any(same[pair] or ours.same_units(theirs)[pair] for pair in matched)
    if not is_like and sum(each.proven for each in found) < 2:
        found = [each._replace(proven=False) for each in found]
    if 2 * sum(each.trusted for each in found) < len(matched):  # one channel of many may be a twin by chance
        found = [each._replace(trusted=False, proven=False, vouched=False) for each in found]
    return float(np.mean([scores[pair] for pair in matched])), found


def _matched(scores: Doubles) -> Iterator[tuple[int, int]]:
    """Rows with columns, the best first."""
    scores = scores.copy()
    for _ in range(min(scores.shape)):
        row, column = divmod(int(scores.argmax()), scores.shape[1])
        scores[row], scores[:, column] = -np.inf, -np.inf
        yield row, column
