"""Which of the kept frames count as familiar."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trainer.channels import running_totals
from trainer.layout import Bools, Ints, Layout, rearranged, shared
from trainer.memory.store import NO_LABEL, FrameRows, Memory
from trainer.novelty.fitting import fit
from trainer.novelty.following import JUDGED, Follower, View
from trainer.novelty.learned import Learned
from trainer.novelty.metric import Doubles
from trainer.novelty.reference import HEALTHY, LEARNED, NEWCOMERS_LEVEL, OVERLAP, Reference

FEWEST_FRAMES, MOST_FRAMES = 4, 4096  # frames that a reference is made from
MOST_VALUES, RUN_FRAMES = 1 << 18, 128  # in those frames, as far as that leaves two runs of so many neighbours
ENOUGH_OF_A_CLASS = 30  # measured frames of a class
#: The novelty from which a taught frame is left out, if it is taught as healthy and if as a fault.
STRANGE_NOVELTY = (1.0, 3.0)
NEIGHBOURING_FRAMES, LOOK_BACK = 5, 30  # frames that go with such a one, on each side; and that are checked once more


class Watched(NamedTuple):
    """The sensors that novelty is judged by."""

    sensors: Layout
    teachers: Layout | None  # those that taught the newest frames
    with_newcomers: Layout  # `sensors`, and those that are still being taught


@dataclass
class Familiar:
    """Chooses the frames that count as familiar.

    Labelled frames do. Taught ones do only if they were familiar to the teacher's sensors.
    Otherwise a fault that nobody has named would become normal, just by occurring in an overlap.
    Frames from another machine never do, so they cannot widen what passes as normal here.
    """

    strange: list[int] = field(default_factory=list)  # the numbers of the taught frames that do not count
    checked: int = -1  # the number of the newest taught frame that was checked
    context: list[str] = field(default_factory=list)  # as it was declared
    baseline: list[float] = field(default_factory=list)  # its first and last stamp
    heirs: dict[str, str] = field(default_factory=dict)  # features that have taken over from one of the context

    def inherit_context(self, layout: Layout, twins: Mapping[str, str], newcomers: Collection[str]) -> None:
        """A newcomer's channel is a cause if it replaces one by the map's word, or is the proven twin of one.

        A cause is not watched. So until the overlap is over, it is one only for as long as that proof stands.
        """
        on_trial = set(layout.only(newcomers).features)
        self.heirs = {new: old for new, old in self.heirs.items() if new not in on_trial}
        pairs = list(twins.items())
        for sensor in (each for each in layout.sensors.values() if each.replaces):
            pairs += [(name, f"{sensor.replaces}{name.removeprefix(sensor.name)}") for name in sensor.features]
        self.heirs |= {new: self.heirs.get(old, old) for new, old in pairs if self._role(old)}

    def _role(self, feature: str) -> str | None:
        """Of a channel of the context, the level and how it changes are causes. Other statistics are left out."""
        for name in (feature, self.heirs.get(feature, feature)):
            channel, _, statistic = name.rpartition(".")
            if name in self.context or channel in self.context:
                return (
                    "cause" if name in self.context or statistic in ("mean", "spread", "slope", "rate") else "left out"
                )
        return None

    def doubt(self, memory: Memory, label: int, first: float, last: float) -> None:
        """Before frames get another label, mark as strange what was taught since then as the class that they had."""
        kept = memory.kept
        relabelled = (kept.stamp >= first) & (kept.stamp <= last) & (kept.label != NO_LABEL) & (kept.label != label)
        if relabelled.any():
            since, classes = int(kept.serial[relabelled].min()), kept.taught.argmax(axis=1)
            later = kept.taught.any(axis=1) & (kept.serial >= since) & np.isin(classes, kept.label[relabelled])
            self.strange = np.union1d(self.strange, kept.serial[later]).astype(np.int64).tolist()
            self.checked = min(self.checked, max(since, 0) - 1)

    def references(self, memory: Memory, watched: Watched, healthy: Collection[str]) -> dict[str, Reference]:
        """The references by their kinds. One that has too few frames is left out."""
        kept, layout, teachers = memory.kept, watched.sensors, watched.teachers
        taught = kept.useful & (kept.label == NO_LABEL)
        is_healthy = np.isin(memory.classes, list(healthy))[kept.targets.argmax(axis=1)]
        waiting, by_teachers = taught & (kept.serial > self.checked), {}
        if teachers and (waiting.any() or teachers == layout):
            students = memory.reported(memory.layout.names - teachers.names)
            by_teachers = self._fit_both(memory, teachers, ~(taught & students), is_healthy)
        if waiting.any():
            strange = np.intersect1d(self.strange, kept.serial)
            if teachers and by_teachers:
                strange = np.setdiff1d(strange, kept.serial[waiting & memory.reported(teachers.names)])
            # A student that is watched already may show what its teachers do not.
            watching = not teachers or layout.names - teachers.names
            recent = kept[taught & (kept.serial > self.checked - LOOK_BACK)]
            recent = recent[np.argsort(recent.serial)]
            found = [_strange(memory, by_teachers, recent, healthy)]
            if watching:
                found.append(_strange(memory, self._fit_both(memory, layout, ~waiting, is_healthy), recent, healthy))
            if overlap := self._fit_overlap(memory, watched, is_healthy & ~waiting):
                found.append(_strange_to_newcomers(memory, overlap, layout, recent, healthy))
            self.strange = np.union1d(strange, np.concatenate(found)).astype(np.int64).tolist()
            self.checked = int(recent.serial.max())
        own = (
            by_teachers
            if teachers == layout and by_teachers
            else self._fit_both(memory, layout, kept.useful, is_healthy)
        )
        overlap = self._fit_overlap(memory, watched, is_healthy) if own else None
        return own | ({OVERLAP: overlap} if overlap else {})

    def _fit_both(self, memory: Memory, layout: Layout, allowed: Bools, is_healthy: Bools) -> dict[str, Reference]:
        """Of all these frames, and of the healthy ones. With no other frames, those two are the same object."""
        has_faults = bool((allowed & memory.kept.useful & ~memory.kept.borrowed & ~is_healthy).any())
        learned = self._fit(memory, layout, allowed, has_faults)
        healthy = self._fit(memory, layout, allowed & is_healthy) if has_faults else learned
        return {kind: each for kind, each in ((LEARNED, learned), (HEALTHY, healthy)) if each}

    def _fit_overlap(self, memory: Memory, watched: Watched, allowed: Bools) -> Reference | None:
        newcomers = watched.with_newcomers.names - watched.sensors.names
        allowed = allowed & memory.kept.useful & memory.witnessed(newcomers)
        return self._fit(memory, watched.with_newcomers, allowed) if allowed.sum() >= ENOUGH_OF_A_CLASS else None

    def _fit(self, memory: Memory, layout: Layout, allowed: Bools, has_faults: bool = False) -> Reference | None:
        kept = memory.kept
        allowed = allowed & kept.useful & ((kept.label != NO_LABEL) | ~np.isin(kept.serial, self.strange))
        allowed &= ~kept.borrowed
        places = np.flatnonzero(
            allowed & memory.layout.present(kept.values)[:, memory.layout.flags(layout.names)].any(1)
        )
        places = places[np.argsort(kept.serial[places], kind="stable")]
        if len(places) < FEWEST_FRAMES:
            return None
        classes, witnessed = kept.targets[places].argmax(axis=1), _witnessed(memory, layout, places)
        # Estimates come from all taught frames, the strange ones too. So they give way where there is enough else.
        hidden = ~witnessed & (np.bincount(classes, witnessed.all(axis=1))[classes] >= ENOUGH_OF_A_CLASS)[:, None]
        chosen = np.flatnonzero(~hidden.all(axis=1))
        first, last = self.baseline or (np.inf, np.inf)
        vouched = (kept.label != NO_LABEL) & ((kept.stamp < first) | (kept.stamp > last))
        count, most = (
            _count(kept.serial[places[chosen]]),
            int(np.clip(MOST_VALUES // layout.width, 2 * RUN_FRAMES, MOST_FRAMES)),
        )
        chosen = chosen[_thinned((2 * classes + vouched[places])[chosen], most)]
        places, classes, measured = places[chosen], classes[chosen], witnessed[chosen].all(axis=1)
        measured |= measured.sum() < FEWEST_FRAMES
        values = layout.take(kept.values[places], memory.layout)
        for columns, rows in zip(layout.slices.values(), hidden[chosen].T, strict=True):
            values[rows, columns] = np.nan
        roles = np.array([self._role(name) for name in layout.features], object)
        for column in np.flatnonzero(roles == "cause"):  # Frames that lack a cause say nothing of its effects.
            if np.count_nonzero((has := ~np.isnan(values[:, column])) & measured) < ENOUGH_OF_A_CLASS:
                roles[column] = "left out"
            else:
                values, places, classes, measured = values[has], places[has], classes[has], measured[has]
        used = ~np.isnan(values[measured]).all(axis=0) & ~running_totals(layout) & (roles != "left out")
        if not (used & (roles != "cause")).any():
            return None
        names, serials = np.array(layout.features), kept.serial[places]
        carried = kept.carried[places][:, shared(memory.layout.sensors, layout.slices)[0]][:, layout.owner]
        gaps = np.diff(serials, prepend=serials[0])
        learned = Learned(values[:, used], classes, measured, vouched[places], carried[:, used], gaps, count)
        return fit(names[used].tolist(), learned, names[roles == "cause"].tolist(), has_faults)


def _count(serials: Ints) -> int:
    """How many frames these stand for. The store may have thinned them, and a long gap lies between two labels."""
    gaps = np.diff(serials, prepend=serials[0] - 1)
    return int(np.minimum(gaps, 8 * np.median(gaps)).sum())


def _witnessed(memory: Memory, layout: Layout, places: Ints) -> Bools:
    """For each of these frames and of the layout's sensors: whether it was measured, or carried from a twin."""
    return np.asarray(memory.kept.witnesses[places][:, shared(memory.layout.sensors, layout.slices)[0]])


