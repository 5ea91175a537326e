"""The status as Prometheus metrics: base units, `_total` on counters, and a series for each state of an enum."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from edge_runtime.dashboard.counts import DELAY_BOUNDS, Counts
from edge_runtime.outputs import Status
from edge_runtime.records import UNKNOWN, EventName, Phase, Reason
from edge_runtime.status.alarms import AlarmStatus, standing
from edge_runtime.status.attention import rank
from edge_runtime.status.watch_text import baseline_share
from sensor_adapters.decoders.values import to_time

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
PREFIX = "edge_runtime_"

Series = Iterable[tuple[Mapping[str, str], float | None]]


def exposition(tasks: Sequence[tuple[Status, Counts]], failed: Iterable[str] = ()) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Gateway(tasks, failed))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


def _by(label: str, values: Mapping[str, float | None]) -> Series:
    return (({label: name}, value) for name, value in values.items())


def _one(value: float | None) -> Series:
    return [({}, value)]


def _seconds(time: str | None) -> float | None:
    return None if time is None else to_time(time)


def _state(alarm: AlarmStatus) -> str:
    return "shelved" if alarm["shelved_until"] else "acknowledged" if alarm["acknowledged"] else "unacknowledged"


class _Gateway(Collector):
    """A metric appears once, with the samples of every task."""

    def __init__(self, tasks: Sequence[tuple[Status, Counts]], failed: Iterable[str]) -> None:
        self._tasks, self._failed = tasks, failed

    def collect(self) -> Iterator[Metric]:
        up = Metric(f"{PREFIX}task_up", "1 for a task that runs, and 0 for one that cannot.", "gauge")
        for task, runs in (dict.fromkeys(self._failed, 0) | {status["task"]: 1 for status, _ in self._tasks}).items():
            up.add_sample(up.name, {"task": task}, runs)
        yield up
        for first, *others in zip(*(_Task(*each).collect() for each in self._tasks), strict=True):
            first.samples += [sample for metric in others for sample in metric.samples]
            yield first


class _Task:
    """What is not known has no sample, rather than a zero that an alert would believe."""

    def __init__(self, status: Status, counts: Counts) -> None:
        self._status, self._counts = status, counts

    def collect(self) -> Iterator[Metric]:
        for part in (self._predictions, self._sensors, self._alarms, self._learner, self._service):
            for name, text, series in part():
                kind = "counter" if name.endswith("_total") else "gauge"
                metric = Metric(PREFIX + name.removesuffix("_total"), text, kind)
                for labels, value in series:
                    self._add(metric, PREFIX + name, labels, value)
                yield metric
        yield self._delays()

    def _add(self, metric: Metric, name: str, labels: Mapping[str, str], value: float | None) -> None:
        if value is not None:
            metric.add_sample(name, {"task": self._status["task"], **labels}, float(value))

    def _delays(self) -> Metric:
        name = f"{PREFIX}prediction_delay_seconds"
        metric = Metric(name, "From a frame's time to its prediction.", "histogram")
        below = list(accumulate(self._counts.delays))
        for bound, count in zip([*map(str, DELAY_BOUNDS), "+Inf"], below, strict=True):
            self._add(metric, f"{name}_bucket", {"le": bound}, count)
        self._add(metric, f"{name}_count", {}, below[-1])
        self._add(metric, f"{name}_sum", {}, self._counts.total_delay)
        return metric

    def _predictions(self) -> Iterator[tuple[str, str, Series]]:
        status, counts = self._status, self._counts
        last, classes = status["prediction"], [*status["classes"], *status["also_predicts"], UNKNOWN]
        current = status["current"]
        scores = status["accuracy"][-1:]
        chosen = {name: bool(current and name == current["prediction"]) for name in classes}
        last_time = to_time(last["time"]) if last else None
        events = {name: counts.events[name] for name in get_args(EventName)}
        yield "prediction", "1 for the class that is predicted now.", _by("class", chosen)
        yield (
            "prediction_confidence_ratio",
            "Of the current prediction.",
            _one(current["confidence"] if current else None),
        )
        yield "last_prediction_timestamp_seconds", "The time of the last prediction.", _one(last_time)
        yield "predictions_total", "Predictions.", _by("class", {name: counts.predictions[name] for name in classes})
        yield "frames_total", "Frames.", _one(status["frames"])
        yield "labels_total", "Labels taken.", _one(status["labels"] + status["labels_undone"])
        yield "label_requests", "Open requests for labels.", _one(len(status["label_requests"]))
        yield "accuracy_ratio", "On this generation's labelled frames.", [({}, each["accuracy"]) for each in scores]
        yield "labelled_frames", "This generation's labelled frames.", [({}, each["labelled"]) for each in scores]
        yield "events_total", "Events.", _by("event", events)

    def _sensors(self) -> Iterator[tuple[str, str, Series]]:
        status, sensors = self._status, self._status["sensors"]
        states = [
            ({"sensor": name, "state": state}, state == ("retired" if each["role"] == "retired" else each["state"]))
            for name, each in sensors.items()
            for state in ("waiting", "online", "dead", "retired")
        ]
        rejects = [
            ({"origin": origin, "cause": cause}, count)
            for origin, causes in status["rejects"].items()
            for cause, count in causes.items()
        ]
        lasts = {name: _seconds(each["last_reading"]) for name, each in sensors.items()}
        phases = {phase: phase == status["phase"] for phase in get_args(Phase)}
        yield "sensor_state", "1 for the state that a sensor is in.", states
        yield "sensor_last_reading_timestamp_seconds", "The time of a sensor's last reading.", _by("sensor", lasts)
        yield "readings_total", "Readings.", _by("sensor", {name: each["readings"] for name, each in sensors.items()})
        yield "rejects_total", "Bad lines and fields.", rejects
        missing = status["missing_channels"]
        channels = [({"sensor": name, "channel": channel}, 1) for name in missing for channel in missing[name]]
        lost = {name: name in status["indistinguishable"] for name in status["classes"]}
        yield "channel_missing", "1 for each channel that has stopped while its sensor reports.", channels
        yield (
            "class_indistinguishable",
            "1 for a class that the live sensors cannot tell from another.",
            _by("class", lost),
        )
        yield "generation", "The present generation of sensors.", _one(status["generation"])
        yield "phase", "1 for the present phase.", _by("phase", phases)
        yield "behind", "1 while some sensor's readings are not being read in time.", _one(bool(status["behind"]))
        yield "outage", "1 while every sensor is dead.", _one(status["outage"])

    def _alarms(self) -> Iterator[tuple[str, str, Series]]:
        status, current = self._status, self._status["current"]
        episode = any(not each["ended"] for each in status["episodes"])
        limits = {each["channel"]: False for each in status["limits"]}
        limits |= {each["channel"]: True for each in status["limits"] if each["since"]}
        novelty = current["novelty"] if current else None
        reasons = {each: bool(current and current["reason"] == each) for each in get_args(Reason)}
        yield "prediction_reason", "1 for why the current prediction is not the model's own.", _by("reason", reasons)
        yield "novelty_ratio", "Of the current frame. 1 is the alarm level.", _one(novelty)
        yield "unfamiliar", "1 during an unfamiliar episode.", _one(episode)
        yield "limit_exceeded", "1 while a channel is beyond a fixed limit.", _by("channel", limits)
        yield "baseline_ratio", "How much of the baseline is learned.", _one(baseline_share(status))
        yield "silenced", "1 while nothing is learned or alarmed.", _one(bool(status["silent_until"]))
        condition = status["condition"]
        words = {"prediction": condition["prediction"] or "", "sensors": condition["sensors"] or ""}
        words["reason"] = next(iter(condition["notes"]), "")
        alarms = [
            ({"alarm": str(each["alarm"]), "cause": each["cause"], "level": each["level"], "state": _state(each)}, 1)
            for each in standing(status["alarms"])
        ]
        yield "alarm", "1 for each alarm that stands.", alarms
        yield "level", "0 is ok, 1 attention, 2 blind and 3 alarm.", _one(rank(condition["level"]))
        yield "condition_info", "The current prediction, and the first reason for the level.", [(words, 1)]

    def _learner(self) -> Iterator[tuple[str, str, Series]]:
        status, learner, trainer = self._status, self._status["learner"], self._status["trainer"]
        handover = status["handover"]
        unplug = {name: name in handover["unplug"] for name in status["sensors"]} if handover else {}
        states = {name: each["state"] for name, each in handover["classes"].items()} if handover else {}
        ready, carried = ({name: state == each for name, state in states.items()} for each in ("ready", "carried"))
        unproven = {name: name in status["unproven"] for name in status["classes"]}
        taught = {name: name in status["carried"] for name in status["classes"]}
        agreement = handover["agreement"] if handover else None
        untested = {name: name in learner.get("untested", ()) for name in status["classes"]}
        depths = {str(depth): weight for depth, weight in enumerate(learner.get("depths", ()), 1)}
        yield "handover_ready", "1 while the new sensors can take over.", _one(bool(handover and handover["ready"]))
        yield "handover_unplug", "1 for a sensor that the new ones can take over from.", _by("sensor", unplug)
        yield "handover_agreement_ratio", "Of the new sensors with the old model.", _one(agreement)
        yield "handover_class_ready", "1 for a class on which the new sensors have passed.", _by("class", ready)
        yield "handover_class_carried", "1 for a class that rests on a twin's history.", _by("class", carried)
        yield "class_unproven", "1 for a class that a past handover did not prove.", _by("class", unproven)
        yield "class_carried", "1 for a class that rests on another machine's frames.", _by("class", taught)
        yield "class_untested", "1 for a class that the live sensors have hardly seen.", _by("class", untested)
        yield "expert_weight_ratio", "The weight of each classifier.", _by("expert", learner.get("experts", {}))
        yield "depth_weight_ratio", "The weight of each depth.", _by("depth", depths)
        yield "model_version", "The predictor being served, or 0.", _one(status["model_version"])
        yield "refused_models_total", "Predictors that failed their check.", _one(status["refused_models"])
        yield "trainer_up", "1 while the trainer runs.", _one(trainer["state"] in ("training", "resting"))
        yield "trainer_restarts_total", "Restarts of the trainer.", _one(trainer["restarts"])
        yield "trainer_backlog_messages", "Frames and labels that wait for the trainer.", _one(trainer["behind"])

    def _service(self) -> Iterator[tuple[str, str, Series]]:
        status = self._status
        connected = {name: source["connected"] for name, source in status["sources"].items()}
        dropped = {name: n for name, each in status["outputs"].items() if isinstance(n := each.get("dropped"), int)}
        dropped |= {"journal": status["trainer"]["dropped"], "recording": status["recording"]["dropped"]}
        yield "build_info", "The version.", [({"version": status["version"]}, 1)]
        yield "source_up", "1 while a source is connected.", _by("source", connected)
        yield "dropped_total", "Records that a full queue gave up.", _by("queue", dropped)
        yield (
            "problem",
            "1 for each part of the service that has one.",
            _by("part", dict.fromkeys(status["problems"], 1)),
        )
