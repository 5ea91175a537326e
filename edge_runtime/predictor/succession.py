"""Which predictor may follow which, and what the classes of the earlier ones are called now."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trainer.interface import ExportedPredictor
from trainer.saving import Unsaved


class _Rename(NamedTuple):
    old: str
    new: str
    until: int | None  # the last version that it is for, once it has left the map: a later class may have the name


@dataclass
class Succession:
    """Withholds a predictor that has lost a class, as it would call those frames something else, most likely `ok`.

    It also keeps the list of renames, which gives the present names of any earlier predictor's classes.
    """

    _classes: Unsaved[Sequence[str]] = ()
    _renamed: Unsaved[Mapping[str, str]] = field(default_factory=dict)
    _renames: list[_Rename] = field(default_factory=list)
    _lacking: list[str] = field(default_factory=list)  # what the last candidate did not know, if it was not served
    _accepted: Unsaved[set[str]] = field(default_factory=set)

    def configure(self, classes: Sequence[str], renamed: Mapping[str, str], last_version: int) -> None:
        self._classes, self._renamed = classes, renamed
        self._lacking = [renamed.get(name, name) for name in self._lacking]
        self._renames = [
            each._replace(until=last_version) if each.until is None else each
            for each in self._renames
            if each.until is not None or renamed.get(each.old) != each.new
        ] + [_Rename(old, new, None) for old, new in renamed.items()]

    def names(self, classes: Iterable[str], version: int) -> list[str]:
        """The present names of classes of the predictor `version`."""
        names = list(classes)
        for old, new, until in self._renames:
            if until is None or version <= until:
                names = [new if name == old else name for name in names]
        return names

    @property
    def pending(self) -> bool:
        """Whether the learner's last predictor has yet to be served."""
        return bool(self._lacking)

    @property
    def lost(self) -> list[str]:
        """The classes for whose sake that one is withheld."""
        return [name for name in self._classes if name in self._lacking and name not in self._accepted]

    def allows(self, known: Iterable[str], version: int, candidate: ExportedPredictor) -> bool:
        """Whether the candidate may follow the predictor `version`, which knows the classes `known`."""
        if candidate.known is not None:
            covered = {self._renamed.get(name, name) for name in (*candidate.known, *candidate.withdrawn)}
            self._lacking = [name for name in self.names(known, version) if name not in covered]
            if self.lost:
                return False
        self._lacking, self._accepted = [], set()
        return True

    def accept(self, classes: Collection[str]) -> None:
        """The next predictor need not know these."""
        self._accepted = set(classes)
