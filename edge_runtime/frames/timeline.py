"""Puts readings, deaths, frames and labels in one order, whether they come one by one or in batches.

At one instant the order is: readings, deaths, a change of generation, the frame, labels.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from edge_runtime.common.micros import LONG_AGO, NEVER, micros, next_multiple, seconds
from edge_runtime.frames.sheet import Sheet
from edge_runtime.readings.batches import items
from edge_runtime.readings.intakes import Intakes
from edge_runtime.readings.liveness import Liveness
from edge_runtime.readings.window import Window
from edge_runtime.records import Event
from edge_runtime.sensor_map import SensorMap
from sensor_adapters.readings import Availability, Batch, Block, Item, Label, Reading
from sensor_adapters.rejects import Rejects
from trainer.interface import Features, State

LONGEST_GAP = 1_000_000  # frames that one gap between readings is filled with, at most
SHORTEST_STRETCH, LONGEST_STRETCH = 64, 2048  # frames that are tried. What follows an early end is work lost.
WORTH_A_SHEET = 12  # frames times sensors
LONGEST_WAIT = 128  # frames that are made one by one, after stretches that came to little


class LabelQueue(Protocol):
    due: int

    def add(self, label: Label) -> None: ...

    def release(self, time: int) -> None: ...


class FrameStretch(Protocol):
    done: int

    @property
    def is_over(self) -> bool: ...

    def make(self, until: int) -> int | None: ...

    def close(self) -> None: ...


class FrameTaker(Protocol):
    def take(self, time: int, features: Features) -> None: ...

    def may_stretch(self, first: int) -> bool: ...

    def stretch(self, sheet: Sheet) -> FrameStretch | None: ...


class Timeline:
    """Times are microseconds. `learn` is called at the end of each instant that had a frame or a label."""

    flow: FrameTaker  # to be set before anything is fed

    def __init__(
        self,
        sensor_map: SensorMap,
        labels: LabelQueue,
        on_event: Callable[[Event], None],
        learn: Callable[[], None],
        rejects: Rejects,
    ) -> None:
        self.liveness = Liveness(sensor_map, self._on_liveness)
        self.intakes = Intakes(sensor_map, rejects)
        self.now = LONG_AGO
        self._labels, self._on_event, self._rejects = labels, on_event, rejects
        self._learn = learn
        self._closed = LONG_AGO  # all that was due up to here has happened
        self._next_frame = NEVER
        self._in_message: set[str] = set()  # with `every: message`, the sensors of the frame that is still open
        self._given = LONG_AGO  # the time that the last reading came with
        self._made = LONG_AGO  # the last frame
        self._reach = SHORTEST_STRETCH
        self._wait = self._waited = 0  # frames before the next try of a stretch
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
        return min(self.liveness.deadline, self._next_frame, self._labels.due)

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
        if intake.add(time, row, count):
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
            for first, _, last in intake.extend(rows, self._closed):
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
        late = batch.labels and micros(batch.labels[0].time) <= self._closed
        if not self._every or late or self._has_gap(batch):
            for item in items(batch):
                self.feed(item)
            return
        for label in batch.labels:
            self._labels.add(label)
        times = np.maximum.accumulate(np.maximum(np.rint(batch.times * 1e6).astype(np.int64), self._closed + 1))
        # The buffers take the whole batch at once, and liveness needs only the ends of each unbroken run of readings.
        runs, end = [], LONG_AGO
        for order, (name, intake, rows) in enumerate(self.intakes.of_batch(batch, times)):
            runs += [(first, row, order, name, last) for first, row, last in intake.extend(rows, self._closed)]
            end = max(end, rows.times.item(-1))
        for first, _, _, name, last in sorted(runs):
            if not self.liveness.outlives(name, first):  # The frames that are due can wait, and join the batch's own.
                self._arrive(first)
            self._hear(name, first, last)
        if end > LONG_AGO:
            self._arrive(end)

    def advance(self, limit: int) -> None:
        """Let everything happen that is due up to and including `limit`."""
        while (time := self.deadline) <= limit:
            self.now = max(time, self.now)
            if time == self.liveness.deadline:
                self.liveness.expire(self.now)
                continue
            if time == self._next_frame:
                if self._make_stretch(limit):
                    continue
                self._make_frame(time)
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

    def _has_gap(self, batch: Batch) -> bool:
        times = batch.times if self.now == LONG_AGO else np.append(seconds(self.now), batch.times)
        return bool((np.diff(times) > seconds(self._longest_gap)).any())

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
        if time == self._labels.due:
            self._labels.release(time)
        self._learn()

    def _make_stretch(self, limit: int) -> bool:
        """Several of the frames up to `limit` at once, or one of many sensors. False if it has made none."""
        first, every, online = self._next_frame, self._every, self.liveness.online
        if not every or self._made != first - every or self._waited < self._wait:
            return False
        if self.liveness.deadline <= limit:
            self.liveness.refresh()  # Its deadline may be one that readings have put off since.
        count = min((min(limit, self.liveness.deadline - 1) - first) // every + 1, self._reach)
        if count * len(online) < WORTH_A_SHEET or not self.flow.may_stretch(first):
            return False
        window = self._map.task.window
        sheet = Sheet(
            {name: self.intakes[name] for name in online}, first, every, count, micros(window) if window else None
        )
        done = self._play(stretch, every) if sheet.length and (stretch := self.flow.stretch(sheet)) else 0
        sheet.close(done)
        self._reach = min(max(2 * (done if done < count else self._reach), SHORTEST_STRETCH), LONGEST_STRETCH)
        paid = done * len(online) >= WORTH_A_SHEET
        self._wait, self._waited = 0 if paid else min(2 * self._wait + 1, LONGEST_WAIT), 0
        return done > 0

    def _play(self, stretch: FrameStretch, every: int) -> int:
        while not stretch.is_over:
            if (time := self._labels.due) >= self._next_frame:
                if (made := stretch.make(time)) is None:
                    break
                time, self._made, self._next_frame = made, made, made + every
            self.now = max(time, self.now)
            self._end_instant(time)
        stretch.close()
        return stretch.done

    def _make_frame(self, time: int) -> None:
        online, self._made, self._waited = self.liveness.online, time, self._waited + 1
        # In an outage no frame is due until the next reading, however long that takes.
        self._next_frame = time + self._every if self._every and online else NEVER
        self._in_message.clear()
        features = {}
        for name in online:
            counters, used = self.intakes[name].derived.news(time)
            if counters:
                self._on_event(Event(seconds(time), "counter_found", name, {"channels": counters, "used": used}))
            if (values := self.intakes[name].features(time)) is not None:
                features[name] = values
            if isinstance(buffer := self.intakes[name].buffer, Window) and buffer.rate_changes:
                _, change = buffer.rate_changes.pop()
                self._on_event(Event(seconds(time), "rate_changed", name, change))
        if features:
            self.flow.take(time, features)

    def _on_liveness(self, event: Event) -> None:
        if event.event == "sensor_dead" and event.sensor is not None:
            intake = self.intakes.get(event.sensor)
            if intake and intake.timeout < NEVER:
                intake.forget(micros(event.time))
        self._on_event(event)

    def state(self) -> State:
        clock = {"times": [self.now, self._closed, self._next_frame], "in_message": sorted(self._in_message)}
        liveness = State({}, self.liveness.state())
        return State.join({"clock": State({}, clock), "liveness": liveness, "intakes": self.intakes.state(self.now)})

    def restore(self, state: State) -> None:
        self.now, self._closed, self._next_frame = state.meta["clock"]["times"]
        self._in_message = set(state.meta["clock"]["in_message"])
        self.liveness.restore(state.meta["liveness"])
        self.intakes.restore(state.part("intakes"))
        self.configure(self._map)
