"""The state directory of several tasks. Each has a folder in it, which is a whole state directory of its own."""

from __future__ import annotations

import json
import logging
import secrets
from typing import NamedTuple

from edge_runtime.common.natural_order import natural
from edge_runtime.common.task_folders import OF_A_TASK, names_a_folder
from edge_runtime.store.state.directory import StateDir
from edge_runtime.store.state.runtime import RUNTIME
from sensor_adapters.errors import InputError, suggest
from trainer.atomic_files import write_atomically

log = logging.getLogger(__name__)

INDEX = "site.json"


class Index(NamedTuple):
    id: str  # tells this gateway from another with the same host name
    tasks: dict[str, str] | None  # the file of each one's map
    wills: list[list[str]]  # see `outputs.presence`


class SiteDir:
    def __init__(self, root: StateDir) -> None:
        self.root, self._index = root, root.path / INDEX

    def exists(self) -> bool:
        return self._index.is_file()

    def task(self, name: str) -> StateDir:
        return StateDir(self.root.path / name)

    def listed(self) -> list[str]:
        """The tasks that the service had last. A task that was removed keeps its folder, but is not among them."""
        index = self.index()
        return self._folders() if index.tasks is None else list(index.tasks)

    def index(self) -> Index:
        try:
            stored = json.loads(self._index.read_bytes())
            wills = [[str(broker), str(topic), str(payload)] for broker, topic, payload in stored["wills"]]
            return Index(str(stored["id"]), {name: str(path) for name, path in stored["tasks"].items()}, wills)
        except (OSError, ValueError, TypeError, LookupError, AttributeError):
            return Index(secrets.token_hex(3), None, [])  # The next start writes it again.

    def note(self, index: Index) -> None:
        """Raises OSError."""
        if index != self.index():
            self.root.path.mkdir(parents=True, exist_ok=True)
            write_atomically(self._index, json.dumps(index._asdict()).encode())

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
                names = ", ".join(sorted(tasks or self._folders(), key=natural))
                raise InputError(f"{self.root.path} is for several tasks. Give --task, with one of: {names}")
            return self.task(tasks[0]) if tasks else self.root
        known = [*dict.fromkeys([*tasks, *self._folders(), *filter(None, [self.lone_task()])])]
        if name in known:
            return self.task(name)
        if new and names_a_folder(name):
            if not (self.exists() or self.lone_task()):  # so that a service with just this map finds it
                self.note(self.index()._replace(tasks={name: ""}))
            return self.task(name)
        raise InputError(f"{self.root.path} holds no task {name!r}" + (f"; {suggest(name, known)}" if known else ""))
