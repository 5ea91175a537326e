"""OLD3S-L: one classifier, carried from sensor to sensor through a shared latent subspace."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
import torch

from trainer import device, export
from trainer.archive import Archive
from trainer.batches import Table
from trainer.calibration import Calibration
from trainer.ensemble import Expert, Guard
from trainer.fitting import SLICE
from trainer.handover import NEEDED, Trial
from trainer.interface import (
    Features,
    Floats,
    Frame,
    LatentPoints,
    Learner,
    Notice,
    Options,
    Report,
    Sensor,
    State,
    Update,
)
from trainer.layout import Layout
from trainer.memory import NO_LABEL, Memory, Rows
from trainer.model import Model
from trainer.network import Network
from trainer.recipe import Recipe
from trainer.regression import spread_out
from trainer.roster import USABLE, Roster
from trainer.scaling import statistics
from trainer.schedule import QUIET, REFIT, REFRESH, Schedule
from trainer.translation import translate

EXAMINE_EVERY = 64
TEACHER_WEIGHT = 0.9


@dataclass
class Progress:
    steps: int = 0
    slices_left: int = 0
    draws: int = 0
    examined_at: int = 0
    filed_at: int = 0
    error_rate: float = 0.5
    teacher_wanted: bool = False
    teacher_labels: float = 0.0
    scaled_at: dict[str, int] = field(default_factory=dict)
    translated_at: int = 0
    fitted: list[list[str]] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)


class Old3s(Learner):
    exports = True

    def __init__(self, options: Options | None = None, recipe: Recipe | None = None) -> None:
        self.options, self.recipe = options or Options(), recipe or Recipe()
        self.device = device.choose(self.options.device)
        self.archive = Archive(self.options.archive, self.options.archive_bytes)
        self.memory, self.roster, self.schedule = Memory(), Roster(), Schedule()
        self.progress, self.trial = Progress(), Trial()
        self.model: Model | None = None
        self.classes: tuple[str, ...] = ()
        self.sensors: dict[str, Sensor] = {}
        self._lineup = None
        self._teaching = False
        self._table: Table | None = None
        self._updates: list[Update] = []

    def declare(self, classes: Sequence[str], sensors: Sequence[Sensor]) -> None:
        changed = tuple(classes) != self.classes
        self.classes, self.sensors = tuple(classes), {sensor.name: sensor for sensor in sensors}
        self.memory.add_classes(classes)
        layout = Layout(self.sensors.get(name, sensor) for name, sensor in self.memory.layout.sensors.items())
        if layout != self.memory.layout:
            self.memory.relay(layout)
            changed = True
        if changed and self.model:
            self.schedule.demand(REFRESH)

    def predict(self, features: Features) -> Floats | None:
        if self.model is None:
            return None
        row = self.model.network.layout.row(features)
        return None if np.isnan(row).all() else self.model.ensemble()(row[None], self.classes)[0]

    def observe(self, frame: Frame) -> None:
        lineup = (frozenset(frame.features), frame.generation, frame.newcomers)
        if lineup != self._lineup:
            self._change_lineup(*lineup)
            self._lineup = lineup
        if self.memory.count - self.progress.filed_at >= len(self.memory.recent.serial) // 2:
            self._examine()
            self._file()
        self.memory.add(frame, self._teaching)
        self.schedule.lessons += self._teaching

    def label(self, name: str | None, first: float, last: float) -> int:
        if name is not None and name not in self.classes:
            raise ValueError(f"{name!r} is not one of the classes {', '.join(self.classes)}")
        found, changed = self.memory.label(NO_LABEL if name is None else self.memory.classes.index(name), first, last)
        if changed:
            self.schedule.labels += changed
            self.schedule.last_label = self.memory.count
        return found

    def learn(self, steps: int | None = None) -> bool:
        progress, left = self.progress, math.inf if steps is None else steps
        if self.memory.count - progress.examined_at >= EXAMINE_EVERY:
            self._examine()
        while progress.slices_left or self.schedule.due(self.memory.count):
            if left <= 0:
                return True
            if not progress.slices_left or self.schedule.urgent(self.memory.count):
                self._begin_round()
            if progress.slices_left:
                self._train()
                left -= SLICE
        return False

    def take_updates(self) -> list[Update]:
        updates, self._updates = self._updates, []
        return updates

    def _seed(self) -> int:
        self.progress.draws += 1
        return int(np.random.SeedSequence([self.options.seed % 2**64, self.progress.draws]).generate_state(1)[0])

    def _lessons(self) -> dict[str, int]:
        return dict(zip(self.memory.layout.sensors, self.memory.sightings()[0].sum(axis=1).tolist(), strict=True))

    def _change_lineup(self, present: frozenset[str], generation: int, newcomers: frozenset[str]) -> None:
        roster, memory, model = self.roster, self.memory, self.model
        self._examine()
        self._file()
        before, was_teaching, was_trusted = frozenset(roster.present), bool(roster.learning), roster.trusted
        joining = [self.sensors[name] for name in sorted(present - memory.layout.names)]
        if joining:
            memory.relay(Layout([*memory.layout.sensors.values(), *joining]))
        recalled = {s.name for s in joining if self.recipe.lifelong and self.archive.recall(memory, s)}
        for sensor in joining:
            if (model or sensor.name in newcomers) and not (sensor.name in recalled and not before & present):
                roster.pupils[sensor.name] = generation
        roster.update(present, generation, newcomers)
        lessons = self._lessons()
        if not any(lessons[name] >= USABLE for name in present):
            for name in sorted(present):
                original = self.sensors[name].replaces
                if original in memory.layout.names - present and memory.stand_in(name, original):
                    recalled.add(name)
        if model is not None and present != before:
            if before - present and model.old and model.old.network.layout.names - present and was_teaching:
                model.trust_old(self.recipe.old_expert)
                model.calibration, model.next_calibration = model.next_calibration, Calibration()
            usable = {name for name, n in lessons.items() if n >= USABLE} | recalled
            if (before ^ present) & usable:
                known = sorted(present & usable) in self.progress.fitted
                self.schedule.demand(REFIT, memory.count + QUIET * known)
        if roster.learning and not was_teaching and (joining or not (model and model.old)):
            self.progress.teacher_wanted = True
            self.schedule.demand(REFRESH)
        self._graduate()
        if not (newcomers and newcomers >= set(self.trial.newcomers) and self.trial.newcomers):
            self.trial = Trial()
        self.trial.newcomers = sorted(newcomers)

    def _graduate(self) -> None:
        if self.roster.graduate(self._lessons()) and self.model:
            if self.roster.learning:
                self.progress.teacher_wanted = True
                self.schedule.demand(REFRESH)
            elif self.model.old and self.model.old.network.layout.names <= set(self.roster.present):
                self.model.trust_old(self.recipe.old_expert)
                self.schedule.demand(REFIT)
        self._teaching = bool(self.model and self.roster.learning and self.roster.trusted)

    def _taught(self, rows: Rows) -> Floats:
        """The old classifier's probabilities, and 0 for frames without its sensors."""
        taught = np.zeros_like(rows.taught)
        if self.model and self.model.old and not self.progress.teacher_wanted:
            layout = self.model.old.network.layout
            readable = rows.real[:, self.memory.layout.flags(layout.names)].any(axis=1)
            if readable.any():
                answers = self.model.old.ask(layout.take(rows.values[readable], self.memory.layout))
                taught[readable, : answers.shape[1]] = answers
        return taught

    def _file(self) -> None:
        memory = self.memory
        memory.file()
        self.progress.filed_at = memory.count
        pupils = memory.kept.real[:, memory.layout.flags(self.roster.pupils)].any(axis=1)
        waiting = np.flatnonzero(pupils & ~memory.kept.useful)
        memory.kept.taught[waiting] = self._taught(memory.kept[waiting])
        memory.trim(np.random.default_rng(self._seed()), spare=self.progress.teacher_wanted)

    def _alone(self) -> frozenset[str]:
        """The sensors that will be left once the overlap is over, as far as anyone has said."""
        newcomers = frozenset(self.roster.newcomers).intersection(self.roster.present) or self.roster.learning
        replaced = {self.sensors[name].replaces for name in newcomers if name in self.sensors}
        return newcomers if None in replaced else frozenset(self.roster.present) - replaced

    def _examine(self) -> None:
        memory, model, progress = self.memory, self.model, self.progress
        progress.examined_at = memory.count
        rows = memory.unexamined()
        if model is None or not len(rows):
            return
        layout, classes = model.network.layout, model.network.classes
        values = layout.take(rows.values, memory.layout)
        labelled = (rows.label != NO_LABEL) & (rows.label < len(classes)) & ~np.isnan(values).all(axis=1)
        if labelled.any():
            errors, count = model.examine(values[labelled], rows.label[labelled]), int(labelled.sum())
            expected = progress.error_rate
            if (errors - expected) * count > 3 + 4 * math.sqrt(count * expected * (1 - expected)):
                self.schedule.demand(REFRESH)
            progress.error_rate += (errors - expected) * count / (count + 200)
        if self.roster.newcomers:
            rows.taught = self._taught(rows)
            values[:, ~layout.mask(self._alone())] = np.nan
            fair = rows.useful & ~np.isnan(values[:, layout.mask(self.roster.newcomers)]).all(axis=1)
            fair &= rows.label < len(classes)
            if fair.any():
                answers, truth = model.ensemble().new.ask(values[fair]), rows.targets[fair].argmax(axis=1)
                model.next_calibration.update(answers, truth)
                self.trial.record([classes[c] for c in truth], [classes[c] for c in answers.argmax(axis=1)])
                verdict = self.trial.verdict(self.classes)
                if verdict["ready"] and not self.trial.announced:
                    self.trial.announced = True
                    self._updates.append(Notice("handover_ready", None, {"agreement": verdict["agreement"]}))

    def _begin_round(self) -> None:
        memory, roster, progress = self.memory, self.roster, self.progress
        self._examine()
        self._file()
        self._graduate()
        old = self.model.old.network.layout.names if self.model and self.model.old else frozenset()
        if retiring := roster.retiring() - old:
            for name in sorted(retiring) if self.recipe.lifelong else ():
                self.archive.store(memory, name)
            memory.relay(memory.layout.only(memory.layout.names - retiring))
            roster.forget(retiring)
        seen, labels = memory.sightings()
        lessons, here = seen.sum(axis=1), memory.layout.flags(roster.present)
        least = [int(min(counts[here], default=0)) for counts in (labels, lessons)]
        steps, urgent = self.schedule.start(memory.count, *least)
        if labels[here].max(initial=0) > 1.5 * progress.teacher_labels and roster.learning:
            progress.teacher_wanted = True
        usable = lessons >= np.minimum(USABLE, np.where(labels > 0, lessons[here].max(initial=1), USABLE))
        layout = memory.layout.only({n for n, ok in zip(memory.layout.sensors, usable) if ok} | old)
        progress.slices_left, self._table = 0, None
        if not layout.names.intersection(roster.present):
            return
        counts = dict(zip(memory.layout.sensors, lessons.tolist()))
        self._rebuild(layout, counts, urgent)
        assert self.model
        pupils = layout.names.intersection(roster.present) - (old if old else layout.names)
        total = sum(counts[name] for name in pupils)
        if pupils and self.recipe.translated and (urgent or not 0.7 < progress.translated_at / total <= 1):
            progress.translated_at = total
            translate(memory.kept, memory.layout, old, pupils, np.random.default_rng(self._seed()))
        lacking = seen < np.minimum(NEEDED, memory.frequency)
        active = here & memory.layout.flags(layout.names)
        untested = lacking[active].any(axis=0)
        proven = frozenset(n for n, ok in zip(memory.layout.sensors, active & ~lacking.any(axis=1)) if ok)
        progress.untested = [name for name, lacks in zip(memory.classes, untested) if lacks]
        guarded = self.recipe.guard_untested and proven and untested.any() and not untested.all()
        self.model.guard = Guard(proven, tuple(untested.tolist())) if guarded else None
        lineup = sorted(layout.names.intersection(roster.present))
        progress.fitted = [*[other for other in progress.fitted if other != lineup][-3:], lineup]
        progress.slices_left = max(1, round(steps * self.options.effort / SLICE))

    def _rebuild(self, layout: Layout, counts: dict[str, int], urgent: bool) -> None:
        memory, model, scaled_at = self.memory, self.model, self.progress.scaled_at
        same = model is not None and model.network.layout == layout and model.network.classes == memory.classes
        stale = [
            name
            for name in layout.sensors
            if counts[name] >= 1.5 * scaled_at.get(name, 0) or not same or (urgent and name in self.roster.present)
        ]
        if same and not stale:
            return
        table = np.zeros((self.recipe.bins + 3 if self.recipe.bins else 4, layout.width), np.float32)
        if model:
            table = np.nan_to_num(layout.take(model.network.scaling.table, model.network.layout))
        for name in stale:
            real = np.flatnonzero(memory.kept.real[:, memory.layout.flags([name])][:, 0])
            if len(real):
                values = memory.kept.values[real[spread_out(len(real), 2048)], memory.layout.slices[name]]
                table[:, layout.slices[name]] = statistics(values, self.recipe.bins)
        self.progress.scaled_at = {name: counts[name] if name in stale else scaled_at[name] for name in layout.sensors}
        if model and same:
            model.rescale(table)
            return
        network = Network(layout, memory.classes, table, self.recipe, self.device)
        network.initialise(self._seed())
        if model is None:
            self.model = Model(network)
            return
        if self.recipe.lifelong or layout.names <= model.network.layout.names:
            network.inherit(model.network)
        model.replace(network)

    def _lineups(self) -> dict[frozenset[str], float]:
        assert self.model
        names, roster = self.model.network.layout.names, self.roster
        wanted = [(frozenset(roster.present), 1.0), *((frozenset(other), 0.05) for other in self.progress.fitted[:-1])]
        if roster.learning & names and roster.trusted:
            wanted += [(self._alone(), 1.5), (roster.trusted, 0.2)]
        if self.model.guard:
            wanted.append((self.model.guard.proven, 0.5))
        shares: dict[frozenset[str], float] = {}
        for lineup, share in wanted:
            if lineup & names:
                shares[lineup & names] = shares.get(lineup & names, 0) + share
        return shares

    def _train(self) -> None:
        model, progress = self.model, self.progress
        assert model
        if self._table is None:
            self._table = Table(self.memory, model.network, model.old and model.old.network, self._lineups())
        model.fitter.fit(self._table, model.depths, torch.Generator(self.device).manual_seed(self._seed()))
        progress.steps += SLICE
        progress.slices_left -= 1
        if progress.slices_left:
            return
        self._table = None
        teachers = self.roster.trusted & model.network.layout.names
        if progress.teacher_wanted and teachers and self.roster.learning:
            model.old = Expert(model.network.copy(teachers), model.depths)
            model.trust_old(TEACHER_WEIGHT)
            progress.teacher_labels = float(self.memory.sightings()[1].max())
        progress.teacher_wanted = False
        self._graduate()
        probe = model.network.layout.take(self.memory.since(self.memory.count - 16).values, self.memory.layout)
        self._updates.append(export.freeze(model.ensemble(), self.classes, probe, None))

    def report(self) -> Report:
        report: Report = {"device": self.device.type, "steps": self.progress.steps, "untested": self.progress.untested}
        report["handover"] = self.trial.verdict(self.classes) if self.roster.newcomers else None
        return report

    def state(self) -> State:
        parts = {"memory": self.memory.state(), **({"model": self.model.state()} if self.model else {})}
        arrays = {f"{name}.{key}": array for name, part in parts.items() for key, array in part.arrays.items()}
        meta = {name: part.meta for name, part in parts.items()}
        meta |= {name: asdict(getattr(self, name)) for name in ("roster", "schedule", "progress", "trial")}
        return State(arrays, {**meta, "classes": self.classes})

    def restore(self, state: State) -> None:
        def part(name: str) -> State:
            arrays = {k.removeprefix(f"{name}."): a for k, a in state.arrays.items() if k.startswith(f"{name}.")}
            return State(arrays, state.meta[name])

        self.memory.restore(part("memory"))
        self.model = Model.restored(part("model"), self.recipe, self.device) if "model" in state.meta else None
        for name in ("roster", "schedule", "progress", "trial"):
            setattr(self, name, type(getattr(self, name))(**state.meta[name]))
        self.classes, roster = tuple(state.meta["classes"]), self.roster
        self._lineup = (frozenset(roster.present), roster.generation, frozenset(roster.newcomers))
        self._teaching = bool(self.model and roster.learning and roster.trusted)
