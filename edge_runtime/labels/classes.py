"""A task's classes: those of the map, and those that people have named without editing it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from edge_runtime.labels.limits import BadLabel, unknown_class
from edge_runtime.sensor_map.class_names import is_reserved, spelled_as
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.store.ledger import LabelEntry
from edge_runtime.store.ledger.entries import EPISODE, NAMED
from sensor_adapters.value_types import is_name

MOST = 64  # classes, beyond which no name is added
STRAY = 'not a class; a new one is named with {"label": "NAME"}'


def classes_of(task: TaskSettings, entries: Sequence[LabelEntry], others: Iterable[str | None]) -> tuple[str, ...]:
    """`others` are the names of lessons, and of labels that wait.

    With no `classes` in the map every label names one. Otherwise only the answer to an episode does, or a name that was
    typed on the page, even once it is undone. Such a class lasts as long as any label has it.
    """

    def present(names: Iterable[str | None]) -> list[str]:
        return [task.renamed.get(name, name) for name in names if name]

    labelled = present([*(each.name for each in entries if not each.undone), *others])
    answers = set(present(each.name for each in entries if each.origin in (EPISODE, NAMED)))
    return tuple(dict.fromkeys([*task.first_classes, *(x for x in labelled if not task.classes or x in answers)]))


def class_for(name: str, task: TaskSettings, classes: Sequence[str], *, answer: bool, bare: bool) -> str:
    """The class that a label's name stands for, which may be a new one. Raises BadLabel.

    An `answer` may be new whatever the map has. A `bare` name came with nothing to show that it is meant as a label.
    """
    if name in classes:
        return name
    name = str(name).strip()
    may_be_new = answer or not task.classes
    if may_be_new and (old := spelled_as(name, task.renamed)):
        name = task.renamed[old]
    if known := spelled_as(name, classes):
        return known
    if not may_be_new:
        raise unknown_class(name, classes)
    if bare and name not in (task.faults or ()):
        raise BadLabel(STRAY, str(unknown_class(name, classes)))
    check_new_class(name, classes)
    return name


def check_new_class(name: str, classes: Sequence[str]) -> None:
    if not is_name(name) or is_reserved(name):
        raise BadLabel("not a class name", f"{name!r:.60} cannot be the name of a class")
    if known := spelled_as(name, classes):
        raise BadLabel("not a class name", f"{name!r} is another spelling of the class {known!r}")
    if len(classes) >= MOST:
        raise BadLabel("too many classes", f"there are {len(classes)} classes already, so add {name!r} to the map")
