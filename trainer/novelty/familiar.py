"""Which of the kept frames count as familiar."""

from __future__ import annotations

import numpy as np

from trainer.channels import running_totals
from trainer.interface import HEALTHY
from trainer.layout import Bools, Ints, Layout, rearranged, shared
from trainer.memory.store import NO_LABEL, FrameRows, Memory
from trainer.novelty.fitting import fit
from trainer.novelty.lasting import Lasting
from trainer.novelty.reference import Reference
from trainer.numerics.arrays import spread_out
from trainer.stored import Stored, keys

FEWEST, MOST = 4, 4096  # frames that a reference is made from
ENOUGH = 30  # measured frames of a class
#: The novelty from which a taught frame is left out, if it is taught as healthy and if as a fault.
STRANGE = (1.0, 3.0)
BESIDE, LOOK_BACK = 5, 30  # frames that go with such a one, on each side; and that are checked once more


class Familiar(Stored):
    """Labelled frames do. Taught ones do only if they were familiar to the teacher's sensors.

    Otherwise a fault that nobody has named would become normal, just by occurring in an overlap.
    Frames from another machine never do, so they cannot widen what passes as normal here.
    """

    KEYS = keys(strange="strange_frames", checked="checked_for_novelty")

    def __init__(self) -> None:
        self.strange: list[int] = []  # frame numbers
        self.checked = -1

    def doubt(self, memory: Memory, label: int, first: float, last: float) -> None:
        """Before frames get another label: what was taught since then may have been familiar only by the old one."""
        kept = memory.kept
        disowned = (kept.stamp >= first) & (kept.stamp <= last) & (kept.label != NO_LABEL) & (kept.label != label)
        if disowned.any():
            since, classes = int(kept.serial[disowned].min()), kept.taught.argmax(axis=1)
            later = kept.taught.any(axis=1) & (kept.serial >= since) & np.isin(classes, kept.label[disowned])
            self.strange = np.union1d(self.strange, kept.serial[later]).astype(np.int64).tolist()
            self.checked = min(self.checked, max(since, 0) - 1)

    def reference(self, memory: Memory, layout: Layout, teachers: Layout | None) -> Reference | None:
        """For the sensors in `layout`. `teachers` are those that taught the newest frames."""
        kept = memory.kept
        taught = kept.useful & (kept.label == NO_LABEL)
        waiting, by_teachers = taught & (kept.serial > self.checked), None
        if teachers and (waiting.any() or teachers == layout):
            students = memory.reported(memory.layout.names - teachers.names)
            by_teachers = self._fit(memory, teachers, ~(taught & students))
        if waiting.any():
            strange = np.intersect1d(self.strange, kept.serial)
            if teachers and by_teachers:
                strange = np.setdiff1d(strange, kept.serial[waiting & memory.reported(teachers.names)])
            # A student that is watched already may show what its teachers do not.
            watching = self._fit(memory, layout, ~waiting) if not teachers or layout.names - teachers.names else None
            recent = kept[taught & (kept.serial > self.checked - LOOK_BACK)]
            for judge in filter(None, (by_teachers, watching)):
                strange = np.union1d(strange, _strange(memory, judge, recent[np.argsort(recent.serial)]))
            self.strange, self.checked = strange.astype(np.int64).tolist(), int(recent.serial.max())
        return by_teachers if teachers == layout and by_teachers else self._fit(memory, layout, kept.useful)

    def _fit(self, memory: Memory, layout: Layout, allowed: Bools) -> Reference | None:
        kept = memory.kept
        allowed = allowed & kept.useful & ((kept.label != NO_LABEL) | ~np.isin(kept.serial, self.strange))
        allowed &= ~kept.borrowed
        places = np.flatnonzero(
            allowed & memory.layout.present(kept.values)[:, memory.layout.flags(layout.names)].any(1)
        )
        places = places[np.argsort(kept.serial[places], kind="stable")]
        if len(places) < FEWEST:
            return None
        classes, witnessed = kept.targets[places].argmax(axis=1), _witnessed(memory, layout, places)
        # Estimates come from all taught frames, the strange ones too. So they give way where there is enough else.
        hidden = ~witnessed & (np.bincount(classes, witnessed.all(axis=1))[classes] >= ENOUGH)[:, None]
        chosen = np.flatnonzero(~hidden.all(axis=1))
        chosen = chosen[_thinned(classes[chosen])]
        places, classes, measured = places[chosen], classes[chosen], witnessed[chosen].all(axis=1)
        measured |= measured.sum() < FEWEST
        values = layout.take(kept.values[places], memory.layout)
        for columns, rows in zip(layout.slices.values(), hidden[chosen].T, strict=True):
            values[rows, columns] = np.nan
        used = ~np.isnan(values[measured]).all(axis=0) & ~running_totals(layout)
        if not used.any():
            return None
        features = np.array(layout.features)[used].tolist()
        return fit(features, values[:, used], classes, kept.serial[places], measured)


def _witnessed(memory: Memory, layout: Layout, places: Ints) -> Bools:
    """For each of these frames and of the layout's sensors: whether it was measured, or carried from a twin."""
    return np.asarray(memory.kept.witnesses[places][:, shared(memory.layout.sensors, layout.slices)[0]])


def _thinned(classes: Ints) -> Ints:
    members = [np.flatnonzero(classes == number) for number in np.unique(classes)]
    return np.sort(np.concatenate([own[spread_out(len(own), max(MOST // len(members), 64))] for own in members]))


def _strange(memory: Memory, reference: Reference, rows: FrameRows) -> Ints:
    """The numbers of the frames. A single one that is missed would make its whole fault familiar."""
    compared = reference.compare(rearranged(rows.values, memory.layout.features, reference.features, np.nan))
    lasting, pairs = Lasting(len(reference.features)), zip(compared.deviation, compared.ambiguity[:, 0], strict=True)
    novelty = np.array([lasting.follow(deviation, ambiguity, reference.lasting) for deviation, ambiguity in pairs])
    healthy = [name in memory.usual or name.lower() in HEALTHY or reference.classes == 1 for name in memory.classes]
    novel = rows.serial[novelty >= np.where(healthy, *STRANGE)[rows.taught.argmax(axis=1)]]
    return np.intersect1d(rows.serial, novel[:, None] + np.arange(-BESIDE, BESIDE + 1))
