"""Puts readings, deaths, frames and labels in one order, whether they come one by one or in batches.

At one instant the order is: readings, deaths, a change of generation, the frame, labels.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER, micros, next_multiple, seconds
from edge_runtime.features.extractor import Times
from edge_runtime.frames.block import MOST_FRAMES, FrameBlock, make_block
from edge_runtime.readings.batches import items
from edge_runtime.readings.intakes import Intakes
from edge_runtime.readings.liveness import Liveness
from edge_runtime.records import Event
from edge_runtime.sensor_map import SensorMap
from sensor_adapters.readings import Availability, Batch, Block, Item, Label, Reading
from sensor_adapters.rejects import Rejects

LONGEST_GAP = 1_000_000  # frames that one gap between readings is filled with, at most


class LabelQueue(Protocol):
    due: int

    def add(self, label: Label) -> None: ...

    def release(self, time: int) -> None: ...


@dataclass(init=False)
class Timeline:
    """The pipeline's clock: it makes each block of frames when that is due. Times are microseconds.

    `take` gets each block, and yields how many of its frames are done whenever labels and the learner need a turn.
    `learn` is called at the end of each such instant, of each that had a label, and at the time that `timer` gives.
    """

    liveness: Liveness
    now: int
    _closed: int  # all that was due up to here has happened
    _next_frame: int
    _in_message: set[str]  # with `every: message`, the sensors of the frame that is still open

    def __init__(
        self,
        sensor_map: SensorMap,
        labels: LabelQueue,
        on_event: Callable[[Event], None],
        take: Callable[[FrameBlock], Iterator[int]],
        learn: Callable[[], None],
        timer: Callable[[], int],
        rejects: Rejects,
    ) -> None:
        self.liveness = Liveness(sensor_map, self._on_liveness)
        self.intakes = Intakes(sensor_map, rejects)
        self.now = LONG_AGO
        self._labels, self._on_event, self._rejects = labels, on_event, rejects
        self._take, self._learn, self._timer = take, learn, timer
        self._closed, self._next_frame, self._in_message = LONG_AGO, NEVER, set()
        self._given = LONG_AGO  # the time that the last reading came with
        self._messages: list[int] = []  # with `every: message`, the times of a batch's frames after the next one
        self.configure(sensor_map)

    def configure(self, sensor_map: SensorMap) -> None:
        kept = self.intakes.state(self.now)
        self._map, self.intakes = sensor_map, Intakes(sensor_map, self._rejects)
        self.intakes.restore(kept)
        self._every = None if sensor_map.task.every == "message" else micros(sensor_map.task.every)
        self._longest_gap = LONGEST_GAP * (self._every or 0)
        self.liveness.configure(sensor_map, self.now)
        if self._every:
            self._next_frame = next_multiple(self._closed + 1, self._every) if self.liveness.online else NEVER
        elif not self._in_message:
            self._next_frame = NEVER

    @property
    def deadline(self) -> int:
        return min(self.liveness.deadline, self._next_frame, self._labels.due, self._timer())

    def feed(self, item: Item) -> Item:
        if isinstance(item, Block):
            return self._take_block(item)
        given = micros(item.time)
        time = max(given, self._closed + 1)
        if isinstance(item, Label):
            # A label that came with a message stays with it, where that message had to be moved.
            stays = item.start is not None or time == given or (given == self._given and bool(self._in_message))
            item = item._replace(time=seconds(time), start=item.start if stays else item.time)
            self._labels.add(item)
            return item
        self._skip_gap(time)
        if isinstance(item, Reading):
            time = self._take_reading(item, time)
            self._given = given
        else:
            self._take_availability(item, time)
        return item if time == given else item._replace(time=seconds(time))

    def _take_reading(self, reading: Reading, time: int) -> int:
        name = reading.sensor
        intake = self.intakes.find(name)
        if intake is None:
            return time
        row, count = intake.row(reading.values)
        if not count:
            return time
        if name in self._in_message and time == self._next_frame:
            time += 1  # a sensor's second message at one time still makes a frame of its own
        self._arrive(time)
        if intake.add(time, row):
            self._hear(name, time, time)
            if not self._every:
                self._next_frame = time
                self._in_message.add(name)
        return time

    def _take_block(self, block: Block) -> Block:
        times = block.micros
        first, last = int(times[0]), int(times[-1])
        if not self._every or last - first > self._longest_gap:
            return block.at(np.array([micros(self.feed(reading).time) for reading in block.readings()]))
        self._given = last
        if first <= self._closed:
            times = np.maximum(times, first := self._closed + 1)
            block = block.at(times)
        self._skip_gap(first)
        if taken := self.intakes.of_block(block, times):
            intake, rows = taken
            for first, _, last in intake.extend(rows, self._closed).spells(intake.timeout):
                self._arrive(first)
                self._hear(block.sensor, first, last)
            self._arrive(int(rows.times[-1]))
        return block

    def _take_availability(self, word: Availability, time: int) -> None:
        self._arrive(time)
        intake = self.intakes.get(word.sensor)
        if not word.online:
            self.liveness.lost(word.sensor, time)
        elif intake and intake.timeout == NEVER and self.liveness.knows(word.sensor):
            self._hear(word.sensor, time, time)  # any other sensor has to prove it with a reading

    def feed_batch(self, batch: Batch) -> None:
        given = np.rint(batch.times * 1e6).astype(np.int64)
        if not self._may_take_whole(batch, given):
            for item in items(batch):
                self.feed(item)
            return
        for label in batch.labels:
            self._labels.add(label)
        times = np.maximum.accumulate(np.maximum(given, self._closed + 1))
        if not self._every and len(filled := times[~np.isnan(batch.values).all(axis=1)]):
            self._arrive(filled.item(0))  # which makes the frame that is still open
        # The buffers take the whole batch at once, and liveness needs only the ends of each unbroken run of readings.
        spells, heard, end = [], {}, LONG_AGO
        for order, (name, intake, rows) in enumerate(self.intakes.of_batch(batch, times)):
            heard[name] = alive = intake.extend(rows, self._closed)
            spells += [(first, row, order, name, last) for first, row, last in alive.spells(intake.timeout)]
            end = max(end, rows.times.item(-1))
        if spells and not self._every:
            self._next_frame, *self._messages = np.unique(np.concatenate([x.times for x in heard.values()])).tolist()
        for first, _, _, name, last in sorted(spells):
            if not self.liveness.outlives(name, first):  # The frames that are due can wait, and join the batch's own.
                self._arrive(first)
            self._hear(name, first, last)
        if end > LONG_AGO:
            self._arrive(end)
        if spells and not self._every:
            self._given, self._in_message = end, {name for name, rows in heard.items() if end in rows.times[-1:]}

    def _may_take_whole(self, batch: Batch, times: Times) -> bool:
        """Otherwise some of its items have to be moved in time, or to wait for their turn."""
        if batch.labels and micros(batch.labels[0].time) <= self._closed:
            return False
        if self._every:
            gaps = np.diff(times) if self.now == LONG_AGO else np.diff(times, prepend=self.now)
            return not (gaps > self._longest_gap).any()
        names_classes = batch.labels and not self._map.task.classes  # which the frames before must not know of
        return not names_classes and bool((np.diff(times, prepend=max(self.now, self._closed)) > 0).all())

    def advance(self, limit: int) -> None:
        """Let everything happen that is due up to and including `limit`."""
        while (time := self.deadline) <= limit:
            self.now = max(time, self.now)
            if time == self.liveness.deadline:
                self.liveness.expire(self.now)
                continue
            if time == self._next_frame:
                self._play(self._make_block(limit))
            else:
                self._end_instant(time)
        if limit > self._closed:
            self._closed, self.now = limit, max(limit, self.now)

    def resume(self, now: int) -> None:
        """Go on at `now` after a time in which nobody was listening."""
        if self.now == LONG_AGO or now <= self.now:
            return
        self.advance(self.now)
        for intake in self.intakes.values():  # One that reports only on change may have done so meanwhile.
            intake.forget(now)
        self.liveness.fall_behind(frozenset())
        self.liveness.resume(self.now, now)
        self._closed, self.now = now - 1, now
        self._next_frame = next_multiple(now, self._every) if self._every and self.liveness.online else NEVER

    def _skip_gap(self, time: int) -> None:
        """A sensor that never times out would have frames made all the way from a wrong date to the right one."""
        if not self._every or time - self.now <= self._longest_gap:
            return
        self.advance(self.now)
        if any(death - self.now > self._longest_gap for death in self.liveness.deaths().values()):
            self._rejects.add("readings", "a gap too long to fill with frames", f"{seconds(time - self.now):.0f} s")
            self._next_frame = next_multiple(time, self._every)

    def _arrive(self, time: int) -> None:
        self.advance(time - 1)
        self.now = time

    def _hear(self, name: str, time: int, until: int) -> None:
        self.liveness.heard(name, time, until)
        if self._every and self._next_frame == NEVER:
            self._next_frame = next_multiple(time, self._every)

    def _end_instant(self, time: int) -> None:
        self.now = max(time, self.now)
        if time >= self._labels.due:
            self._labels.release(time)
        self._learn()

    def _make_block(self, limit: int) -> FrameBlock:
        """Of the frames that are due up to `limit`, and before any sensor dies."""
        if self.liveness.deadline <= limit:
            self.liveness.refresh()  # Its deadline may be one that readings have put off since.
        first, every, online = self._next_frame, self._every, self.liveness.online
        last = min(limit, self.liveness.deadline - 1)
        if every:
            times = list(range(first, last + 1, every)[: MOST_FRAMES if online else 1])
        else:
            times = [first, *self._messages[: min(bisect_right(self._messages, last), MOST_FRAMES - 1)]]
        block = make_block({name: self.intakes[name] for name in online}, times, first - (every or 1), self._on_event)
        if every:  # In an outage no frame is due until the next reading, however long that takes.
            self._next_frame = block.times[-1] + every if online else NEVER
        else:
            self._next_frame, *self._messages = self._messages[len(block.times) - 1 :] or [NEVER]
        self._in_message.clear()
        return block

    def _play(self, block: FrameBlock) -> None:
        for done in self._take(block):
            self._end_instant(block.times[done - 1])
            while done < len(block.times) and self._labels.due < block.times[done]:
                self._end_instant(self._labels.due)

    def _on_liveness(self, event: Event) -> None:
        if event.event == "sensor_dead" and event.sensor is not None:
            intake = self.intakes.get(event.sensor)
            if intake and intake.timeout < NEVER:
                intake.forget(micros(event.time))
        self._on_event(event)
