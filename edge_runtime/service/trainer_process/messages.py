"""What the service and its trainer's process say to each other."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edge_runtime.link import LearnerMessage
from edge_runtime.sensor_map.learner import LearnerSettings
from edge_runtime.sensor_map.service import ServiceSettings
from trainer.interface import Report, Update

LINK_NUMBER = struct.Struct("<Q")  # names one life of one task's learner


class Setup(NamedTuple):
    """The service's first message."""

    learner: LearnerSettings
    service: ServiceSettings
    state_dir: Path
    serving: bool  # whether there is a predictor already
    task: str  # for the log, where there are several


class CatchingUp(NamedTuple):
    """What the learner has missed. With no messages, it asks for the training that is due before any more are taken."""

    messages: Sequence[LearnerMessage]


class News(NamedTuple):
    """What the pipeline has made since the last of these. The first one ends a trainer's catching up."""

    number: int  # of the frames and labels in this run of the service, up to the last of these
    messages: Sequence[LearnerMessage]


class Save(NamedTuple):
    ticket: int


ToTrainer = CatchingUp | News | Save


class Ready(NamedTuple):
    stamp: float  # of the last frame that the learner has seen


class Refused(NamedTuple):
    """It will not start with this map."""

    reason: str


class Failed(NamedTuple):
    reason: str


class Finished(NamedTuple):
    """After the end of its input."""


class Progress(NamedTuple):
    """Also the sign of life."""

    report: Report
    number: int  # of the last `News` that it has taken
    training: bool


class Saved(NamedTuple):
    number: int
    ticket: int  # of the `Save` that it answers, or 0
    failure: str | None


FromTrainer = Ready | Refused | Failed | Finished | Progress | Saved | Update
