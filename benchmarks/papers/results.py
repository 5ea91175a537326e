"""Results on disk: a file for each experiment, and in it a line for each method and seed."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Result = dict[str, Any]


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runs: dict[str, dict[tuple[str, int], Result]] = {}
        for path in sorted(folder.glob("*.jsonl")):
            lines = map(json.loads, path.read_text().splitlines())
            self.runs[path.stem] = {(line["method"], line["seed"]): line for line in lines}

    def has(self, experiment: str, method: str, seed: int) -> bool:
        return (method, seed) in self.runs.get(experiment, {})

    def of(self, experiment: str, method: str) -> list[Result]:
        """In the order of the seeds."""
        return [line for (name, _), line in sorted(self.runs.get(experiment, {}).items()) if name == method]

    def add(self, experiment: str, lines: Iterable[Result]) -> None:
        runs = self.runs.setdefault(experiment, {})
        runs.update({(line["method"], line["seed"]): line for line in lines})
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{experiment}.part"
        draft.write_text("".join(json.dumps(runs[key], separators=(",", ":")) + "\n" for key in sorted(runs)))
        draft.replace(self.folder / f"{experiment}.jsonl")