def _thinned(groups: Ints, most: int) -> Ints:
    """As many frames of each group, in runs of neighbours, which show how long a deviation lasts."""
    members = [np.flatnonzero(groups == number) for number in np.unique(groups)]
    each, chosen = max(most // len(members), RUN_FRAMES // 2), []
    for own in members:
        run = min(RUN_FRAMES, each // 8)
        starts = np.linspace(0, len(own) - run, each // run).astype(np.int64)
        chosen.append(own if len(own) <= each else own[np.unique(starts[:, None] + np.arange(run))])
    return np.sort(np.concatenate(chosen))


def _strange(memory: Memory, references: dict[str, Reference], rows: FrameRows, healthy: Collection[str]) -> Ints:
    """The numbers of the frames that are unlike the class that they were taught."""
    novel = np.zeros(len(rows), bool)
    if learned := references.get(LEARNED):
        calm = np.isin(memory.classes, list(healthy or memory.usual)) | (len(learned.states.of_classes) == 1)
        novelty = _novelty(memory, learned, rows)
        own = references.get(HEALTHY, learned)
        as_healthy = novelty if own is learned else _novelty(memory, own, rows)
        novel = np.where(
            calm[rows.taught.argmax(axis=1)], as_healthy >= STRANGE_NOVELTY[0], novelty >= STRANGE_NOVELTY[1]
        )
    return _with_neighbours(rows, novel)


def _strange_to_newcomers(
    memory: Memory, overlap: Reference, old: Layout, rows: FrameRows, healthy: Collection[str]
) -> Ints:
    """Those in which the newcomers read as never before, although the old sensors read as earlier in the overlap."""
    values = rearranged(rows.values, memory.layout.features, overlap.features, np.nan)
    without = np.where(np.isin(overlap.features, old.features), values, np.float32("nan"))
    together, alone = (overlap.compare(each).novelty[:, 0] for each in (values, without))
    as_healthy = np.isin(memory.classes, list(healthy))[rows.taught.argmax(axis=1)]
    return _with_neighbours(rows, as_healthy & (together >= NEWCOMERS_LEVEL) & (alone < 1))


def _novelty(memory: Memory, reference: Reference, rows: FrameRows) -> Doubles:
    """A frame that cannot be judged counts as one at the alarm level."""
    values = rearranged(rows.values, memory.layout.features, reference.features, np.nan)
    view = View.of(reference.rules, ~np.isnan(values).all(axis=0))
    followed = Follower.of(len(reference.features)).follow(reference.compare(values), view)
    return np.where(np.equal(followed.doubts, JUDGED), followed.novelties, 1)


def _with_neighbours(rows: FrameRows, novel: Bools) -> Ints:
    """The numbers of the novel frames and their neighbours. One missed frame would make its whole fault familiar."""
    return np.intersect1d(
        rows.serial, rows.serial[novel][:, None] + np.arange(-NEIGHBOURING_FRAMES, NEIGHBOURING_FRAMES + 1)
    )
