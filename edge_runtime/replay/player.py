"""The replay itself."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from edge_runtime.link import PipelineMessage
from edge_runtime.pipeline import Pipeline
from edge_runtime.pipeline.persistence import map_for, restore_runtime
from edge_runtime.recording import Entry, Mark
from edge_runtime.records import Event, Outcome, Record, iso_time
from edge_runtime.replay.observers import Observer, listening
from edge_runtime.replay.pacing import Pace, Remainder, entries, steps
from edge_runtime.sensor_map import SensorMap
from edge_runtime.status.snapshot import PipelineStatus
from edge_runtime.store.frames import FrameStore
from edge_runtime.store.learner_sync import SyncedInStep
from edge_runtime.store.ledger import Ledger
from edge_runtime.store.recovery import open_ledger
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.runtime import RUNTIME, save_runtime
from edge_runtime.store.state.shelf import Shelf, stage, surplus
from edge_runtime.training import open_learner, save_learner, saved_stamp
from sensor_adapters.errors import InputError
from sensor_adapters.readings import Batch, Label
from sensor_adapters.rejects import Rejects
from trainer.interface import Frames, Learner, State
from trainer.saving import snapshot

log = logging.getLogger(__name__)

ENTRIES_PER_STEP = 512


def replay(
    readings: Iterable[Batch | Entry],
    sensor_map: SensorMap,
    observers: Sequence[Observer] = (),
    *,
    rejects: Rejects | None = None,
    state_dir: StateDir | None = None,
    speed: float | None = None,
    stop: threading.Event | None = None,
    learner: Learner | None = None,
) -> PipelineStatus:
    """Replay a log, and return the pipeline's status at its end. The same map and log give the same records.

    With `state_dir` it skips what that state has seen, and saves there at the end or when `stop` is set.
    `learner` takes the place of the one that the map names.
    """
    with ExitStack() as stack:
        for observer in observers:
            stack.callback(observer.close)
        if state_dir:
            stack.enter_context(state_dir.lock())
            sensor_map = map_for(state_dir, sensor_map)
        learner = learner or open_learner(sensor_map.learner, state_dir)
        history = sensor_map.service.history if state_dir or any(each.looks_back for each in observers) else 0
        ledger = open_ledger(state_dir, history) if state_dir else Ledger(frames=FrameStore(history=history))
        stack.callback(ledger.close)
        # The frames are committed with the state, so a replay that is killed leaves none behind.
        ledger.frames.when_due = lambda: ledger.frames.write(commit=False)
        player = _Player(sensor_map, learner, ledger, observers, rejects or Rejects(), stop or threading.Event())
        if state_dir:
            restore_runtime(player.pipeline, state_dir)
            player.link.has_seen = player.link.catch_up(saved_stamp(state_dir))
            if player.link.has_seen > (player.pipeline.time or -math.inf) + 1e-6:
                reached = iso_time(player.link.has_seen)
                log.warning("the saved learner has seen the frames up to %s, so their scores are no test", reached)
        player.play(readings, speed)
        if state_dir and player.started:
            ledger.commit()
            for predictor in player.served.values():
                Shelf(state_dir).put(predictor)
            # What a service saved beside the pipeline's state stays.
            before, (arrays, meta) = state_dir.load(RUNTIME), player.pipeline.state()
            save_runtime(state_dir, State(arrays, {**(before.meta if before else {}), **meta}))
            save_learner(learner, sensor_map.learner, state_dir, player.link.has_seen)
        status = player.pipeline.status()
        for observer in observers if player.started else ():
            if observer.looks_back and player.began is not None:
                observer.look_back(player.pipeline.past(), player.began, player.pipeline.time or player.began)
            observer.finish(status)
        return status


class _Link(SyncedInStep):
    def __init__(self, learner: Learner, ledger: Ledger, observers: Sequence[Observer]) -> None:
        super().__init__(learner, ledger)
        self.has_seen = -math.inf  # the learner's state is the later one, if the runtime's fell back to an older copy
        self._reporting = [observer for observer in observers if observer.report_every]
        self._want_overlaps, self._in_overlap = listening(observers, "overlap"), False
        self.shared_in: int | None = None  # the last generation with a frame of both old and new sensors
        self._frames = 0

    def send(self, message: PipelineMessage) -> None:
        if isinstance(message, Frames):
            if (stamp := message.stamps.item(-1)) <= self.has_seen:
                return
            self.has_seen, self._frames = stamp, self._frames + len(message.stamps)
            if message.newcomers and message.features.keys() - message.newcomers:
                self.shared_in = message.generation
            if message.newcomers or self._in_overlap:
                self._in_overlap = bool(message.newcomers)
                for observer in self._want_overlaps:
                    observer.overlap(message.stamps.item(0), self.handover() if self._in_overlap else None)
            for observer in self._reporting:
                if self._frames % observer.report_every == 0:  # `look_ahead` makes that a frame by itself
                    observer.report(stamp, self.report())
        super().send(message)

    def look_ahead(self, coming: Frames) -> int:
        most = min([len(coming.stamps), *(-(self._frames + 1) % each.report_every for each in self._reporting)])
        return super().look_ahead(coming.only(slice(most))) if most and coming.stamps[0] > self.has_seen else 1


class _Player:
    def __init__(
        self,
        sensor_map: SensorMap,
        learner: Learner,
        ledger: Ledger,
        observers: Sequence[Observer],
        rejects: Rejects,
        stop: threading.Event,
    ) -> None:
        self.started = False
        self.began: float | None = None  # the time of its first record
        self.served: dict[int, State] = {}  # the predictors worth keeping, as a replay saves only at its end
        self._learner, self._observers, self._rejects, self._stop = learner, observers, rejects, stop
        self._listeners = [each.record for each in listening(observers, "record")]
        self._want_latent = listening(observers, "latent")
        self._every = 0.0 if sensor_map.task.every == "message" else sensor_map.task.every
        self._unheard: dict[str, frozenset[str]] = {}  # the sensors of the last mark of each kind that names some
        self.link = _Link(learner, ledger, observers)
        predict = None if learner.exports else learner.predict
        self.pipeline = Pipeline(
            sensor_map,
            self.link,
            self._emit,
            rejects,
            ledger=ledger,
            on_label=self._outcome,
            predict=predict,
        )

    def play(self, readings: Iterable[Batch | Entry], speed: float | None) -> None:
        pipeline, pieces, resumed = self.pipeline, readings, self.pipeline.time
        if resumed is not None:
            sensors = pipeline.status()["sensors"]
            heard = {name for name in sensors if sensors[name]["last_reading"] == iso_time(resumed)}
            pieces = Remainder(readings, resumed, heard)
        if speed is None:
            self._play_fast(pieces, readings)
        else:
            self._play_paced(pieces, readings, Pace(speed, self._stop))
        if isinstance(pieces, Remainder) and pieces.skipped and resumed is not None:
            rest = "so the log was skipped up to there" if self.started else "which is past the log: nothing to replay"
            advice = "To learn the faults in an older log, or in another machine's, use `edge-runtime teach`."
            log.warning("the saved state had reached %s, %s. %s", iso_time(resumed), rest, advice)
        elif isinstance(pieces, Remainder) and pieces.old_labels and resumed is not None:
            advice = "Give any that are new with `edge-runtime label`."
            log.warning("labels from before %s were left out (%d). %s", iso_time(resumed), pieces.old_labels, advice)
        if not self._stop.is_set():
            self._end()

    def _play_fast(self, pieces: Iterable[Batch | Entry], readings: object) -> None:
        shown = 0.0
        for number, piece in enumerate(pieces):
            if isinstance(piece, Batch):
                read, rows = _progress(readings), 0
                for step in steps(piece, self._every):
                    if self._stop.is_set():
                        return
                    if len(step.times) or step.labels:
                        self._start()
                        self.pipeline.feed_batch(step)
                    rows += len(step.times)
                    self._show(shown + (read - shown) * rows / max(len(piece.times), 1))
                shown = read
            elif self._stop.is_set():
                return
            else:
                self._feed(piece)
                if number % ENTRIES_PER_STEP == 0:
                    self._show(_progress(readings))

    def _play_paced(self, pieces: Iterable[Batch | Entry], readings: object, pace: Pace) -> None:
        for entry in entries(pieces):
            # What falls due between two readings happens on time too, but nothing happens after the last.
            makes_time_pass = not isinstance(entry, Label) and not (isinstance(entry, Mark) and entry.kind == "start")
            while self.started and makes_time_pass and (due := self.pipeline.next_deadline()) < entry.time - 1e-6:
                if not pace.wait_for(due):
                    return
                self.pipeline.advance(due)
                self._show(_progress(readings))
            if not isinstance(entry, Label) and not pace.wait_for(entry.time):
                return
            self._feed(entry)
            self._show(_progress(readings))

    def _feed(self, entry: Entry) -> None:
        self._start()
        if not isinstance(entry, Mark):
            self.pipeline.feed(entry)
        elif entry.kind == "start":
            self.pipeline.resume(entry.time)
            self._unheard.pop("behind", None)
            if holes := self._unheard.get("hole"):
                self.pipeline.fall_behind(entry.time - 1e-6, holes)
        elif entry.kind == "tick":
            self.pipeline.advance(entry.time)
        else:  # A sensor with a hole is like one that the service was behind with: alive, but no support for an answer.
            self._unheard[entry.kind] = frozenset(entry.sensors)
            self.pipeline.fall_behind(entry.time, frozenset().union(*self._unheard.values()))

    def _start(self) -> None:
        if not self.started:
            self.started = True
            for observer in self._observers:
                observer.start()

    def _end(self) -> None:
        if self.pipeline.time is None:
            examples = "".join(f"\n  {example}" for example in self._rejects.examples[:3])
            raise InputError(f"the log has no reading of any sensor in the map{examples}")
        self.pipeline.advance(self.pipeline.time)
        if self._want_latent and (status := self.pipeline.status())["overlap"]:
            self._share_latent(self.pipeline.time, status["generation"])
        self._show(1.0)

    def _show(self, share: float) -> None:
        for observer in self._observers:
            observer.progress(share)

    def _emit(self, record: Record) -> None:
        self.began = record.time if self.began is None else self.began
        for hear in self._listeners:
            hear(record)
        if (newest := self.pipeline.predictors.newest) and newest.version not in self.served:
            self.served[newest.version] = snapshot(newest)
            for version in surplus({version: stage(each) for version, each in self.served.items()}):
                del self.served[version]
        if self._want_latent and isinstance(record, Event) and record.event == "generation_changed":
            self._share_latent(record.time, record.details["generation"] - 1)

    def _outcome(self, outcome: Outcome) -> None:
        for observer in self._observers:
            observer.outcome(outcome)

    def _share_latent(self, time: float, generation: int) -> None:
        # With no frame from this overlap, the learner's points are those of an earlier one.
        if self.link.shared_in == generation and (points := self._learner.latent_points()):
            for observer in self._want_latent:
                observer.latent(time, generation, points)


def _progress(readings: object) -> float:
    return float(getattr(readings, "progress", 0.0))
