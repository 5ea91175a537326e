"""The `task` section: what is predicted, and how often."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from edge_runtime.records import OFF
from edge_runtime.sensor_map.class_names import is_reserved
from edge_runtime.sensor_map.meanings import OPPOSITES_OF_A_FAULT, Meanings, meanings
from edge_runtime.sensor_map.rules import Condition, Limit
from sensor_adapters.settings import BadKey, Settings
from sensor_adapters.value_types import Delay, Duration, Name, Timeout

NORMAL = OPPOSITES_OF_A_FAULT[0]


class TaskSettings(Settings):
    """What is predicted, and how often."""

    name: Name = "task"
    """The machine's name. With several tasks, `extends` or `${task}`, the default is the file's name."""
    classes: tuple[Name, ...] = ()
    """The names that a label may have, at least two. With `baseline` they may be left out, and labels name them."""
    faults: tuple[Name, ...] | None = None
    """The classes that are faults. The other `classes` are then healthy. By default
    [their names decide](answers.md#which-classes-are-faults)."""
    give_up: tuple[Name, ...] = ()
    """Faults that you accept to miss. A healthy class is published even if the sensors cannot tell it from these."""
    baseline: Duration | None = None
    """The first stretch of running counts as normal, so that unfamiliar frames are flagged with no labels."""
    context: tuple[str, ...] = ()
    """Channels that [explain the others](alarms.md#load-and-weather), such as the load and the weather. They are
    causes, and never a fault."""
    renamed: dict[Name, Name] = Field(default_factory=dict)
    """Classes that have a new name, as `{old: new}`. Their labels and all that was learned go with them."""
    every: Duration | Literal["message"] = 1.0
    """One frame per period. `message` makes a frame of each message."""
    window: Duration | None = None
    """Summarise each channel over this span. Otherwise a frame has its newest reading."""
    settle: Delay | None = None
    """Sensors that start or die within this span count as one change. By default the longest finite timeout."""
    longest_overlap: Timeout = 7 * 86400.0
    """An overlap in which no sensor dies ends after this long."""
    smooth: bool = True
    """The frames before a doubtful one help to decide its class, if the labels show that classes last."""
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.0
    """A prediction with less confidence than this becomes `unknown`."""
    hold: Delay | None = None
    """A new class must lead for this long before it is published. Each change sends `class_changed`."""
    unfamiliar: Literal["unknown", "flag"] | None = None
    """What is predicted for an [unfamiliar frame](alarms.md#novelty). By default it is never a healthy class."""
    sensitivity: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    """Multiplies the novelty. Lower it for fewer false alarms."""
    running: Condition | None = None
    """While this is false the prediction is `off`, and nothing is learned or flagged."""
    limits: tuple[Limit, ...] = ()
    """Fixed alarm limits, which hold whatever the model thinks."""
    blind_after: Timeout | None = None
    """A [warning](alarms.md#blind-for-too-long) is raised when there has been no answer for this long."""
    label_requests: Annotated[int, Field(ge=0, le=86400)] = 0
    """Ask for labels of doubtful frames, at most this many times a day."""
    virtual_sensors: bool = False
    """After a handover, publish estimates of what the dead sensors would have read."""

    @property
    def healthy(self) -> str:
        """The class of the baseline, and of an episode that is called normal."""
        return next((name for word in OPPOSITES_OF_A_FAULT for name in self.classes if name.lower() == word), NORMAL)

    def meanings(self, classes: Sequence[str]) -> Meanings:
        """Which of these are healthy and which are faults. They may include classes that labels have named."""
        return meanings(classes, self.faults, self.first_classes)

    @property
    def first_classes(self) -> tuple[str, ...]:
        """Before anybody has named another."""
        return tuple(dict.fromkeys([*self.classes, self.healthy])) if self.baseline else self.classes

    @property
    def reach(self) -> float:
        """Seconds from an instant to the furthest reading that the next frame summarises."""
        return max(self.window or 0.0, 0.0 if self.every == "message" else self.every)

    @property
    def predicts_unfamiliar(self) -> bool:
        """Whether an unfamiliar frame is published as `unfamiliar`, and not as `unknown`."""
        return not self.classes and self.unfamiliar is None

    @field_validator("every", "window")
    @classmethod
    def _measurable(cls, span: float | str | None) -> float | str | None:
        if isinstance(span, float) and span < 1e-6:
            raise ValueError("must be at least a microsecond")
        return span

    @field_validator("classes")
    @classmethod
    def _distinct(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        for name in classes:
            if classes.count(name) > 1:
                raise ValueError(f"{name!r} is listed twice")
        return classes

    @model_validator(mode="after")
    def _can_learn(self) -> TaskSettings:
        if self.baseline is None and len(self.classes) < 2:
            raise BadKey(("classes",), "needs at least 2 items, unless the task has a `baseline`")
        if self.running and OFF in self.classes:
            raise BadKey(("classes",), f"{OFF!r} is what is predicted while `running` is false, so it is no class")
        for name in self.faults or ():
            if self.baseline and name == self.healthy:
                raise BadKey(("faults",), f"{name!r} is the class of the baseline, so it is no fault")
            if self.classes and name not in self.classes:
                raise BadKey(("faults",), f"{name!r} is not in task.classes")
        for name in self.meanings(self.give_up)["healthy"]:
            raise BadKey(("give_up",), f"{name!r} is a healthy class, and only a fault can be given up")
        if self.baseline and NORMAL not in self.first_classes:  # as the baseline was called while it had no classes
            self.renamed.setdefault(NORMAL, self.healthy)
        return self

    @field_validator("classes", "renamed")
    @classmethod
    def _not_reserved(cls, names: tuple[str, ...] | dict[str, str], info: ValidationInfo) -> object:
        """Only a map from a file has a context. One that a state has saved must open as it is."""
        for name in names.values() if isinstance(names, dict) else names:
            if info.context and is_reserved(name, off=False):
                raise ValueError(f"{name!r} is what is predicted when no class fits, so it is no class")
        return names

    @field_validator("renamed")
    @classmethod
    def _from_gone_to_present(cls, renamed: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        classes = info.data.get("classes", ())  # absent if they have an error of their own
        for old, new in renamed.items() if classes else ():
            if new not in classes:
                raise ValueError(f"the new name {new!r} is not in task.classes. Write {{old: new}}")
            if old in classes:
                raise ValueError(f"the old name {old!r} is still in task.classes")
        return renamed
