"""What follows when sensors come and go."""

from __future__ import annotations

import numpy as np

from trainer.interface import Frame
from trainer.layout import Layout
from trainer.memory.store import NO_LABEL
from trainer.old3s.replacements import Replacements
from trainer.old3s.schedule import REFIT_STEPS, REFRESH_STEPS, TEACHER_STEPS
from trainer.old3s.sensor_roles import USABLE_FRAMES
from trainer.old3s.state import LearnerState

USUAL_REPEATS = 0.95  # the quantile of a sensor's runs of equal readings that counts as usual


def follow(state: LearnerState, frame: Frame, replacements: Replacements) -> frozenset[str] | None:
    """Take in the sensors of this frame. If the network has to be fitted again, returns the lineup that it faces."""
    roles, model, present = state.roles, state.model, frozenset(frame.features)
    before, had_students = frozenset(roles.present), bool(roles.students)
    departed_teachers = before & (state.teacher_inputs - present) if had_students else frozenset()
    for name in sorted(departed_teachers):
        _drop_stale_taught_frames(state, name)
    unknown = present - state.memory.layout.names
    _enrol(state, unknown, frame, stayed=bool(before & present))
    roles.update(frame)
    stand_ins = replacements.stand_in(state)
    usable = {name for name, count in state.memory.targets_by_sensor().items() if count >= USABLE_FRAMES}
    if model and departed_teachers:
        model.hand_over()
    if roles.students and not had_students and (unknown or not state.teacher_inputs & present):
        _ask_for_teacher(state, TEACHER_STEPS)
    graduate(state)
    return present & usable if model and ((before ^ present) & usable or stand_ins) else None


def _drop_stale_taught_frames(state: LearnerState, name: str) -> None:
    """Drop the frames that a dead sensor taught while its last reading was repeated, before it timed out."""
    memory = state.memory
    recent = memory.since(0)
    values = recent.values[:, memory.layout.slices[name]]
    starts = np.flatnonzero((values[1:] != values[:-1]).any(axis=1)) + 1
    if len(starts) < 2:
        return
    usual = np.quantile(np.diff(starts), USUAL_REPEATS)  # a slow sensor repeats while it lives, too
    if len(values) - starts[-1] > 2 * usual:
        taught = np.flatnonzero((memory.kept.label == NO_LABEL) & memory.reported(state.roles.students))
        newer = taught[len(taught) // 2 :]  # a switch may just have been at rest, so half are kept in any case
        memory.discard(newer[memory.kept.serial[newer] >= recent.serial[starts[-1]] + usual])


def _enrol(state: LearnerState, names: frozenset[str], frame: Frame, stayed: bool) -> None:
    memory = state.memory
    if names:
        state.aside.change_layout(Layout([*memory.layout.sensors.values(), *(state.sensors[name] for name in names)]))
    for name in sorted(names):
        recalled = state.recipe.lifelong and state.archive.recall(memory, state.aside, state.sensors[name])
        if (state.model or name in frame.newcomers) and (stayed or not recalled):
            state.roles.enrol(name, frame.generation)


def _ask_for_teacher(state: LearnerState, steps: int) -> None:
    state.want_teacher()
    state.schedule.demand(steps)


def graduate(state: LearnerState) -> None:
    roles, memory = state.roles, state.memory
    graduated = roles.enrolled and roles.graduate(memory.targets_by_sensor(), memory.labels_by_sensor())
    if not graduated or state.model is None:
        return
    if roles.students:
        _ask_for_teacher(state, REFRESH_STEPS)
    elif state.teacher_inputs <= set(roles.present):  # sensors were added, and none removed
        state.model.weigh_teacher(state.recipe.old_expert)
        state.schedule.demand(REFIT_STEPS)


def retire(state: LearnerState, replacements: Replacements) -> None:
    """Move to disk the sensors that are gone and that neither the teacher nor a replacement needs."""
    names, memory = state.roles.retiring() - state.teacher_inputs - state.backups.sensors, state.memory
    names = names.difference(replacements.originals(state))
    if not names:
        return
    for name in sorted(names) if state.recipe.lifelong else ():
        state.archive.store(memory, name)
    memory.change_layout(memory.layout.only(memory.layout.names - names))
    state.roles.forget(names)
