"""Asks the model what the handover test needs to know. Nothing here changes anything."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trainer.additions import wholes
from trainer.bridge.disproof import contradicted
from trainer.bridge.lines import Line
from trainer.interface import Floats
from trainer.layout import Ints
from trainer.memory.store import FrameRows, Memory
from trainer.numerics.arrays import spread_out, tensor
from trainer.numerics.scaling import Scaling
from trainer.old3s.handover import Carried, HandoverTest, Readings
from trainer.old3s.handover_answers import NONE, Said
from trainer.old3s.model import Model
from trainer.old3s.state import LearnerState

SAMPLED_PER_CLASS, CARRIED_PER_CLASS = 200, 64  # kept frames
LOOK_BACK = 512  # frames, for a change in the old sensors' readings


class Examined(NamedTuple):
    said: Said
    answers: Floats  # of the sensors that will remain, for the frames that have a label or a teacher's answer
    truth: Ints  # of those frames
    hindsight: tuple[Ints, Ints]  # the numbers of these and some earlier frames, and the class that each is taught


def examine(state: LearnerState, model: Model, test: HandoverTest, rows: FrameRows) -> Examined | None:
    """`rows` have not been trained on. None if the network can read the newcomers in none of them."""
    memory, layout = state.memory, model.network.layout
    rows, values = replace(rows, taught=state.teacher_answers(rows)), layout.take(rows.values, memory.layout)
    values[:, ~layout.mask(test.features)] = np.nan
    fair = (rows.serial >= test.began) & ~np.isnan(values[:, layout.mask(test.newcomers)]).all(axis=1)
    if not fair.any():
        return None
    rows, values, expert = rows[fair], values[fair], model.ensemble().new
    answered = expert.ask(values)
    # The sensors that stay can carry a newcomer that is only noise, so it has to show some skill of its own too.
    values[:, ~layout.mask(test.newcomers)] = np.nan
    unaided = expert.ask(values) if test.keep else answered
    later = state.in_hindsight(int(rows.serial.min()))
    taught, reconsidered = (
        np.where(each.taught.max(axis=1) >= test.thresholds.sure, each.taught.argmax(axis=1), NONE)
        for each in (rows, later)
    )
    said = Said(rows.stamp, rows.serial, rows.label, taught, answered.argmax(axis=1), unaided.argmax(axis=1))
    truth = rows.targets[rows.useful].argmax(axis=1)
    return Examined(said, answered[rows.useful], truth, (later.serial, reconsidered))


def readings(memory: Memory, model: Model, test: HandoverTest) -> Readings:
    places = np.flatnonzero(memory.reported(test.newcomers) & memory.kept.useful & (memory.kept.serial >= test.began))
    places = places[np.argsort(memory.kept.serial[places])]
    classes = memory.kept.targets[places].argmax(axis=1)
    by_class = (places[classes == number] for number in range(len(memory.classes)))
    rows = memory.kept[np.concatenate([own[spread_out(len(own), SAMPLED_PER_CLASS)] for own in by_class])]
    network, layout = model.network, model.network.layout.only(test.newcomers)
    scaling = Scaling(layout.take(network.scaling.table, network.layout))
    scaled = scaling.scaled(tensor(layout.take(rows.values, memory.layout))).nan_to_num_(0)
    old_until = _last_change(memory, test.unplug or test.keep)
    proven = [line for line in model.lines if line.proven and line.sensor in test.newcomers]
    disproved = bool(proven) and contradicted(proven, memory, memory.since(max(test.began, memory.count - LOOK_BACK)))
    carried = {} if disproved or test.disproved else _carried(memory, model, test, proven, places)
    return Readings(scaled, rows.targets.argmax(axis=1), old_until, carried, disproved)


def _carried(memory: Memory, model: Model, test: HandoverTest, proven: list[Line], overlap: Ints) -> dict[str, Carried]:
    """The newcomers' features that have no proven twin read as they did in the `overlap`, whatever the class."""
    kept, layout, expert, teacher = memory.kept, model.network.layout, model.ensemble().new, model.teacher
    twinned = wholes(line.sensor for line in proven) == wholes(test.newcomers)
    if not (proven and twinned and teacher and len(overlap) and layout.names >= set(test.newcomers)):
        return {}
    old = {feature for name in test.unplug for feature in memory.layout.only([name]).features}
    # With no fault to try it on, any channel may be the one that will show one. And whatever follows the load is
    # a twin while the machine is healthy, so it takes the same units or the map's word.
    vouched = {line.old for line in proven if line.gain == 1 or memory.layout.sensors[line.sensor].replaces}
    if len(model.known) == 1 and not old <= vouched:
        return {}
    own, lineup = layout.mask(test.newcomers), layout.mask(test.features)
    doubtful = own & ~np.isin(layout.features, [line.new for line in proven])
    classes, found = np.where(kept.useful, kept.targets.argmax(axis=1), NONE), {}
    history = memory.witnessed(line.source for line in proven) & ~memory.reported(test.newcomers)
    for number in np.unique(classes[kept.useful & ~memory.reported(test.newcomers)]).tolist():
        places = np.flatnonzero(history & (classes == number))
        rows = kept.values[places[spread_out(len(places), CARRIED_PER_CLASS)]]
        if not len(rows):
            found[memory.classes[number]] = Carried(0.0, 1.0)
            continue
        values, donors = (layout.take(each, memory.layout) for each in (rows, kept.values[overlap]))
        believed = np.where(doubtful, donors[np.resize(spread_out(len(donors), len(rows)), len(rows))], values)
        # The sensors that stay may know these frames by heart, so the newcomers are also tried alone.
        tries = [np.where(mask, each, np.nan) for mask, each in ((lineup, believed), (own, believed), (own, values))]
        together, alone, with_doubtful = (expert.ask(np.concatenate(tries)).argmax(1) == number).reshape(3, -1).mean(1)
        before = np.mean(teacher.ask(teacher.network.layout.take(rows, memory.layout)).argmax(axis=1) == number)
        found[memory.classes[number]] = Carried(float(together), float(max(before - together, with_doubtful - alone)))
    return found


def _last_change(memory: Memory, sensors: Collection[str]) -> float | None:
    """The stamp at which the old sensors' readings last changed. An unplugged one repeats until its timeout."""
    recent, last = memory.since(memory.count - LOOK_BACK), -math.inf
    for name in memory.layout.names.intersection(sensors):
        own = recent.real[:, memory.layout.flags([name])][:, 0]
        values = np.nan_to_num(recent.values[own, memory.layout.slices[name]])
        last = recent.stamp[own][1:][(values[1:] != values[:-1]).any(axis=1)].max(initial=last)
    return float(last) if last > -math.inf else None
