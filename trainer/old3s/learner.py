"""OLD3S-L: one classifier, carried from sensor to sensor through a shared latent subspace."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from trainer.additions import Additions, whole
from trainer.drift.challenger import Challenge
from trainer.drift.detector import DriftWatch
from trainer.export import virtual_sensors
from trainer.interface import (
    BORROWED,
    ExportedPredictor,
    Features,
    Floats,
    Frame,
    Frames,
    Handover,
    LatentPoints,
    Learner,
    Notice,
    Options,
    Report,
    Sensor,
    State,
    Update,
)
from trainer.jumps.corrections import Corrections
from trainer.jumps.detector import JumpDetector
from trainer.layout import Layout, rearranged
from trainer.memory.store import NO_LABEL, SavedMemory
from trainer.network.step import SLICE
from trainer.novelty.familiar import Familiar
from trainer.numerics.arrays import spread_out
from trainer.old3s import declarations, handover_evidence, sensor_changes
from trainer.old3s.exporter import Exporter
from trainer.old3s.handover import HandoverTest
from trainer.old3s.model import Model, SavedModel
from trainer.old3s.replacements import Replacements
from trainer.old3s.rounds import Rounds
from trainer.old3s.schedule import QUIET_FRAMES, REFIT_STEPS, REFRESH_STEPS
from trainer.old3s.sensor_roles import USABLE_FRAMES
from trainer.old3s.state import LearnerState
from trainer.old3s.surprise import SurpriseTest
from trainer.recipe import Recipe
from trainer.saving import rebuild, restore, snapshot

EXAMINE_EVERY = 64  # frames, at the most
LATENT_POINTS = 400
ARCHITECTURE = ("depth", "width", "latent", "bins", "linear_mapping")  # saved weights keep theirs, if defaults change


@dataclass
class _Saved:
    architecture: dict[str, Any]
    memory: SavedMemory
    model: SavedModel | None
    parts: State  # the learner's own fields


@dataclass(init=False, eq=False)
class Old3s(Learner):
    """Lian et al., "Online Learning from Evolving Feature Spaces with Deep Variational Models", from kept frames.

    The handover test, the drift watch, the jump detector and the surprise test only give verdicts. This class asks
    them at the right moments, and acts on what they say.

    >>> learner = Old3s(Options(device="cpu"))
    >>> learner.declare(["cold", "warm"], [Sensor("probe", ("probe.temp",))])
    >>> for stamp in range(60):
    ...     learner.observe(Frame(stamp, {"probe": np.float32([stamp % 30])}))
    ...     _ = learner.label("warm" if stamp % 30 >= 15 else "cold", stamp, stamp)
    ...     _ = learner.learn()
    >>> int(learner.predict({"probe": np.float32([27])}).argmax())
    1
    """

    exports = borrows = True

    _state: LearnerState
    _handover: HandoverTest
    _drift: DriftWatch
    _surprise: SurpriseTest
    _jumps: JumpDetector
    _corrections: Corrections
    _rounds: Rounds
    _additions: Additions
    _replacements: Replacements
    _familiar: Familiar
    _examined_at: int = 0  # a frame's number
    _published_at: float | None = None  # a stamp

    def __init__(self, options: Options | None = None, recipe: Recipe | None = None) -> None:
        self._state = LearnerState(options or Options(), recipe or Recipe())
        self._handover, self._drift, self._surprise = HandoverTest(), DriftWatch(), SurpriseTest()
        self._jumps, self._corrections = JumpDetector(), Corrections()
        self._rounds = Rounds(self._state, self._jumps.thresholds.latest, self._handover.thresholds.class_frames)
        self._additions, self._replacements, self._familiar = Additions(), Replacements(), Familiar()
        self._updates: list[Update] = []
        self._exporter = Exporter(self._state, self._familiar, self._corrections)

    def declare(self, classes: Sequence[str], sensors: Sequence[Sensor]) -> None:
        state, model = self._state, self._state.model
        learned = state.memory.layout.only(model.network.layout.names) if model else Layout()
        if declarations.declare(state, classes, self._additions.declare(sensors, learned, state.aside.features)):
            self._rounds.abandon()
        if state.model is not model:  # an earlier one has taken over, and the evidence is not about that
            self._handover.begin(state.memory.count)
        self._follow_lineup()

    def declare_healthy(
        self, classes: Sequence[str], context: Sequence[str] = (), baseline: Sequence[float] = ()
    ) -> None:
        state, familiar = self._state, self._familiar
        if (sorted(classes), list(context), list(baseline)) != (state.healthy, familiar.context, familiar.baseline):
            state.healthy, familiar.context, familiar.baseline = sorted(classes), list(context), list(baseline)
            if state.model and state.model.discriminants.in_order:  # It must not call any of the faults healthy.
                self._rounds.fit_discriminants(state.model)
            if state.model and not self._rounds.slices_left:
                self._publish(state.model)

    def predict(self, features: Features) -> Floats | None:
        state, model = self._state, self._state.model
        if model is None:
            return None
        layout, features = state.memory.layout, self._additions.features(features)
        row = model.network.layout.take(layout.row(self._corrections.applied(features, layout))[None], layout)
        if np.isnan(row).all():
            return None
        known = tuple(name for name in state.answerable(model) if name in model.network.classes)
        answer = model.ensemble()(row, known)[0]
        return rearranged(answer, known, state.classes, 0) if known[answer.argmax()] in state.classes else None

    def observe(self, frame: Frame) -> None:
        state, memory, frame = self._state, self._state.memory, self._additions.frame(frame)
        changed = not state.roles.is_unchanged_by(frame)
        if changed and (unknown := frame.features.keys() - state.sensors.keys()):
            raise ValueError(f"sensor {min(unknown)!r} was not declared")
        if changed or memory.count >= state.filing_at:
            self._examine()
            state.file()
        if changed:
            self._follow_sensors(frame)
        teaching = state.teaching
        memory.add(frame.stamp, self._corrections.applied(frame.features, memory.layout), teaching)
        if teaching:
            state.schedule.count_taught_frame()

    def idle_frames(self, first: Frame) -> int:
        state, now = self._state, self._state.memory.count
        busy = self._rounds.slices_left or self._handover.relabelled or self._updates or state.teaching
        if busy or self._corrections.affine or self._additions.divides or not state.roles.is_unchanged_by(first):
            return 1
        ends = [self._next_examination, state.filing_at, *([self._drift.next_look] if state.model else [])]
        frames = range(now + 1, min(ends))
        return 1 + bisect_left(frames, True, key=state.schedule.due)

    @property
    def _next_examination(self) -> int:
        return self._examined_at + (USABLE_FRAMES if self._replacements.are_awaited(self._state) else EXAMINE_EVERY)

    def observe_all(self, frames: Frames) -> None:
        self._state.memory.add_all(frames.stamps, frames.features)

    def _follow_sensors(self, frame: Frame) -> None:
        state, now, present = self._state, self._state.memory.count, frozenset(frame.features)
        self._jumps.returned(present.intersection(state.roles.absent) | (present - state.memory.layout.names), now)
        declarations.note_departures(state, present)
        lineup = sensor_changes.follow(state, frame, self._replacements)
        self._follow_lineup()
        if declarations.use_backup(state):
            self._rounds.abandon()
            self._handover.begin(now)
        if lineup is not None:
            # A lineup that the network knows can wait a little, in case a sensor is only flapping.
            state.schedule.plan_refit(now + QUIET_FRAMES if sorted(lineup) in self._rounds.fitted else now)
            self._drift.restart(now)

    def _follow_lineup(self) -> None:
        state = self._state
        if fresh := self._handover.follow(state.roles, state.sensors, state.memory.count):
            state.forget_twins(fresh)
            self._rounds.translate_again()

    def label(self, name: str | None, first: float, last: float) -> int:
        state, memory = self._state, self._state.memory
        if name is not None and name not in state.classes:
            raise ValueError(f"{name!r} is not one of the classes: {', '.join(state.classes)}")
        label = NO_LABEL if name is None else memory.classes.index(name)
        if memory.count and first < memory.stamp():
            self._familiar.doubt(memory, label, first, last)
        found, changed, unlearned = memory.label(label, first, last)
        self._handover.label(label, first, last)
        unlearned += state.aside.label(label, first, last)
        if changed:
            is_new = bool(state.model and name and name not in state.model.known)
            state.schedule.labelled(memory.count, changed, name, is_new)
        if last < BORROWED:
            state.follow_lesson(first, changed > 0, withdrawn=name is None)
        if unlearned:
            state.schedule.demand(REFIT_STEPS if unlearned > SLICE else REFRESH_STEPS)
            if state.model:
                state.model.discriminants.forget_lead()
        return found

    def recall(self, frames: Sequence[Frame]) -> None:
        if frames:
            layout = self._state.memory.layout
            # Nothing says whether an old frame is from before a change of units or after it.
            gain, offset = self._corrections.of(layout) or (np.ones(layout.width), np.zeros(layout.width))
            self._state.recall([*map(self._additions.frame, frames)], unsure=(gain != 1) | (offset != 0))

    def rename(self, old: str, new: str) -> None:
        memory = self._state.memory
        if old != new and old in memory.classes:
            names = [new if name == old else name for name in memory.classes]
            self._state.rename(old, new)
            self._handover.renumber(memory.numbers(names), memory.classes)
            self._rounds.abandon()

    def learn(self, steps: int | None = None) -> bool:
        state, rounds, now = self._state, self._rounds, self._state.memory.count
        left = math.inf if steps is None else steps
        if now >= self._next_examination or rounds.follows_labels_closely():
            is_mistaken = self._examine()
            if state.model and rounds.refresh_discriminants(state.model, is_mistaken):
                self._publish(state.model, keeps_references=True)
        if self._handover.relabelled and state.model:
            self._judge_handover(state.model)
        while rounds.slices_left or state.schedule.due(now):
            if left <= 0:
                return True
            if not rounds.slices_left or state.schedule.interrupts(now):
                self._begin_round(left)
            if state.model and rounds.slices_left and rounds.train(state.model):
                self._finish_round(state.model)
            left -= SLICE
        if self._drift.due(now) and state.model and not state.teaching:
            self._look_for_drift(state.model)
        return False

    def _begin_round(self, steps: float) -> None:
        """If the round takes more than these steps, the discriminant answers a new class in the meantime."""
        known = set(self._state.model.known if self._state.model else ())
        self._examine()
        self._state.file()
        sensor_changes.graduate(self._state)
        sensor_changes.retire(self._state, self._replacements)
        self._rounds.begin()
        self._follow_lineup()  # for any new twins
        model, takes_longer = self._state.model, self._rounds.slices_left * SLICE > steps
        if model and takes_longer and model.discriminants.served and not known.issuperset(model.known):
            self._publish(model)

    def _finish_round(self, model: Model) -> None:
        if self._rounds.urgent:
            present = frozenset(self._state.roles.present)
            self._updates += virtual_sensors.fit(self._state.memory, model.network, present, self._corrections)
        self._publish(model)

    def _publish(self, model: Model, keeps_references: bool = False) -> None:
        if exported := self._exporter.export(model, keeps_references):
            self._published_at = self._state.memory.stamp()
            self._updates.append(replace(exported, stamp=self._published_at))

    def latest(self) -> ExportedPredictor | None:
        model = self._state.model
        exported = self._exporter.export(model) if model and not self._rounds.slices_left else None
        return exported and replace(exported, stamp=self._published_at, repeated=True)

    def _examine(self) -> bool:
        """Test the model on frames before it is trained on them, and return whether it got a labelled one wrong.

        All weighing, calibration and readiness rests here.
        """
        state, memory, model = self._state, self._state.memory, self._state.model
        self._examined_at = memory.count
        state.schedule.examined(memory.frequency.sum())
        self._updates += (mismatches := list(self._replacements.look(state)))
        if model and mismatches:  # The predictor says which sensors have seen each class.
            self._publish(model)
        if model and self._jumps.due(memory.count):
            self._look_for_jumps(model)
        rows = memory.unexamined()
        if model is None or not len(rows):
            return False
        rows = rows[rows.label < len(model.network.classes)]
        values = model.network.layout.take(rows.values, memory.layout)
        labelled = (rows.label != NO_LABEL) & ~np.isnan(values).all(axis=1)
        error_rate = model.examine(values[labelled], rows.label[labelled], memory.seen) if labelled.any() else 0.0
        if self._surprise.update(error_rate, int(labelled.sum())):
            state.schedule.demand(REFRESH_STEPS)
        if state.roles.newcomers and (examined := handover_evidence.examine(state, model, self._handover, rows)):
            model.rehearse_handover(examined.answers, examined.truth)
            self._handover.answers.add(examined.said)
            self._handover.answers.reconsider(*examined.hindsight)
            self._judge_handover(model)
        return error_rate > 0

    def _judge_handover(self, model: Model) -> None:
        memory, test = self._state.memory, self._handover
        readings = handover_evidence.readings(memory, model, test)
        test.judge(readings, memory.classes, self._state.classes, self._published_at)

    def _look_for_jumps(self, model: Model) -> None:
        state, memory, teachers = self._state, self._state.memory, self._state.roles.teachers
        # A sensor that has not met every class has not shown its whole range either.
        proven = teachers & model.guard.proven if model.guard else teachers
        settled = [n for n in proven if self._rounds.scaled_at.get(n, 0) >= self._jumps.thresholds.settled_frames]
        for jump in self._jumps.look(memory, model.network, settled, self._corrections.by_sensor(memory.layout)):
            notice = self._corrections.answer(jump, memory, state.options.correct_units)
            self._updates.append(notice)
            if notice.details["corrected"]:
                state.schedule.demand(REFRESH_STEPS)  # the predictor that follows has the correction built in
            else:  # said once; a corrected sensor, though, may jump back at any time
                self._jumps.mute(jump.sensor, memory.count)

    def _look_for_drift(self, model: Model) -> None:
        state, memory, present = self._state, self._state.memory, self._state.roles.present
        verdict, winner = self._drift.look(memory, model.network, present), None
        if verdict is None:
            return
        if verdict.challenge and state.recipe.challenger:
            table = partial(self._rounds.table, model)
            challenge = Challenge(model.ensemble().new, memory, present, verdict, table, state.seeds)
            winner, steps = challenge.run(state.options.effort)
            self._rounds.count(steps)
            self._drift.challenged(memory.count, won=winner is not None)
        if winner is not None:
            self._publish(state.adopt(winner))
        if verdict.news:
            self._updates.append(verdict.notice(adapted=winner is not None))

    def take_updates(self) -> list[Update]:
        updates, self._updates = self._updates, []
        return [
            replace(each, sensor=whole(each.sensor)) if isinstance(each, Notice) and each.sensor else each
            for each in updates
        ]

    def report(self) -> Report:
        state, model, memory = self._state, self._state.model, self._state.memory
        labels = memory.all_labels() - memory.borrowed_labels()
        report: Report = {
            "device": (model.network.device if model else state.devices[-1]).type,
            "steps": self._rounds.steps,
            "kept_frames": len(memory.kept),
            "kept_labels": dict(zip(memory.classes, labels.tolist(), strict=True)),
            "handover": self.handover(),
            "untested": [name for name in self._rounds.untested if name in state.classes],
        }
        if model:
            teacher = float(model.expert_hedge.weights[0]) if model.teacher else 0.0
            report["experts"], report["depths"] = {"old": teacher, "new": 1 - teacher}, list(model.depths)
            report["discriminant"] = model.discriminants.share
        return report

    def handover(self) -> Handover | None:
        if not self._handover.newcomers:
            return None
        return {**self._handover.result(self._state.classes), "stamp": self._state.memory.stamp()}

    def latent_points(self) -> LatentPoints | None:
        model, memory, older = self._state.model, self._state.memory, self._state.teacher_inputs
        if model is None or model.teacher is None:
            return None
        newer = model.network.layout.names - older
        places = np.flatnonzero(memory.reported(older) & memory.reported(newer) & memory.kept.useful)
        if not len(places):
            return None
        rows, points = memory.kept[places[spread_out(len(places), LATENT_POINTS)]], []
        for expert, names in ((model.teacher, older), (model.ensemble().new, newer)):
            layout = expert.network.layout
            values = np.where(layout.mask(names), layout.take(rows.values, memory.layout), np.float32("nan"))
            points.append(expert.blend(expert.codes(torch.as_tensor(values, device=model.network.device))))
        classes = [memory.classes[number] for number in rows.targets.argmax(axis=1)]
        return LatentPoints(points[0].cpu().numpy(), points[1].cpu().numpy(), classes)

    def state(self) -> State:
        state = self._state
        architecture = {name: getattr(state.recipe, name) for name in ARCHITECTURE}
        model = state.model.saved() if state.model else None
        return snapshot(_Saved(architecture, state.memory.saved(), model, snapshot(self)))

    def restore(self, state: State) -> None:
        saved, memory = rebuild(_Saved, state), self._state.memory
        restore(self, saved.parts)
        self._state.recipe = replace(self._state.recipe, **saved.architecture)
        memory.load(saved.memory)
        model = self._state.model = self._state.loaded(saved.model) if saved.model else None
        self._handover.recount(memory.classes)
        ended = self._corrections.take_back(memory, self._state.options.correct_units)
        for notice in ended:
            self._jumps.mute(str(notice.sensor), memory.count)
            self._state.schedule.demand(REFIT_STEPS, rationed=False)
        self._updates += ended
        never_published = self._published_at is None and not self._rounds.slices_left
        if model and (ended or never_published):
            self._publish(model)
