"""Which sensors can teach, and which are still being taught."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from trainer.additions import whole, wholes
from trainer.bridge.lines import Line
from trainer.interface import Frame, Sensor
from trainer.layout import Layout

USABLE_FRAMES = 24  # frames with a target, before a network reads a sensor
TEACHING_FRAMES = 200  # before it may teach others, once its overlap is over
LONG_TAUGHT = 1000  # the same, where no overlap was announced


@dataclass
class SensorRoles:
    """The sensors that are present. Each is a student, which the model is still being taught, or else a teacher.

    A newcomer joined in the overlap under way. It is usually a student, and may stay one after the overlap.
    """

    generation: int = 1
    present: list[str] = field(default_factory=list)
    newcomers: list[str] = field(default_factory=list)
    #: The students, present or not, each with the generation in which it joined.
    enrolled: dict[str, int] = field(default_factory=dict)
    absent: dict[str, int] = field(default_factory=dict)  # each with the generation in which it left
    #: The sensors that read the same as the newcomers, once each of those has one.
    twins: list[str] = field(default_factory=list)

    @property
    def students(self) -> frozenset[str]:
        return frozenset(self.enrolled).intersection(self.present)

    @property
    def teachers(self) -> frozenset[str]:
        return frozenset(self.present).difference(self.enrolled)

    @property
    def members(self) -> frozenset[str]:
        """The sensors that have reported in this generation."""
        return frozenset(self.present).union(name for name, left in self.absent.items() if left == self.generation)

    def replaced(self, newcomers: Iterable[str], sensors: Mapping[str, Sensor]) -> frozenset[str]:
        """The sensors that the newcomers replace: those that the map names, if they exist, or else the twins."""
        named = frozenset(filter(None, (sensors[name].replaces for name in newcomers)))
        return frozenset(name for name in self.members if whole(name) in named) or self.members.intersection(self.twins)

    def remaining(self, layout: Layout) -> frozenset[str]:
        """The sensors that will be left after the overlap: all but the replaced, or else just the newcomers."""
        present = frozenset(self.present)
        newcomers = present.intersection(self.newcomers) or self.students
        replaced = self.replaced(newcomers, layout.sensors)
        return newcomers | (present - replaced) if replaced else newcomers

    def note_twins(self, lines: Sequence[Line], layout: Layout) -> None:
        """Note the newcomers' twins. One that reads only a small part of what a sensor does has no twin in it."""
        own = [line for line in lines if line.sensor in self.newcomers]
        read = Counter(line.source for line in own)
        own = [x for x in own if x.trusted and x.leads]
        own = [x for x in own if 2 * read[x.source] > len(layout.sensors[x.source].features)]
        sources = wholes(line.source for line in own) if wholes(x.sensor for x in own) == wholes(self.newcomers) else []
        self.twins = sorted(name for name in self.members if whole(name) in sources)

    def is_unchanged_by(self, frame: Frame) -> bool:
        """Whether the frame brings no news of sensors."""
        return (
            frame.generation == self.generation
            and frame.features.keys() == set(self.present)
            and frame.newcomers == set(self.newcomers)
        )

    def enrol(self, name: str, generation: int) -> None:
        self.enrolled[name] = generation

    def discharge(self, name: str) -> None:
        self.enrolled.pop(name, None)

    def update(self, frame: Frame) -> None:
        for name in self.present:
            self.absent[name] = self.generation
        self.absent = {name: left for name, left in self.absent.items() if name not in frame.features}
        if (back := self.generation - frame.generation) > 0:  # the runtime has lost its state, and counts anew
            self.enrolled = {name: joined - back for name, joined in self.enrolled.items()}
            self.absent = {name: left - back for name, left in self.absent.items()}
        self.generation = frame.generation
        self.twins = self.twins if frame.newcomers == set(self.newcomers) else []
        self.present, self.newcomers = sorted(frame.features), sorted(frame.newcomers)

    def graduate(self, targets: Mapping[str, int], labels: Mapping[str, int]) -> bool:
        """Make teachers of the students with enough `targets`, or half their teachers' `labels`. True if any were."""
        alone, known = not self.teachers, max((labels[name] for name in self.teachers), default=0)
        done = [
            name
            for name in self.students.difference(self.newcomers)
            if targets[name]
            >= (USABLE_FRAMES if alone else TEACHING_FRAMES if self.generation > self.enrolled[name] else LONG_TAUGHT)
            or 2 * labels[name] > known
        ]
        for name in done:
            del self.enrolled[name]
        return bool(done)

    def retiring(self) -> frozenset[str]:
        """The sensors that a later generation has done without, and students that left and were followed by others."""
        return frozenset(
            name
            for name, left in self.absent.items()
            if left < self.generation or (name in self.enrolled and self.students)
        )

    def forget(self, names: frozenset[str]) -> None:
        for name in names:
            self.enrolled.pop(name, None)
            self.absent.pop(name, None)
        self.present = [name for name in self.present if name not in names]
