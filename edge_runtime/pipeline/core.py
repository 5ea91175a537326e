"""Readings and labels in; predictions, events and estimates out. Live service and replay both run this."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from edge_runtime.alarm.alarms import Alarms
from edge_runtime.alarm.watch import Watch
from edge_runtime.answer.answers import Answers
from edge_runtime.answer.outbox import Outbox
from edge_runtime.answer.sight import Sights
from edge_runtime.common.micros import LONG_AGO, NEVER, micros, seconds
from edge_runtime.features.extractor import Basis
from edge_runtime.frames.block import FrameBlock
from edge_runtime.frames.channels import Channels
from edge_runtime.frames.timeline import Timeline
from edge_runtime.handover.verdict import Judge
from edge_runtime.labels.classes import class_for, classes_of
from edge_runtime.labels.labels import Labels
from edge_runtime.labels.scoring import UNSCORED, Scoreboard
from edge_runtime.link import Declaration, Labelling, TrainerLink
from edge_runtime.pipeline.conversions import for_the_map
from edge_runtime.pipeline.flow import Flow
from edge_runtime.pipeline.keeper import Keeper
from edge_runtime.pipeline.map_changes import consequences, outline, refuse_merging, with_earlier_features
from edge_runtime.predictor import Predictor, Predictors
from edge_runtime.predictor.virtual import VirtualSensors
from edge_runtime.readings.intake import describe
from edge_runtime.records import (
    Event,
    Outcome,
    Prediction,
    Record,
    ShowTime,
    iso_time,
)
from edge_runtime.sensor_map import SensorMap
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.status.handover import under_verdict
from edge_runtime.status.snapshot import PipelineStatus
from edge_runtime.store.history import History, Past
from edge_runtime.store.ledger import Ledger
from edge_runtime.training import refuse_other_method
from sensor_adapters.errors import InputError
from sensor_adapters.readings import BareLabel, Batch, Item, Label
from sensor_adapters.rejects import Rejects
from trainer.interface import ExportedPredictor, Features, Floats, Notice, Sensor, State, VirtualSensorModel
from trainer.saving import restore, snapshot

log = logging.getLogger(__name__)


class Pipeline:
    """Has no clock and no thread: time moves with the items that are fed, and with `advance`.

    `on_label` hears of each label beside the prediction that it met. `predict` is for methods that export no ONNX.
    Whoever gives it a `ledger` writes that, and its frames, to disk.
    """

    def __init__(
        self,
        sensor_map: SensorMap,
        trainer: TrainerLink,
        emit: Callable[[Record], None],
        rejects: Rejects,
        *,
        ledger: Ledger | None = None,
        on_label: Callable[[Outcome], None] | None = None,
        predict: Callable[[Features], Floats | None] | None = None,
    ) -> None:
        self._map, self._trainer, self._listener, self._rejects = sensor_map, trainer, emit, rejects
        self._on_label, emit = on_label, self._emit
        self.ledger = ledger or Ledger()
        self.predictors = Predictors(sensor_map.learner.provider, rejects, self.ledger.lessons.names)
        self._classes = self._classes_with(())
        self.labels = Labels(self._with_classes, self.ledger, self._teach, self._score, self._admit_from_log, rejects)
        self._outbox = outbox = Outbox(emit)
        self.watch = Watch.of(self.predictors, self.ledger, emit, outbox.hold)
        self._signs = signs = self.watch.signs
        self._timeline = Timeline(
            sensor_map, self.labels, self._on_event, self._take, self._poll, lambda: signs.due, rejects
        )
        self._liveness = self._timeline.liveness
        self._channels = Channels.of(self.predictors, self._on_event)
        self._missing = self._channels.missing
        self._judge = Judge(self._liveness, self._missing, self.predictors, self.watch.familiarity.watches, emit)
        self._sights = Sights(self.predictors, self._liveness, self._missing, self._judge.standing)
        self._answers = Answers(
            self._liveness, self.predictors, self._channels, self._sights, self.watch, outbox, predict
        )
        self._decisions = self._answers.decisions
        self._virtual = VirtualSensors(rejects)
        self._scoreboard = Scoreboard()
        self._keeper = Keeper(self.ledger, trainer, self.labels, self._scoreboard)
        self._sensors: dict[str, Sensor] = {}
        self._flow = Flow(
            sensor_map.task,
            self._liveness,
            self._channels,
            self.watch,
            self._answers,
            self._virtual,
            self._keeper,
            self.labels,
            self._judge,
            emit,
        )
        self._declare()

    @property
    def time(self) -> float | None:
        """How far it has got."""
        return None if self._timeline.now == LONG_AGO else seconds(self._timeline.now)

    @property
    def classes(self) -> tuple[str, ...]:
        return self._classes

    @property
    def task(self) -> TaskSettings:
        return self._map.task

    @property
    def _healthy(self) -> tuple[str, ...]:
        return tuple(self._map.task.meanings(self._classes)["healthy"])

    @property
    def _with_classes(self) -> SensorMap:
        return self._map.model_copy(update={"task": self._map.task.model_copy(update={"classes": self._classes})})

    def class_for(self, name: str, *, answer: bool = False, bare: bool = False) -> str:
        """The class that a label's name stands for. If it is a new one, `admit` it. Raises BadLabel."""
        return class_for(name, self._map.task, self._classes, answer=answer, bare=bare)

    def admit(self, name: str | None) -> None:
        """Make what `class_for` gave a class, if it is none."""
        if name is not None and name not in self._classes:
            self._take_classes((*self._classes, name))

    def _admit_from_log(self, label: Label) -> str:
        self.admit(name := self.class_for(str(label.name), bare=isinstance(label, BareLabel)))
        return name

    def review_classes(self) -> None:
        """A class that only labels had named goes with the last of them."""
        self._take_classes(self._classes_with(self.labels.waiting))

    def _classes_with(self, waiting: Collection[str | None]) -> tuple[str, ...]:
        return classes_of(self._map.task, self.ledger.entries(), [*self.ledger.lessons.names(), *waiting])

    def _take_classes(self, classes: tuple[str, ...]) -> None:
        if classes != self._classes:
            self._classes = classes
            self._declare()
            self.labels.configure(self._with_classes)

    def learn_baseline_again(self, now: float) -> None:
        if self._map.task.baseline is None:
            raise InputError("the map has no task.baseline, which says for how long to learn")
        for entry in self.watch.baseline.entries():
            self.labels.undo(entry.id)
        self.watch.learn_baseline_again(micros(now))
        self._outbox.publish(())

    @contextmanager
    def alarms(self) -> Iterator[Alarms]:
        """To acknowledge or shelve them. The events go out afterwards."""
        try:
            yield self._signs.alarms
        finally:
            self._outbox.publish(())

    @property
    def sensors(self) -> tuple[Sensor, ...]:
        return tuple(self._sensors.values())

    @property
    def sensors_online(self) -> tuple[str, ...]:
        return self._liveness.online

    @property
    def features_in_use(self) -> set[str]:
        retired = {name for name in self._sensors if self._liveness.sensor_status(name, iso_time)["role"] == "retired"}
        return {feature for name, each in self._sensors.items() if name not in retired for feature in each.features}

    def feed(self, item: Item) -> Item:
        """Returns the item as it was taken: one that is older than the pipeline's time is moved up to it.

        A label that is moved keeps its frame. It does not move time, and takes effect once time has passed it.
        """
        return self._timeline.feed(item)

    def feed_batch(self, batch: Batch) -> None:
        """Does what feeding its readings and labels one by one would, faster."""
        self._timeline.feed_batch(batch)

    def advance(self, now: float) -> None:
        """Nothing more will come for times up to `now`: make the frames that are due, and hear from the trainer."""
        self._timeline.advance(micros(now))
        self._poll()

    def next_deadline(self) -> float:
        """When `advance` should next be called, if nothing is fed before."""
        deadline = self._timeline.deadline
        return math.inf if deadline >= NEVER // 2 else seconds(deadline)

    def resume(self, now: float) -> None:
        """Go on at `now` after a stop. The gap has no frames, and is no sensor's silence."""
        self._timeline.resume(micros(now))
        self._answers.interrupt(now)
        self._judge.review(now)

    @property
    def behind(self) -> frozenset[str]:
        return self._liveness.behind

    def fall_behind(self, now: float, sensors: frozenset[str]) -> None:
        """From `now`, the readings of just these sensors wait to be read. They do not die, and support no answer."""
        self._timeline.advance(micros(now))
        self._liveness.fall_behind(sensors)
        self._judge.review(now)

    def deaths(self) -> dict[str, float]:
        """When each live sensor's timeout runs out."""
        return {name: seconds(time) for name, time in self._liveness.deaths().items()}

    def current(self, now: float) -> Prediction | None:
        """The last prediction, if it still says how things are. This is what every output shows."""
        return self._answers.current(now)

    def recall(self) -> None:
        """Between `restore` and `resume`: count the frames that were made after the state was saved."""
        times = self.ledger.kept.times(self.labels.last_frame + 1, NEVER)
        if times and self.time is not None:
            self._keeper.count(self._liveness.generation, len(times))
        self.labels.recall(times)

    def reload(self, sensor_map: SensorMap) -> None:
        """Go on with another map, keeping all that still applies. Raises InputError before changing anything."""
        refuse_other_method(self._map.learner.method, sensor_map.learner.method)
        if self.predictors.version:
            refuse_merging(self._classes, sensor_map)
            sensor_map = with_earlier_features(outline(self._map), sensor_map)
        self._review(outline(self._map), sensor_map)
        self._map, self._flow.task = sensor_map, sensor_map.task
        self._classes = self._classes_with(self.labels.waiting)
        self._timeline.configure(sensor_map)
        self._declare()
        self.labels.configure(self._with_classes)
        self._offer(self.predictors.withheld)
        self._judge.review(self.time or 0.0)

    def accept(self, classes: Collection[str]) -> None:
        """Serve the next predictor although it has lost these classes."""
        self.predictors.succession.accept(classes)
        self._offer(self.predictors.withheld)

    def _review(self, before: dict[str, Any], after: SensorMap) -> None:
        for message in consequences(before, outline(after)):
            log.warning("%s", message)
        if (last := self._answers.last) and (name := after.task.renamed.get(last.prediction)):
            self._answers.last = last._replace(prediction=name)

    def _declare(self) -> None:
        task = self._with_classes.task
        names = [*self._map.sensors, *filter(self._liveness.knows, self._timeline.intakes)]
        self._sensors = {
            name: describe(name, each, task.window, self._timeline.intakes.counters(name))
            for name in names
            if (each := self._map.sensor(name))
        }
        self.predictors.configure(self._map.learner.provider, task.classes, self._sensors, task.renamed)
        self._virtual.configure(self._sensors)
        healthy = self._healthy
        self._channels.configure(self._map, self._sensors, bool(healthy))
        self._judge.configure(task.classes, self._sensors, bool(healthy))
        self._sights.configure(self._map.task, healthy, self._sensors)
        self._answers.configure(self._map.task, task.classes, healthy, self._sensors)
        self.ledger.frames.declare(self.sensors)
        self.watch.configure(self._map, self._sensors, self._classes)
        self.ledger.rename(task.renamed)
        self._tell_the_trainer()

    def _tell_the_trainer(self) -> None:
        task, baseline = self._map.task, self.watch.baseline.span
        renamed = tuple(task.renamed.items())
        self._trainer.send(Declaration(self._classes, self.sensors, renamed, self._healthy, task.context, baseline))

    def _take(self, block: FrameBlock) -> Iterator[int]:
        return self._flow.take(block)

    def _emit(self, record: Record) -> None:
        if isinstance(record, Event):
            self.ledger.frames.add_event(record)
            if record.event == "baseline_learned":
                self._tell_the_trainer()
        self._listener(record)

    def _on_event(self, event: Event) -> None:
        if event.event == "sensor_online" and event.sensor not in self._sensors:
            self._declare()  # a wildcard has enrolled it
        elif event.event == "counter_found" and event.details["used"]:
            self._declare()
        elif event.event == "sensor_back" and self._liveness.generation > 1 and not self._answers.reads(event.sensor):
            self.labels.repeat_soon()  # The learner may have put its frames away, with the labels that they had then.
        elif event.event == "sensor_dead":
            self._channels.pause(event.sensor)
        self._answers.follow(event)
        self._sights.follow(event, self._judge.evidence)
        self._emit(event)
        self._judge.review(event.time)

    def _teach(self, labelling: Labelling) -> None:
        self._trainer.send(labelling)
        self._decisions.labelled(labelling.first, labelling.last)
        now, span = max(self._timeline.now, self._signs.last), map(micros, (labelling.first, labelling.last))
        self._signs.abnormal.labelled(now, labelling.name, *span)
        self._outbox.publish(())

    def _score(self, outcome: Outcome) -> None:
        if outcome.generation == UNSCORED and self._map.task.baseline:
            return
        self._scoreboard.add(outcome)
        self._sights.score(outcome)
        if self._on_label:
            self._on_label(outcome)

    def _poll(self) -> None:
        now, evidence = self.time or 0.0, None
        if self._signs.due <= self._timeline.now:
            self._signs.advance(self._timeline.now, self._silent_sensors())
            self._outbox.publish(())
        self._take_updates(now)
        if self._liveness.newcomers:
            evidence = self._keeper.evidence()
            self._take_updates(now)  # the predictor that the report is about may have come only just before it
        self._judge.review(now, evidence)

    def _silent_sensors(self) -> list[str]:
        lives = {name: self._liveness.sensor_status(name, iso_time) for name in self._sensors}
        return [name for name, each in lives.items() if each["state"] != "online" and each["role"] != "retired"]

    def _take_updates(self, now: float) -> None:
        for update in self._trainer.poll():
            if isinstance(update, Notice):
                if self._is_news(update):
                    self._emit(Event(now, update.event, update.sensor, for_the_map(update, self._map)))
            elif isinstance(update, VirtualSensorModel):
                self._virtual.take(update.model)
            else:
                self._offer(self.predictors.prepare(update) if isinstance(update, ExportedPredictor) else update)

    def _is_news(self, notice: Notice) -> bool:
        intake, jumped = self._timeline.intakes.get(notice.sensor or ""), notice.details.get("features")
        if self._is_explained_by_context(notice):
            return False
        if notice.event == "sensor_changed" and intake and jumped and not notice.details.get("corrected"):
            return not intake.rate.explains(jumped, self._timeline.now)
        return not notice.event.startswith("handover_")  # Only the verdict may say so, whatever the method is.

    def _is_explained_by_context(self, notice: Notice) -> bool:
        """A new season moves all the readings, and a cause may jump. Novelty says whether the machine has followed."""
        last, acted = self._answers.last, {"adapted", "corrected", "taken_back", "replaces"}
        is_as_expected = last is not None and last.novelty is not None and last.reason is None and not last.unfamiliar
        return bool(self._map.task.context) and is_as_expected and not any(map(notice.details.get, acted))

    def _offer(self, predictor: Predictor | None) -> None:
        if predictor:
            now, succession = self.time or 0.0, self.predictors.succession
            told = succession.lost
            liveness = self._liveness
            self.predictors.swap(predictor, now, liveness.generation, liveness.online, bool(liveness.newcomers))
            if not set(succession.lost) <= set(told):
                self._emit(Event(now, "predictor_withheld", details={"classes": succession.lost}))

    def past(self) -> Past:
        def basis(sensor: str) -> Basis | None:
            return intake.rate.basis if (intake := self._timeline.intakes.get(sensor)) else None

        return Past(History(self.ledger.frames), self.predictors, lambda: self._map, basis)

    def status(self, show: ShowTime = iso_time) -> PipelineStatus:
        """`show` writes a time of the pipeline's as people should see it."""
        intakes, predictors, report = self._timeline.intakes, self.predictors, self._trainer.report()
        readings = {name: intakes[name].readings if name in intakes else 0 for name in self._sensors}
        return {
            "task": self._map.task.name,
            "classes": list(self._classes),
            "time": None if self.time is None else show(self.time),
            **self._liveness.status(show),
            "phase": self._answers.phase,
            "model_version": predictors.version,
            "pinned": predictors.pinned,
            "provider": predictors.provider,
            "refused_models": predictors.refused,
            "lost_classes": predictors.succession.lost,
            "readings": intakes.readings,
            "frames": self._keeper.frames,
            "labels": self.labels.count - (undone := self.labels.undone),
            "labels_undone": undone,
            "copied_from": self.labels.copied["task"] if self.labels.copied else None,
            "prediction": last.as_json(show) if (last := self._answers.last) else None,
            "sensors": {
                name: {**self._liveness.sensor_status(name, show), "readings": readings[name]} for name in readings
            },
            "missing_channels": self._missing.of(self._liveness.online),
            **(distinctions := self._sights.status(self._classes, report.get("untested", ()))),
            **self.watch.status(self._classes, self._liveness.online, show),
            "accuracy": self._scoreboard.rows(),
            "label_requests": self._decisions.open_requests(show),
            "labels_ahead": [entry.listed(show) for entry in self.labels.ahead(self._timeline.now)],
            "rejects": self._rejects.counts(),
            "handover": (verdict := self._judge.verdict()),
            "learner": under_verdict({**report, "untested": distinctions["untested"]} if report else report, verdict),
        }

    def state(self) -> State:
        """A snapshot that another thread may write."""
        newest, last = self.predictors.newest, self._answers.last
        own = {"frames": self._keeper.frames, "last": last}
        parts = {
            "map": State({}, outline(self._map)),
            "status": State({}, dict(self.status())),
            "own": own | {"scores": self._scoreboard},
            "timeline": self._timeline,
            "intakes": self._timeline.intakes.state(self._timeline.now),
            "labels": self.labels.state(),
            "decisions": self._decisions,
            "predictor": newest or {},
            "succession": self.predictors.succession,
            "virtual": self._virtual,
            "verdict": self._judge,
            "channels": self._channels,
            "blind": self._sights.state(),
            "watch": self.watch,
        }
        return snapshot(parts)

    def restore(self, state: State) -> None:
        """Continue from `state`, on a pipeline that has not been fed. The map may have changed since."""
        if state.meta["predictor"]:
            refuse_other_method(state.meta["map"]["learner"]["method"], self._map.learner.method)
        own = state.meta["own"]
        restore(self.watch, state.part("watch"))
        self._keeper.frames = own["frames"]
        if own["last"]:
            self._answers.last = Prediction(**own["last"])
        self._review(state.meta["map"], self._map)
        restore(self._scoreboard, state.part("own").part("scores"))
        self.labels.restore(state.part("labels"))
        self.labels.configure(self._with_classes)
        restore(self._decisions, state.part("decisions"))
        restore(self._timeline, state.part("timeline"))
        self._timeline.intakes.restore(state.part("intakes"))
        self._timeline.configure(self._map)
        restore(self._virtual, state.part("virtual"))
        restore(self.predictors.succession, state.part("succession"))
        self.predictors.succession.configure(
            self._classes, self.task.renamed, state.meta["predictor"].get("version", 0)
        )
        if state.meta["predictor"]:
            self.predictors.restore(state.part("predictor"))
        restore(self._judge, state.part("verdict"))
        self._sights.restore(state.part("blind"))
        intakes = self._timeline.intakes
        if any(name not in self._sensors or intakes.counters(name) for name in {*intakes, *self._sensors}):
            self._declare()
        self.review_classes()
        self._answers.configure(self._map.task, self._classes, self._healthy, self._sensors)
        restore(self._channels, state.part("channels"))
        self._channels.configure(self._map, self._sensors, bool(self._healthy))
