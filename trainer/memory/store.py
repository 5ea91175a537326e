"""The frames that a learner keeps, all in bounded space."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainer.interface import BORROWED, Features, Floats, Sensor
from trainer.layout import Bools, Ints, Layout, rearranged

NO_LABEL = -1
NO_FRAME = -1  # the serial of an empty place in a ring
RECENT_FRAMES, SPARE_FRAMES, KEPT_FRAMES = 4096, 4096, 12288  # frames, while they are narrow
VALUES_PER_FRAME = 1024  # wider frames make the buffers shorter in proportion
SHORTEST_BUFFER = 256
SPARE_STRIDE = 32  # One frame in so many is kept for longer, in case a label comes late.
MOST_HOPS = 2  # translations from one generation to the next. Each loses something, so a frame with more is dropped.


@dataclass
class FrameRows:
    """Frames to train on. Each has a label, or the probabilities that the teacher gave it, or both."""

    serial: Ints  # the frame's number in the stream, or one below NO_FRAME if it was recalled
    stamp: NDArray[np.float64]
    values: Floats
    real: Bools  # for each sensor, whether it reported; its values are otherwise NaN or translated
    label: Ints
    taught: Floats  # all 0 where the teacher gave nothing
    hops: Ints  # how often the frame has been passed on since its last real sensor retired
    carried: Bools  # for each sensor, whether its values come from a twin that had witnessed the frame

    def __len__(self) -> int:
        return len(self.serial)

    def __getitem__(self, index: Any) -> FrameRows:
        return FrameRows(**{name: array[index] for name, array in self.arrays().items()})

    def __add__(self, other: FrameRows) -> FrameRows:
        return FrameRows(
            **{name: np.concatenate([array, getattr(other, name)]) for name, array in self.arrays().items()}
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def witnesses(self) -> Bools:
        return self.real | self.carried

    @property
    def borrowed(self) -> Bools:
        return self.stamp < BORROWED

    @property
    def useful(self) -> Bools:
        return np.asarray((self.label != NO_LABEL) | self.taught.any(axis=1))

    @property
    def targets(self) -> Floats:
        known = np.eye(self.taught.shape[1], dtype=np.float32)[self.label]
        return np.where((self.label != NO_LABEL)[:, None], known, self.taught)


class Ring:
    """The newest frames, kept so that a late label still finds them."""

    def __init__(self, size: int, width: int) -> None:
        self.serial = np.full(size, NO_FRAME, dtype=np.int64)
        self.stamp = np.full(size, np.nan)
        self.values = np.full((size, width), np.nan, dtype=np.float32)
        self.label = np.full(size, NO_LABEL, dtype=np.int64)
        self.wanted = np.zeros(size, dtype=bool)  # worth keeping, and not yet filed
        self.examined = np.zeros(size, dtype=bool)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return vars(self)

    def filled(self) -> dict[str, NDArray[Any]]:
        return {name: array[self.serial >= 0] for name, array in self.arrays().items()}

    def resized(self, size: int, stride: int, source: Layout, target: Layout) -> Ring:
        ring = Ring(size, target.width)
        newest = np.argsort(self.serial, kind="stable")[-size:]
        newest = newest[self.serial[newest] >= 0]
        for name, array in self.arrays().items():
            part = target.take(array[newest], source) if name == "values" else array[newest]
            ring.arrays()[name][self.serial[newest] // stride % size] = part
        return ring


@dataclass
class SavedMemory:
    sensors: list[Sensor]
    classes: tuple[str, ...]
    count: int
    recalled: int
    withdrawn_classes: set[str]
    evicted: NDArray[np.float64]
    kept: FrameRows
    recent: dict[str, NDArray[Any]]  # the filled places of the ring
    spare: dict[str, NDArray[Any]]


class Memory:
    """Every recent frame, a thin sample of older ones, and a class-balanced store of those worth training on."""

    def __init__(self) -> None:
        self.layout = Layout()
        self.classes: tuple[str, ...] = ()
        self.count = 0  # frames observed
        self.recalled = 0  # frames taken in again
        self.recent, self.spare = Ring(RECENT_FRAMES, 0), Ring(SPARE_FRAMES, 0)
        self.kept = self.rows(self.recent, np.arange(0))
        self.withdrawn_classes: set[str] = set()  # classes that a correction or a withdrawal has taken labels from
        self.evicted = np.zeros(0)  # labels of each class that have left the store

    def _size(self, frames: int) -> int:
        return max(SHORTEST_BUFFER, frames * VALUES_PER_FRAME // max(self.layout.width, VALUES_PER_FRAME))

    def change_layout(self, layout: Layout) -> None:
        """Change the columns. Frames with nothing left in them go, as do those translated too many times over."""
        source, kept, self.layout = self.layout, self.kept, layout
        self._resize_rings(source)
        kept.values = layout.take(kept.values, source)
        kept.real = rearranged(kept.real, source.sensors, layout.sensors, False)
        kept.carried = rearranged(kept.carried, source.sensors, layout.sensors, False)
        if source.names - layout.names:
            kept.hops += ~kept.witnesses.any(axis=1)
        present = layout.present(kept.values)
        kept.real &= present
        self._keep((kept.hops <= MOST_HOPS) & present.any(axis=1))

    def _keep(self, rows: NDArray[Any]) -> None:
        gone = np.ones(len(self.kept), dtype=bool)
        gone[rows] = False
        # A recalled frame was counted when it first left.
        labels = self.kept.label[gone & (self.kept.label != NO_LABEL) & (self.kept.serial >= 0)]
        self.evicted += np.bincount(labels, minlength=len(self.classes))
        self.kept = self.kept[rows]

    def discard(self, places: Ints) -> None:
        """Drop these of the kept frames."""
        self._keep(np.delete(np.arange(len(self.kept)), places))

    def teach(self, places: Ints, probabilities: Floats) -> None:
        """Give these of the kept frames the teacher's answers."""
        self.kept.taught[places] = probabilities

    def reported(self, names: Iterable[str]) -> Bools:
        """For each kept frame, whether any of these sensors really reported in it."""
        return np.asarray(self.kept.real[:, self.layout.flags(names)].any(axis=1))

    def witnessed(self, names: Iterable[str]) -> Bools:
        """For each kept frame, whether any of these sensors reported in it, or a twin of one did."""
        return np.asarray(self.kept.witnesses[:, self.layout.flags(names)].any(axis=1))

    def kept_labels(self) -> Ints:
        return np.bincount(self.kept.label[self.kept.label != NO_LABEL], minlength=len(self.classes))

    def borrowed_labels(self) -> Ints:
        """Of the kept ones, those from other machines."""
        kept = self.kept
        return np.bincount(kept.label[kept.borrowed & (kept.label != NO_LABEL)], minlength=len(self.classes))

    def all_labels(self) -> Ints:
        """Labelled frames by class, whether filed yet or not."""
        stores = (self.kept, self.recent, self.spare)
        serial, label = (np.concatenate([getattr(store, key) for store in stores]) for key in ("serial", "label"))
        _, first = np.unique(serial[label != NO_LABEL], return_index=True)
        return np.bincount(label[label != NO_LABEL][first], minlength=len(self.classes))

    @property
    def frequency(self) -> NDArray[np.float64]:
        """How often each class has been labelled."""
        return self.evicted + self.kept_labels()

    @property
    def own_frequency(self) -> NDArray[np.float64]:
        """How often each class has been labelled on this machine."""
        return self.frequency - self.borrowed_labels()

    @property
    def usual(self) -> list[str]:
        """The class that has clearly the most labels, if one has."""
        counts = self.own_frequency
        return [name for name, own in zip(self.classes, counts, strict=True) if np.sum(1.5 * counts >= own) == 1]

    @property
    def seen(self) -> Bools:
        """Which classes have had a label filed."""
        return self.frequency > 0

    def known(self, sensors: Iterable[str]) -> set[str]:
        """The classes that have frames in which any of these sensors has values, real or translated."""
        rows = self.layout.present(self.kept.values)[:, self.layout.flags(sensors)].any(axis=1) & self.kept.useful
        return {self.classes[number] for number in np.unique(self.kept.targets[rows].argmax(axis=1))}

    def stamp(self) -> float:
        """The stamp of the newest frame."""
        return float(self.recent.stamp[(self.count - 1) % len(self.recent.stamp)])

    def add_classes(self, classes: Sequence[str]) -> None:
        """Add the classes that are new. None is ever removed, so a class that returns to the map has lost nothing."""
        wider = tuple(dict.fromkeys([*self.classes, *classes]))
        self.kept.taught = rearranged(self.kept.taught, self.classes, wider, 0)
        self.evicted = rearranged(self.evicted, self.classes, wider, 0)
        self.classes = wider

    def rename(self, old: str, new: str) -> None:
        """Rename a class. If there is a class `new` already, the two become one, in the place of the earlier."""
        names = [new if name == old else name for name in self.classes]
        self.classes = tuple(dict.fromkeys(names))
        self.withdrawn_classes = {new if name == old else name for name in self.withdrawn_classes}
        for store in (self.recent, self.spare, self.kept):
            store.label = self.numbers(names)[store.label]
        self.kept.taught, self.evicted = self.by_class(self.kept.taught, names), self.by_class(self.evicted, names)

    def numbers(self, names: Sequence[str]) -> Ints:
        """A table from labels that are places in `names`, or NO_LABEL, to this memory's labels."""
        return np.array([*map(self.classes.index, names), NO_LABEL])

    def by_class(self, values: NDArray[Any], names: Sequence[str]) -> NDArray[Any]:
        """`values`, whose last axis is named by `names`, summed for each of this memory's classes."""
        return np.asarray(values @ np.eye(len(self.classes), dtype=values.dtype)[self.numbers(names)[:-1]])

    def saved(self) -> SavedMemory:
        """It shares the memory's arrays, so take a snapshot of it."""
        sensors, rings = list(self.layout.sensors.values()), (self.recent.filled(), self.spare.filled())
        return SavedMemory(
            sensors, self.classes, self.count, self.recalled, self.withdrawn_classes, self.evicted, self.kept, *rings
        )

    def load(self, saved: SavedMemory) -> None:
        self.layout, self.classes, self.withdrawn_classes = (
            Layout(saved.sensors),
            saved.classes,
            saved.withdrawn_classes,
        )
        self.count, self.recalled, self.evicted, self.kept = saved.count, saved.recalled, saved.evicted, saved.kept
        self.recent.arrays().update(saved.recent)
        self.spare.arrays().update(saved.spare)
        self._resize_rings(self.layout)

    def _resize_rings(self, source: Layout) -> None:
        self.recent = self.recent.resized(self._size(RECENT_FRAMES), 1, source, self.layout)
        self.spare = self.spare.resized(self._size(SPARE_FRAMES), SPARE_STRIDE, source, self.layout)

    def add(self, stamp: float, features: Features, wanted: bool) -> None:
        self._write(self.recent, self.count, stamp, features, wanted)
        if self.count % SPARE_STRIDE == 0:
            self._write(self.spare, self.count // SPARE_STRIDE, stamp, features, False)
        self.count += 1

    def add_all(self, stamps: NDArray[np.float64], features: Features) -> None:
        """Like `add` for frames that are not wanted, and are fewer than a ring holds."""
        serials, values = (
            self.count + np.arange(len(stamps)),
            np.full((len(stamps), self.layout.width), np.nan, np.float32),
        )
        for name, own in features.items():
            values[:, self.layout.slices[name]] = own
        for ring, stride in ((self.recent, 1), (self.spare, SPARE_STRIDE)):
            rows = slice(-self.count % stride, None, stride)
            places = serials[rows] // stride % len(ring.serial)
            ring.serial[places], ring.stamp[places], ring.values[places] = serials[rows], stamps[rows], values[rows]
            ring.label[places], ring.wanted[places], ring.examined[places] = NO_LABEL, False, False
        self.count += len(stamps)

    def _write(self, ring: Ring, place: int, stamp: float, features: Features, wanted: bool) -> None:
        place %= len(ring.serial)
        ring.serial[place], ring.stamp[place], ring.label[place] = self.count, stamp, NO_LABEL
        ring.wanted[place], ring.examined[place] = wanted, False
        row, slices = ring.values[place], self.layout.slices
        row.fill(np.nan)
        for name, values in features.items():
            row[slices[name]] = values

    def label(self, label: int, first: float, last: float) -> tuple[int, int, int]:
        """Counts the frames that are still here, those whose label this changes, and those trained on with another."""
        ring = self.recent
        newest = (self.count - 1) % len(ring.serial)
        untouched = ring.label[newest] == NO_LABEL != label and not ring.examined[newest]
        if untouched and ring.stamp[newest - 1] < first <= ring.stamp[newest] <= last:
            ring.label[newest], ring.wanted[newest] = label, True  # the usual case, and worth not searching for
            if (self.count - 1) % SPARE_STRIDE == 0:
                self.spare.label[(self.count - 1) // SPARE_STRIDE % len(self.spare.serial)] = label
            return 1, 1, 0
        found: set[int] = set()
        changed: set[int] = set()
        unlearned = 0
        for store in (self.recent, self.spare, self.kept):
            inside = np.flatnonzero((store.stamp >= first) & (store.stamp <= last))
            differs = inside[store.label[inside] != label]
            if isinstance(store, Ring):
                store.wanted[differs] |= label != NO_LABEL
            else:  # only these have been trained on
                before = [number for number in store.label[differs].tolist() if number != NO_LABEL]
                unlearned += len(before)
                self.withdrawn_classes.update(self.classes[number] for number in before)
            store.label[differs] = label
            found.update(store.serial[inside].tolist())
            changed.update(store.serial[differs].tolist())
        return len(found), len(changed), unlearned

    def lacks(self, stamps: NDArray[np.float64]) -> Ints:
        """The places in `stamps` of the frames that are not here, each once and oldest first."""
        own = np.concatenate([store.stamp for store in (self.recent, self.spare, self.kept)])
        distinct, places = np.unique(stamps, return_index=True)
        return np.asarray(places[~np.isin(distinct, own[(own >= distinct[0]) & (own <= distinct[-1])])])

    def recall(self, stamps: NDArray[np.float64], values: Floats) -> None:
        """Put old frames before the kept ones. They stay out of the rings, which are for recent frames."""
        ring = Ring(len(stamps), self.layout.width)
        self.recalled += len(stamps)
        ring.serial, ring.stamp, ring.values = np.arange(len(stamps)) + NO_FRAME - self.recalled, stamps, values
        rows = self.rows(ring, np.arange(len(stamps)))
        self.kept = rows[rows.real.any(axis=1)] + self.kept

    @property
    def overfull(self) -> bool:
        return len(self.kept) > self._size(KEPT_FRAMES)

    def rewrite(self, name: str, start: int, gain: NDArray[Any], offset: NDArray[Any]) -> None:
        """Convert a sensor's values in the frames from number `start` on."""
        span = self.layout.slices[name]
        for store in (self.recent, self.spare, self.kept):
            rows = store.serial >= start
            store.values[rows, span] = store.values[rows, span] * gain + offset

    def rows(self, ring: Ring, places: NDArray[Any]) -> FrameRows:
        values = ring.values[places]
        values[np.isinf(values)] = np.nan
        taught, hops = np.zeros((len(values), len(self.classes)), np.float32), np.zeros(len(values), np.int64)
        real = self.layout.present(values)
        serial, stamp, label = ring.serial[places], ring.stamp[places], ring.label[places]
        return FrameRows(serial, stamp, values, real, label, taught, hops, np.zeros_like(real))

    def since(self, serial: int) -> FrameRows:
        """The recent frames from number `serial` on, oldest first."""
        size = len(self.recent.serial)
        places = np.arange(max(serial, self.count - size, 0), self.count) % size
        return self.rows(self.recent, places[self.recent.serial[places] >= 0])

    def unexamined(self) -> FrameRows:
        """The wanted frames that have been neither trained on nor asked for before, oldest first."""
        ring = self.recent
        places = np.flatnonzero(ring.wanted & ~ring.examined)
        ring.examined[places] = True
        return self.rows(ring, places[np.argsort(ring.serial[places])])

    def merge(self, rows: FrameRows) -> None:
        """Add frames with columns that the store lacks. A frame that is there already gains those."""
        _, new, known = np.intersect1d(rows.serial, self.kept.serial, return_indices=True)
        self.kept.values[known] = np.where(np.isnan(rows.values[new]), self.kept.values[known], rows.values[new])
        self.kept.real[known] |= rows.real[new]
        self.kept.carried[known] |= rows.carried[new]
        self.kept.hops[known] = np.minimum(self.kept.hops[known], rows.hops[new])
        self.kept += rows[np.delete(np.arange(len(rows)), new)]

    def stand_in(self, name: str, original: str) -> None:
        """Give a sensor the history of another that has the same channels."""
        layout = self.layout
        ours, theirs = ([f.removeprefix(n) for f in layout.sensors[n].features] for n in (name, original))
        rows = ~self.reported([name])
        history = self.kept.values[rows, layout.slices[original]]
        self.kept.values[rows, layout.slices[name]] = rearranged(history, theirs, ours, np.nan)
        self.kept.real[:, layout.flags([name])] |= self.kept.witnesses[:, layout.flags([original])]

    def doubt_stand_in(self, name: str, original: str) -> None:
        """Take the history that a sensor has got from another for a mere estimate."""
        self.kept.real[:, self.layout.flags([name])] &= ~self.kept.witnesses[:, self.layout.flags([original])]

    def sightings(self, present: Bools) -> Floats:
        """How many kept frames of each class each sensor has. `present` has a flag for each frame and sensor."""
        kept = self.kept
        known = np.eye(len(self.classes), dtype=np.float32)[kept.targets.argmax(axis=1)] * kept.useful[:, None]
        return np.asarray(present.T.astype(np.float32) @ known)

    def targets_by_sensor(self) -> dict[str, int]:
        """For each sensor, the kept frames that it can be trained on: those that are labelled or taught."""
        counts = self.kept.real[self.kept.useful].sum(axis=0)
        return dict(zip(self.layout.sensors, counts.tolist(), strict=True))

    def labels_by_sensor(self) -> dict[str, int]:
        counts = self.kept.real[self.kept.label != NO_LABEL].sum(axis=0)
        return dict(zip(self.layout.sensors, counts.tolist(), strict=True))

    def file(self) -> None:
        """Move the wanted frames to the store. Has to be called before the ring of recent frames comes round."""
        for ring in (self.recent, self.spare):
            places = np.flatnonzero(ring.wanted)
            if len(places):
                ring.wanted[places] = False
                _, new, known = np.intersect1d(ring.serial[places], self.kept.serial, return_indices=True)
                self.kept.label[known] = ring.label[places[new]]
                fresh = self.rows(ring, np.delete(places, new))
                self.kept += fresh[fresh.real.any(axis=1)]

    def trim(self, random: np.random.Generator, spare: bool) -> None:
        """Drop frames with no target, unless told to `spare` them. Then thin the largest classes, old frames first."""
        kept = self.kept
        useful = kept.useful | spare
        if useful.all() and not self.overfull:
            return
        # Labelled and taught frames are balanced apart, so that a long overlap cannot push out the labels.
        group = 2 * kept.targets.argmax(axis=1) + (kept.label == NO_LABEL)
        age = (self.count - kept.serial) * (1 + 3 * kept.hops) * random.exponential(size=len(kept))
        order = np.lexsort((age, group))
        order = order[useful[order]]
        rank = np.arange(len(order)) - np.searchsorted(group[order], group[order])
        self._keep(np.sort(order[np.argsort(rank, kind="stable")[: self._size(KEPT_FRAMES)]]))
