"""What the parts of an OLD3S learner have in common: the frames, the sensors' roles and the model."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from trainer import spells
from trainer.devices import choice
from trainer.interface import Floats, Frame, Options, Sensor
from trainer.layout import Bools
from trainer.memory.archive import Archive
from trainer.memory.aside import SetAside
from trainer.memory.store import NO_LABEL, FrameRows, Memory
from trainer.network.vae import Network
from trainer.novelty.familiar import Watched
from trainer.numerics.scaling import SPREAD
from trainer.numerics.seeds import Seeds
from trainer.old3s.model import Model, SavedModel
from trainer.old3s.model_backups import Backup, ModelBackups
from trainer.old3s.schedule import REFIT_STEPS, REFRESH_STEPS, Schedule
from trainer.old3s.sensor_roles import SensorRoles
from trainer.recipe import Recipe
from trainer.saving import Unsaved

TEACHER_WEIGHT = 0.9  # in the ensemble, while the teacher's own sensors are still there
HINDSIGHT_FRAMES = 32  # frames, over which later ones can change what a frame is taught
TEACHER_OUTGROWN = 1.5  # growth of its sensors' labels after which the teacher is renewed


@dataclass
class LearnerState:
    """What the learner's parts share. They read its attributes, and change them only through methods."""

    options: Unsaved[Options]
    recipe: Unsaved[Recipe]
    seeds: Seeds = field(init=False)
    aside: SetAside = field(init=False)
    classes: tuple[str, ...] = ()
    healthy: list[str] = field(default_factory=list)
    backups: ModelBackups = field(default_factory=ModelBackups)
    roles: SensorRoles = field(default_factory=SensorRoles)
    schedule: Schedule = field(default_factory=Schedule)
    filed_at: int = 0  # a frame's number
    teacher_wanted: bool = False  # the teacher is to be replaced by a copy of the network after the next round
    teacher_labels: int = 0  # how many labels the teacher was trained on
    #: For each newcomer, the first frame that can show it to be a twin.
    paired_since: dict[str, int] = field(default_factory=dict)
    withdrawn_lessons: list[float] = field(default_factory=list)  # each by the stamp of its first frame

    def __post_init__(self) -> None:
        self.devices, self.seeds = choice.usable(self.options.device), Seeds(self.options.seed)
        self.sensors: dict[str, Sensor] = {}
        self.archive = Archive(self.options.archive, self.options.archive_bytes)
        self.memory = Memory()  # The learner saves this and the model, each in a form of its own.
        self.model: Model | None = None
        self.aside = SetAside(self.memory)

    def rename(self, old: str, new: str) -> None:
        memory = self.memory
        merging = new in memory.classes and memory.all_labels()[memory.classes.index(new)] > 0
        self.classes = tuple(dict.fromkeys(new if name == old else name for name in self.classes))
        self.healthy = sorted({new if name == old else name for name in self.healthy})
        names = [new if name == old else name for name in memory.classes]
        memory.rename(old, new)
        self.aside.renumber(names)
        self.archive.rename(old, new)
        if self.model is None:
            return
        earlier = [self.loaded(backup.model) for backup in self.backups.kept]
        for model in (self.model, *earlier):
            model.rename(old, new)
            if merging:  # the teacher is not trained, so it would never learn the other half of the class
                model.dismiss_teacher()
                self.teacher_wanted = bool(self.roles.students)
        for backup, model in zip(self.backups.kept, earlier, strict=True):
            backup.model = model.saved()
        self.schedule.demand(REFIT_STEPS if merging else REFRESH_STEPS, rationed=False)

    def withdrawn(self) -> tuple[str, ...]:
        """The classes whose last labels were withdrawn or corrected."""
        memory = self.memory
        labelled = self.aside.labelled().union(memory.classes[n] for n in np.flatnonzero(memory.kept_labels()))
        memory.withdrawn_classes -= labelled
        return tuple(sorted(memory.withdrawn_classes))

    def follow_lesson(self, stamp: float, changed: bool, withdrawn: bool) -> None:
        """Act on a label for another machine's frames. Frames that the teacher gave a withdrawn class are dropped.

        A new withdrawal always makes a predictor. After a kill, the one that is served may know frames that this lacks.
        """
        if withdrawn and stamp not in self.withdrawn_lessons:
            self.withdrawn_lessons = [*self.withdrawn_lessons, stamp]
        elif not changed:
            return
        kept, gone = self.memory.kept, [self.memory.classes.index(name) for name in self.withdrawn()]
        guessed = kept.useful & (kept.label == NO_LABEL)
        self.memory.discard(np.flatnonzero(guessed & np.isin(kept.taught.argmax(axis=1), gone)))
        self.schedule.demand(REFIT_STEPS, rationed=False)
        if self.teaching:  # the teacher is not trained, and would pass on what it knew before
            self.want_teacher()

    def go_back_to(self, backup: Backup) -> Model:
        students, self.model = self.roles.students, self.loaded(backup.model)
        self.teacher_wanted = bool(students.difference(backup.present) if self.model.teacher else students)
        return self.model

    def recall(self, frames: Sequence[Frame], unsure: Bools) -> None:
        """Take in old frames again. The columns that are `unsure` are left empty."""
        memory = self.memory
        lacking = [frames[place] for place in memory.lacks(np.array([frame.stamp for frame in frames], np.float64))]
        if not lacking:
            return
        if memory.overfull:
            memory.trim(self.seeds.for_numpy(), spare=self.teacher_wanted)
        values = np.array([memory.layout.row(frame.features) for frame in lacking])
        values[:, unsure] = np.nan
        memory.recall(np.array([frame.stamp for frame in lacking], np.float64), values)

    def adopt(self, network: Network) -> Model:
        """Train and serve this network from now on."""
        if self.model is None:
            self.model = Model(network)
        else:
            self.model.replace(network)
        return self.model

    @property
    def teaching(self) -> bool:
        return bool(self.model and self.roles.enrolled and self.roles.students and self.roles.teachers)

    @property
    def teacher_inputs(self) -> frozenset[str]:
        """The sensors that the teacher reads, whether they are still there or not."""
        return self.model.teacher.network.layout.names if self.model and self.model.teacher else frozenset()

    def answerable(self, model: Model) -> tuple[str, ...]:
        """The classes of a predictor. It includes those that have left the map, or their frames would get another."""
        return tuple(dict.fromkeys([*self.classes, *model.known]))

    def watched(self, model: Model) -> Watched:
        """The sensors to judge novelty by. A newcomer is one once an old sensor has gone, or if it has many labels."""
        layout, roles, teachers = model.network.layout, self.roles, self.teacher_inputs
        waiting = roles.newcomers if teachers and teachers <= set(roles.present) else []
        if waiting:
            labels = self.memory.labels_by_sensor()
            waiting = [name for name in waiting if 4 * labels.get(name, 0) <= max(labels.values())]
        sensors = frozenset(roles.present) if roles.newcomers else roles.members  # a dead one may return with a fault
        own = layout.only(sensors.difference(waiting))
        return Watched(own, layout.only(teachers) if teachers else None, layout.only(sensors))

    def teacher_answers(self, rows: FrameRows) -> Floats:
        """The teacher's probabilities, and 0 for frames without its sensors."""
        taught = np.zeros_like(rows.taught)
        readable = rows.real[:, self.memory.layout.flags(self.teacher_inputs)].any(axis=1)
        if self.model and self.model.teacher and readable.any() and not self.teacher_wanted:
            teacher = self.model.teacher
            answers = teacher.ask(teacher.network.layout.take(rows.values[readable], self.memory.layout))
            taught[readable, : answers.shape[1]] = answers
        return taught

    def want_teacher(self) -> None:
        self.teacher_wanted = True

    def forget_twins(self, names: Collection[str]) -> None:
        known = {name: since for name, since in self.paired_since.items() if name in self.memory.layout.names}
        self.paired_since = known | dict.fromkeys(names, self.memory.count)
        if self.model:
            self.model.set_lines(line for line in self.model.lines if line.sensor not in names)

    def end_teaching_of(self, name: str) -> None:
        """Stop teaching a sensor that has inherited a history, which the teacher does not know."""
        self.roles.discharge(name)
        if self.model:
            self.model.dismiss_teacher()
        self.teacher_wanted = bool(self.roles.students)

    def teacher_is_outgrown(self, labels: Mapping[str, int]) -> bool:
        most = max((labels[name] for name in self.roles.teachers), default=0)
        return bool(self.roles.students) and most > TEACHER_OUTGROWN * self.teacher_labels

    def renew_teacher(self, model: Model) -> None:
        """After a round: if a teacher was wanted, copy what the network knows of the teacher sensors."""
        sensors = self.roles.teachers & model.network.layout.names
        if self.teacher_wanted and sensors and self.roles.students:
            model.appoint_teacher(self.memory, sensors, self.healthy, TEACHER_WEIGHT)
            labels = self.memory.labels_by_sensor()
            self.teacher_labels = max(labels.get(name, 0) for name in sensors)
        self.teacher_wanted = False

    @property
    def filing_at(self) -> int:
        """The number of the frame before which it must file again."""
        return self.filed_at + len(self.memory.recent.serial) // 2

    def file(self) -> None:
        """Keep the frames that have a label, and those of students with what the teacher makes of them."""
        memory = self.memory
        memory.file()
        self.filed_at = memory.count
        waiting = np.flatnonzero(memory.reported(self.roles.enrolled) & ~memory.kept.useful)
        memory.teach(waiting, self.teacher_answers(memory.kept[waiting]))
        if len(waiting) and self.model and self.model.persistence:
            rows = self.in_hindsight(int(memory.kept.serial[waiting].min()))
            _, new, places = np.intersect1d(rows.serial, memory.kept.serial, return_indices=True)
            taught = memory.kept.taught[places].any(axis=1)
            memory.teach(places[taught], rows.taught[new[taught]])
        memory.trim(self.seeds.for_numpy(), spare=self.teacher_wanted)

    def in_hindsight(self, since: int) -> FrameRows:
        """The recent frames that the teacher can read, from a little before `since`, and what it makes of them.

        Where classes come in spells, each frame is read together with those before and after it.
        """
        persistence = self.model.persistence if self.model else {}
        margin = HINDSIGHT_FRAMES if persistence else 0
        rows = self.memory.since(since - 2 * margin)
        rows = replace(rows, taught=self.teacher_answers(rows))
        readable = rows.taught.any(axis=1)
        if persistence and readable.any() and self.model and self.model.teacher:
            stays = np.array([persistence.get(name, 0.0) for name in self.memory.classes])
            network = self.model.teacher.network
            lacking = np.isnan(network.layout.take(rows.values, self.memory.layout))
            # Without one of its features it makes the same guess in every frame, and many guesses are no evidence.
            whole = ~lacking[:, network.scaling.table[SPREAD] > 0].any(axis=1, keepdims=True)
            rows = replace(rows, taught=np.where(whole, spells.smoothed(rows.taught * whole, stays), rows.taught))
        return rows[readable & (rows.serial >= since - margin)]

    def loaded(self, saved: SavedModel) -> Model:
        return Model.load(saved, self.recipe, self.devices)
