"""What follows when a declaration takes columns or sensors away, and when they come back."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from trainer.interface import Sensor
from trainer.layout import Layout
from trainer.memory.store import NO_LABEL
from trainer.old3s.model import Model
from trainer.old3s.schedule import REFIT_STEPS, REFRESH_STEPS
from trainer.old3s.state import LearnerState


def declare(state: LearnerState, classes: Sequence[str], sensors: Sequence[Sensor]) -> bool:
    """Take in a declaration. True if it changes the classes or the sensors of the kept frames."""
    memory, before = state.memory, (state.classes, state.memory.layout)
    state.classes, state.sensors = tuple(classes), {sensor.name: sensor for sensor in sensors}
    memory.add_classes(classes)
    layout = Layout(state.sensors.get(name, sensor) for name, sensor in memory.layout.sensors.items())
    if layout != memory.layout:
        _change_columns(state, layout)
    if before == (state.classes, layout):
        return False
    if state.model:
        state.schedule.demand(REFRESH_STEPS, rationed=False)
    return True


def _change_columns(state: LearnerState, layout: Layout) -> None:
    state.file()  # while the teacher can still read the frames
    came_back = state.aside.change_layout(layout)
    if state.model is None:
        return
    if not use_backup(state):
        _fit_to_columns(state, state.model)
    if came_back:
        state.schedule.demand(REFIT_STEPS, rationed=False)
        if state.roles.students and state.model.teacher is None:
            state.want_teacher()


def _fit_to_columns(state: LearnerState, model: Model) -> None:
    layout = state.memory.layout
    _back_up(state, set(model.network.layout.features).difference(layout.features))
    model.keep_teacher_if_within(layout)


def note_departures(state: LearnerState, present: Collection[str]) -> None:
    """Back up the model if sensors have left the map. Call it before the roles hear of a frame.

    A declaration is too early for this, because the sensors of a wildcard are declared one by one.
    """
    left = set(state.roles.present).difference(present, state.sensors)
    _back_up(state, state.memory.layout.only(left).features)


def _back_up(state: LearnerState, features: Collection[str]) -> None:
    """Keep the model until these features are back. Those that never had a reading are not waited for."""
    memory = state.memory
    if state.model and features:
        filled = np.array(memory.layout.features)[~np.isnan(memory.kept.values).all(axis=0)]
        if awaits := set(features).intersection([*filled.tolist(), *state.aside.features]):
            state.backups.add(state.model.saved(), awaits, memory.count, state.roles)


def use_backup(state: LearnerState) -> bool:
    """Go back to a backup of the model, if all that it waited for is back. The labels given meanwhile are kept."""
    memory, roles = state.memory, state.roles
    state.backups.follow(roles.generation)
    if not state.backups.kept:
        return False
    away = {name for backup in state.backups.kept for name in backup.present}.difference(roles.present)
    backup = state.backups.take(memory.layout.only(memory.layout.names - away).features)
    if backup is None:
        return False
    # Either the teacher or its students lacked something all that time.
    memory.discard(np.flatnonzero((memory.kept.serial >= backup.since) & (memory.kept.label == NO_LABEL)))
    model = state.go_back_to(backup)
    if roles.students and not state.teacher_inputs.isdisjoint(set(backup.present) - set(roles.present)):
        model.hand_over()
    _fit_to_columns(state, model)
    state.schedule.demand(REFIT_STEPS, rationed=False)
    return True
