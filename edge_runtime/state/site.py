"""The state directory of several tasks. Each has a folder in it, which is a whole state directory of its own."""

from __future__ import annotations

import json
import logging
import secrets
from collections.abc import Iterable
from typing import Any

from edge_runtime.common.task_folders import OF_A_TASK, names_a_folder
from edge_runtime.state.directory import StateDir
from edge_runtime.state.runtime import RUNTIME
from sensor_adapters.errors import InputError, suggest
from trainer.atomic_files import write_atomically

log = logging.getLogger(__name__)

INDEX = "site.json"


class SiteDir:
    def __init__(self, root: StateDir) -> None:
        self.root, self._index = root, root.path / INDEX

    def exists(self) -> bool:
        return self._index.is_file()

    def task(self, name: str) -> StateDir:
        return StateDir(self.root.path / name)

    def listed(self) -> list[str]:
        """The tasks that the service had last. A task that was removed keeps its folder, but is not among them."""
        return [str(name) for name in self._read().get("tasks", self._folders())]

    def gateway_id(self) -> str:
        """Tells this gateway from another with the same host name."""
        return str(self._read().get("id") or secrets.token_hex(3))

    def note(self, gateway_id: str, tasks: Iterable[str]) -> None:
        """Raises OSError."""
        if (index := {"id": gateway_id, "tasks": list(tasks)}) != self._read():
            write_atomically(self._index, json.dumps(index).encode())

    def _read(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._index.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}  # The next start writes it again.

    def _folders(self) -> list[str]:
        return sorted({path.parent.name for path in self.root.path.glob(f"*/{RUNTIME}*.state")})

    def lone_task(self) -> str | None:
        """The task whose state lies in the directory itself, as that of a service with one map does."""
        state = self.root.load(RUNTIME, repair=False)
        return str(state.meta["map"]["task"]["name"]) if state else None

    def move_in(self, name: str) -> None:
        """Give the lone task its folder. What names it goes last, so the next start completes a broken move."""
        folder, last = self.task(name).path, self.root.path / f"{RUNTIME}.state"
        if (folder / last.name).exists():
            raise InputError(f"both {self.root.path} and {folder} hold a state of {name}. Move one of them away.")
        folder.mkdir(exist_ok=True)
        paths = [path for pattern in OF_A_TASK for path in self.root.path.glob(pattern)]
        for path in sorted(paths, key=lambda each: (each == last, each.name.startswith(RUNTIME))):
            path.replace(folder / path.name)
        log.info("moved the state of %s to %s", name, folder)

    def choose(self, name: str | None, *, new: bool = False) -> StateDir:
        """The state that a command means by `--task`, or without it. With `new` it need not be there yet."""
        if name is not None and name == self.lone_task():
            return self.root
        tasks = self.listed() if self.exists() else []
        if name is None:
            if self.exists() and len(tasks) != 1:
                raise InputError(f"{self.root.path} holds several tasks. Give --task, with one of: {', '.join(tasks)}")
            return self.task(tasks[0]) if tasks else self.root
        known = [*dict.fromkeys([*tasks, *self._folders(), *filter(None, [self.lone_task()])])]
        if name in known or (new and names_a_folder(name)):
            return self.task(name)
        raise InputError(f"{self.root.path} holds no task {name!r}" + (f"; {suggest(name, known)}" if known else ""))
