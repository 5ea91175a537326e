"""The commands about labels, alarms, the baseline and silence, for a running service and a stopped one alike."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from edge_runtime.link import PipelineMessage, TrainerLink
from edge_runtime.service.control import ask
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.runtime import read_runtime, save_runtime, saved_map
from sensor_adapters.rejects import Rejects
from trainer.interface import Report, Update

if TYPE_CHECKING:
    from edge_runtime.service.alarm_service import AlarmService
    from edge_runtime.service.labelling import LabelService

COMMANDS = (
    "label",
    "undo",
    "redo",
    "alarms",
    "answer_alarm",
    "labels",
    "stretches",
    "silence",
    "baseline",
    "history",
    "teach",
)
STARTING = 10.0  # seconds for which a service that has the lock but no socket yet is waited for


def answer(labels: LabelService, alarms: AlarmService, request: Mapping[str, Any]) -> dict[str, Any]:
    match request["command"]:
        case "label":
            name, start, end = request.get("label", ""), request.get("from"), request.get("to")
            note, episode = request.get("note"), request.get("episode")
            return dict(
                labels.give(name, start, end, origin="command", note=note, ask="ask" in request, episode=episode)
            )
        case "silence":
            return labels.silence(request.get("for"))
        case "baseline":
            return labels.learn_baseline_again()
        case "history":
            return labels.history()
        case "teach":
            return labels.teach(str(request.get("file")))
        case "undo":
            return dict(labels.undo(str(request.get("id"))))
        case "redo":
            return dict(labels.redo(str(request.get("id"))))
        case "alarms":
            return {"alarms": alarms.listed()}
        case "answer_alarm":
            return {"alarms": alarms.answer(request["request"])}
        case "labels":
            return {"labels": labels.entries()}
        case _:
            return {"stretches": labels.stretches()}


def send(state_dir: StateDir, request: Mapping[str, Any]) -> dict[str, Any]:
    deadline = time.monotonic() + STARTING
    while (found := ask(state_dir.path, request)) is None and state_dir.in_use() and time.monotonic() < deadline:
        time.sleep(0.1)
    return _answer_stopped(state_dir, request) if found is None else found


class NoTrainer(TrainerLink):
    def __init__(self, report: Report) -> None:
        self._report = report

    def send(self, message: PipelineMessage) -> None:
        """The next trainer is put right from the ledger."""

    def poll(self) -> Sequence[Update]:
        return ()

    def report(self) -> Report:
        return self._report


def _answer_stopped(state_dir: StateDir, request: Mapping[str, Any]) -> dict[str, Any]:
    from edge_runtime.service.alarm_service import AlarmService
    from edge_runtime.service.engine import Engine
    from edge_runtime.service.labelling import LabelService
    from edge_runtime.store.recovery import open_ledger

    trainer = NoTrainer(read_runtime(state_dir).meta["status"]["learner"])  # also refuses a folder with no state
    with state_dir.lock(), closing(open_ledger(state_dir)) as ledger:
        sensor_map = saved_map(state_dir)
        assert sensor_map is not None
        engine = Engine(sensor_map, state_dir, trainer, ledger, Rejects())

        def save() -> None:
            ledger.commit()
            save_runtime(state_dir, engine.state())

        labels = LabelService(engine, save, Rejects(), running=False)
        return answer(labels, AlarmService(engine, save, Rejects(), running=False), request)
