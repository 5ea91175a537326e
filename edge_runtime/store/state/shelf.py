"""The last few predictors, kept so that one can be served again."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from edge_runtime.store.state.directory import StateDir
from sensor_adapters.errors import InputError
from trainer.interface import State

KEPT = 5
KEPT_GENERATIONS = 3  # earlier generations, of which the last predictor stays as well, and the last before the overlap
_FOLDER = "predictors"
_PINNED, _ACCEPTED = "pinned", f"{_FOLDER}/accepted"
_NAME = re.compile(r"v(\d+)-generation(\d+)(-overlap)?\.state")

Stage = tuple[int, bool]  # a generation, and whether the overlap with the next had begun


class Shelf:
    """Holds snapshots of predictors. The pinned predictor is a copy, so it outlasts the others."""

    def __init__(self, state_dir: StateDir) -> None:
        self._state_dir = state_dir

    def versions(self) -> dict[int, int]:
        """The generation of each version, oldest first."""
        return {version: generation for version, (generation, _) in self._stages().items()}

    def _stages(self) -> dict[int, Stage]:
        names = (_NAME.fullmatch(path.name) for path in (self._state_dir.path / _FOLDER).glob("*.state"))
        return dict(sorted((int(name[1]), (int(name[2]), bool(name[3]))) for name in names if name))

    def put(self, predictor: State) -> None:
        version, kept = predictor.meta["version"], self._stages()
        if version in kept:
            return
        kept[version] = stage(predictor)
        self._state_dir.save(_part(version, *kept[version]), predictor)
        for each in surplus(kept):
            self._state_dir.remove(_part(each, *kept[each]))

    def get(self, version: int) -> State | None:
        found = self._stages().get(version)
        return found and self._state_dir.load(_part(version, *found), repair=False)

    def newest(self) -> State | None:
        return next(filter(None, map(self.get, reversed(self.versions()))), None)

    def pinned(self) -> State | None:
        return self._state_dir.load(_PINNED, repair=False)

    def require(self, version: int) -> State:
        for predictor in (self.get(version), self.pinned()):
            if predictor and predictor.meta["version"] == version:
                return predictor
        kept = ", ".join(map(str, self.versions())) or "none"
        raise InputError(f"there is no good copy of predictor {version} in {self._state_dir.path} (kept: {kept})")

    def pin(self, version: int) -> None:
        self._state_dir.save(_PINNED, self.require(version))

    def unpin(self) -> None:
        self._state_dir.remove(_PINNED)

    def accept(self, classes: Sequence[str], predictor: Mapping[str, Any]) -> None:
        """The one that follows the predictor with this `meta` need not know these classes."""
        self._state_dir.save(_ACCEPTED, State({}, {"after": _identity(predictor), "classes": list(classes)}))

    def accepted(self, predictor: Mapping[str, Any]) -> list[str]:
        saved = self._state_dir.load(_ACCEPTED, repair=False)
        return list(saved.meta["classes"]) if saved and saved.meta["after"] == _identity(predictor) else []


def stage(predictor: State) -> Stage:
    return predictor.meta["generation"], predictor.meta["overlap"]


def surplus(stages: Mapping[int, Stage]) -> set[int]:
    """The versions that need not be kept, given the stage of each, oldest first."""
    generations = list(dict.fromkeys(generation for generation, _ in stages.values()))[-KEPT_GENERATIONS - 1 :]
    last_of_each = {each: version for version, each in stages.items() if each[0] in generations}
    return set(list(stages)[:-KEPT]).difference(last_of_each.values())


def _part(version: int, generation: int, overlap: bool) -> str:
    return f"{_FOLDER}/v{version}-generation{generation}{'-overlap' * overlap}"


def _identity(predictor: Mapping[str, Any]) -> list[Any]:
    """What tells a predictor from others. A version is not enough, as they start again when the state is lost."""
    return [predictor.get("version"), predictor.get("time")]
