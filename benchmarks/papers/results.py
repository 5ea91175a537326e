"""Results on disk: a file for each experiment, and in it a line for each method and seed."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Result = dict[str, Any]


def _read(path: Path) -> dict[tuple[str, int], Result]:
    return {(line["method"], line["seed"]): line for line in map(json.loads, path.read_text().splitlines())}


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runs = {path.stem: _read(path) for path in sorted(folder.glob("*.jsonl"))}

    def has(self, experiment: str, method: str, seed: int) -> bool:
        return (method, seed) in self.runs.get(experiment, {})

    def of(self, experiment: str, method: str) -> list[Result]:
        """In the order of the seeds."""
        return [line for (name, _), line in sorted(self.runs.get(experiment, {}).items()) if name == method]

    def add(self, experiment: str, lines: Iterable[Result]) -> None:
        path = self.folder / f"{experiment}.jsonl"
        runs = self.runs[experiment] = _read(path) if path.exists() else {}  # another command may have added to it
        runs.update({(line["method"], line["seed"]): line for line in lines})
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        draft.write_text("".join(json.dumps(runs[key], separators=(",", ":")) + "\n" for key in sorted(runs)))
        draft.replace(path)
