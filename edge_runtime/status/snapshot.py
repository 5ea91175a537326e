"""The status, typed. Its keys are those of `status --json`, and its times are ISO 8601 on the wall clock."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, TypedDict, final

from edge_runtime.records import Phase, PredictionJson, Standing
from edge_runtime.sensor_map.meanings import Meanings
from edge_runtime.status.alarms import AlarmStatus, Exceeded, Trend
from sensor_adapters.sources.base import SourceStatus
from trainer.interface import ClassReadiness, Report

Level = Literal["alarm", "blind", "attention", "ok"]
OutputStatus = Mapping[str, str | int | None]  # each kind of output chooses its keys


class SensorLife(TypedDict):
    state: Literal["waiting", "online", "dead"]
    role: Literal["member", "newcomer", "retired"] | None
    last_reading: str | None


class SensorStatus(SensorLife):
    readings: int


class Overlap(TypedDict):
    started: str
    newcomers: list[str]


#: Why a handover is not ready. docs/replace-a-sensor.md says what each means.
Obstacle = Literal["silent", "unheard", "incomplete", "untested", "behind", "unproven", "unnamed", "predictor"]
#: What lies behind an obstacle, where that changes what there is to do.
Cause = Literal[
    "removed", "old_silent", "no_model", "no_result", "pinned", "withheld", "refused", "coming", "unwatched"
]


class Case(TypedDict, total=False):
    cause: Cause | None
    gone: list[str]  # the sensors that are to be replaced, and are already silent
    unhinted: list[str]  # the newcomers that have no `replaces` in the map
    misnamed: dict[str, str]  # those whose `replaces` is no sensor of this generation, each with that name
    unlabelled: list[str]  # the classes that the model has not learned
    one_class: bool  # whether it has learned only one


class _Circumstances(TypedDict, total=False):
    case: Case  # A verdict of an earlier release has none.


class Verdict(_Circumstances):
    """Whether a handover is ready. If so, `keep` and `newcomers` can do without `unplug`, which is otherwise empty."""

    ready: bool
    reason: Obstacle | None
    sensors: list[str]  # that the reason is about
    newcomers: list[str]
    unplug: list[str]
    keep: list[str]
    frames: int
    agreement: float | None
    classes: dict[str, ClassReadiness]


class Generation(TypedDict):
    generation: int
    started: str
    sensors: list[str]


class Score(TypedDict):
    generation: int
    frames: int
    labelled: int
    accuracy: float | None
    repeat_last_label: float | None
    calibration_error: float | None


class LabelRequest(TypedDict):
    time: str
    reason: str


#: An entry of the ledger. `label` is None for a withdrawal, and `frames` is how many it has labelled.
ListedLabel = TypedDict(
    "ListedLabel",
    {
        "id": str,
        "label": "str | None",
        "from": str,
        "to": str,
        "frames": int,
        "given": str,
        "origin": str,
        "note": "str | None",
    },
)


class Suspect(Standing):
    channel: str
    peers: list[str]  # the features that agree with each other


class TrendStatus(Trend):
    since: str


EpisodeStatus = TypedDict(
    "EpisodeStatus",
    {
        "id": int,
        "from": str,
        "to": str,
        "ended": bool,
        "novelty": float,  # the highest
        "channels": dict[str, Standing],
        "label": str | None,  # that it was answered with
    },
)


class BaselineStatus(TypedDict):
    done: bool
    learned: float  # seconds
    needed: float


class LimitStatus(Exceeded):
    since: str | None  # while it is exceeded


class LivenessStatus(TypedDict):
    generation: int
    phase: Phase
    outage: bool
    overlap: Overlap | None
    generations: list[Generation]


class Coverage(TypedDict):
    unwatched: list[str]  # channels
    wandering: list[str]


class WatchStatus(Coverage, Meanings):
    unlabelled: list[str]  # classes
    carried: list[str]  # classes that rest on what another machine has taught
    also_predicts: list[str]  # beside the classes and `unknown`
    baseline: BaselineStatus | None
    alarms: list[AlarmStatus]  # those that stand and the last few others, oldest first
    episodes: list[EpisodeStatus]  # the last few, oldest first
    trends: list[TrendStatus]
    suspects: list[Suspect]
    limits: list[LimitStatus]
    unknown_features: list[str]  # that a rule names
    silent_until: str | None


class SightStatus(TypedDict):
    unread: list[str]  # the channels that a healthy class waits for
    indistinguishable: list[str]  # classes, as are the next two
    unproven: list[str]  # by a handover that has taken place, and by the labels since
    untested: list[str]  # that some live sensor has not been seen on


class PipelineStatus(LivenessStatus, WatchStatus, SightStatus):
    """What a replay knows, and what is saved."""

    task: str
    classes: list[str]
    time: str | None
    model_version: int
    pinned: int | None
    provider: str | None
    refused_models: int
    lost_classes: list[str]  # for whose sake a new predictor is withheld
    readings: int
    frames: int
    labels: int
    labels_undone: int  # which are not among those
    copied_from: str | None  # the task whose state this one began with, if that was another machine
    prediction: PredictionJson | None
    sensors: dict[str, SensorStatus]
    missing_channels: dict[str, list[str]]
    accuracy: list[Score]
    label_requests: list[LabelRequest]
    labels_ahead: list[ListedLabel]  # spans that reach past the present
    rejects: dict[str, dict[str, int]]
    handover: Verdict | None
    learner: Report


class LiveStatus(PipelineStatus):
    """With what only a running service can know. Outputs show `current`: `prediction` is the last, however old."""

    current: PredictionJson | None
    behind: list[str]  # the sensors whose readings wait to be read


class Condition(TypedDict):
    """How a machine is doing. Its texts hold users' names as they are, so escape them where they are shown."""

    level: Level
    prediction: str | None  # the current one, and never an old one
    confidence: float | None  # of a class
    sensors: str | None  # that are online, such as "1 of 2". None where that is not known.
    notes: list[str]  # the worst first


class TrainerStatus(TypedDict):
    state: Literal["down", "starting", "training", "resting"]
    pid: int | None
    restarts: int
    behind: int
    journal_bytes: int
    dropped: int


class RecordingStatus(TypedDict):
    written_bytes: int
    dropped: int


@final
class SavedStatus(LiveStatus):
    """Of a state directory whose service does not answer."""

    running: bool
    condition: Condition


@final
class Status(LiveStatus):
    """Of a running service."""

    running: bool
    condition: Condition  # which every output shows
    host: str
    pid: int
    version: str
    uptime: float
    valid_for: int  # seconds. A service that gives no newer status within them has died or is stuck.
    problems: dict[str, str]
    sources: dict[str, SourceStatus]
    outputs: dict[str, OutputStatus]
    trainer: TrainerStatus
    recording: RecordingStatus
