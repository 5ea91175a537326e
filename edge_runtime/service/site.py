"""A service with several maps. A task that cannot run says why, is tried again, and leaves the others alone."""

from __future__ import annotations

import logging
import re
import socket
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from edge_runtime.common.natural_order import natural
from edge_runtime.common.problems import Problems
from edge_runtime.common.task_log import for_task
from edge_runtime.dashboard.pages import Pages
from edge_runtime.outputs.presence import Presence
from edge_runtime.sensor_map.site import Plan, TaskMap, plan_site, site_advice
from edge_runtime.service.control import ControlSocket, Message
from edge_runtime.service.runner import TEND_EVERY, Shared, TaskRunner
from edge_runtime.service.systemd import Notifier, configure_logging
from edge_runtime.status.site import SiteTrouble
from edge_runtime.store.state.site import Index, SiteDir
from sensor_adapters.errors import InputError

log = logging.getLogger(__name__)

TRAINER_STOP = 9.0  # seconds. The unit gives a stop 15.
FIRST_RETRY, LONGEST_RETRY = 5.0, 900.0


@dataclass
class _Task:
    map: TaskMap
    runner: TaskRunner | None = None
    lock: ExitStack = field(default_factory=ExitStack)
    failure: str = "it is starting"  # while it has no runner
    is_refused: bool = False  # the failure is in its map or its state
    retry_at: float = 0.0
    pause: float = FIRST_RETRY


class Site:
    longest_stop = TRAINER_STOP + 3.0

    def __init__(self, configs: Sequence[Path], folder: SiteDir, shared: Shared, notifier: Notifier) -> None:
        self._configs, self._folder, self._notifier = configs, folder, notifier
        index = folder.index()
        self._files = {name: Path(path) for name, path in (index.tasks or {}).items()}  # of the tasks that have run
        self._first_plan = plan = plan_site(configs, {}, self._files)
        if not plan.tasks:
            raise InputError("\n".join(plan.refused.values()) or f"{configs[0]} holds no map, such as pump1.yaml")
        self._id = index.id
        host = re.sub(r"[^\w.-]", "-", socket.gethostname())
        self._presence = Presence(f"edge-runtime/{host}-{self._id}/status", index.wills)
        self._shared = replace(shared, presence=self._presence, pages=Pages(self.trouble))
        self._problems = Problems()
        self._control = ControlSocket(folder.root.path, self._answer, self._problems)
        self._tasks: dict[str, _Task] = {}  # replaced, never changed, so any thread may go through it
        self._refused: dict[str, str] = {}  # why each unused map is refused, by its task's name or else its own
        self._tend_at = 0.0

    def start(self) -> None:
        self._follow(self._first_plan)
        if not self.runners():
            # systemd does not try again after an InputError, and a fault of the disk may pass.
            kind = InputError if all(task.is_refused for task in self._tasks.values()) else OSError
            raise kind("no task can run")
        self._control.listen()

    def runners(self) -> Sequence[TaskRunner]:
        return [task.runner for task in self._tasks.values() if task.runner]

    def trouble(self) -> SiteTrouble:
        failed = {name: task.failure for name, task in self._tasks.items() if task.runner is None}
        return {"failed": self._refused | failed, "problems": self._problems.current()}

    def tend(self) -> float:
        for name, task in self._tasks.items():
            if task.runner and (failure := task.runner.failure):
                self._close([task])
                self._fail(name, task, failure)
            elif task.runner is None and time.monotonic() >= task.retry_at:
                self._start(name, task)
        if time.monotonic() >= self._tend_at:
            self._tend_at = time.monotonic() + TEND_EVERY
            self._presence.repeat()
            self._note_tasks()
            self._control.listen()
            failed = self.trouble()["failed"]
            running = f"{len(self.runners())} of {len(self.runners()) + len(failed)} tasks running"
            self._notifier.send(f"STATUS={running}" + (f"; not {', '.join(failed)}" if failed else ""))
        return self._tend_at - time.monotonic()

    def reload(self) -> None:
        try:
            plan = plan_site(self._configs, {name: task.map for name, task in self._tasks.items()}, self._files)
        except InputError as error:
            self._problems.report("maps", f"cannot be read, so the old ones stay in use: {error}")
        else:
            self._problems.forget("maps")
            self._follow(plan)
            log.info("reloaded %s", ", ".join(map(str, self._configs)))
        self._tend_at = 0.0

    def stop(self) -> None:
        self._control.close()
        self._close(self._tasks.values())

    def _follow(self, plan: Plan) -> None:
        levels = [logging.getLevelName(each.sensor_map.service.log_level.upper()) for each in plan.tasks.values()]
        configure_logging(min(levels, default=logging.INFO))
        for advice in site_advice(plan.tasks):
            log.warning("%s", advice)
        gone = {name: task for name, task in self._tasks.items() if name not in plan.tasks}
        self._tasks = {name: self._tasks.get(name) or _Task(each) for name, each in plan.tasks.items()}
        self._close(gone.values())
        for name in gone:
            log.info("%s has no map any more. Its state stays in %s", name, self._folder.task(name).path)
        used = {each.path for each in plan.tasks.values()}
        names = {path: name for name, path in plan.stranded.items() if name not in plan.tasks}
        self._refused = {names.get(path, path.name): why for path, why in plan.refused.items() if path not in used}
        files = plan.stranded | {name: each.path for name, each in plan.tasks.items()}
        self._files = {name: path.absolute() for name, path in files.items()}
        for reason in self._refused.values():
            log.error("a map is refused, and its task does not run: %s", reason)
        self._look_for_lone_state()
        self._note_tasks()
        for name, task in self._tasks.items():
            new = plan.tasks[name]
            if task.runner is None:
                task.map, task.pause = new, FIRST_RETRY
                self._start(name, task)
            elif new.path not in plan.refused:
                self._reload(name, task, task.runner, new)
            if task.runner and new.path in plan.refused:
                task.runner.refuse(plan.refused[new.path])

    def _note_tasks(self) -> None:
        try:
            files = {name: str(path) for name, path in self._files.items()}
            self._folder.note(Index(self._id, files, [*map(list, self._presence.wills())]))
        except OSError as error:
            self._problems.report("list of tasks", f"cannot be written ({error.strerror}); serving goes on")
        else:
            self._problems.clear("list of tasks")

    def _look_for_lone_state(self) -> None:
        if (lone := self._folder.lone_task()) is None or lone in self._tasks:
            self._problems.forget("state")
        else:
            advice = f"To go on with its model and labels, give its map `task: {{name: {lone}}}`"
            self._problems.report("state", f"{self._folder.root.path} holds that of {lone}, which has no map. {advice}")

    def _start(self, name: str, task: _Task) -> None:
        state_dir = self._folder.task(name)
        try:
            if self._folder.lone_task() == name:
                self._folder.move_in(name)
            task.lock.enter_context(state_dir.lock())
            task.runner = for_task(name, TaskRunner)(task.map.sensor_map, state_dir, self._shared, name)
            for_task(name, task.runner.start)()
        except Exception as error:
            self._close([task])
            self._fail(name, task, error)

    def _reload(self, name: str, task: _Task, runner: TaskRunner, new: TaskMap) -> None:
        try:
            for_task(name, runner.reload)(new.sensor_map)
        except InputError as error:
            task.map = task.map._replace(path=new.path)
            runner.refuse(str(error))
        except Exception as error:  # It is started again, with the new map.
            task.map, runner.failure = new, error
        else:
            task.map = new

    def _fail(self, name: str, task: _Task, error: Exception) -> None:
        expected = isinstance(error, InputError | OSError)
        task.failure = str(error) if expected else f"it failed with {type(error).__name__}: {str(error)[:200]}"
        task.is_refused = isinstance(error, InputError)
        task.retry_at = time.monotonic() + task.pause
        text = "%s does not run, and is tried again in %g s: %s"
        log.error(text, name, task.pause, task.failure, exc_info=None if expected else error)
        task.pause = min(2 * task.pause, LONGEST_RETRY)
        self._tend_at = 0.0

    def _close(self, tasks: Iterable[_Task]) -> None:
        """All at once, as each waits for its trainer and its broker."""

        def close(task: _Task) -> None:
            runner, task.runner, task.failure = task.runner, None, "it is stopping"
            with task.lock:
                if runner:
                    for_task(runner.name, runner.close)(TRAINER_STOP)

        threads = [threading.Thread(target=close, args=[task], name="stop", daemon=True) for task in tasks]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _answer(self, request: Message) -> Message:
        if request.get("command") != "status":
            names = ", ".join(sorted(self._tasks, key=natural))
            raise InputError(f"this service runs several tasks. Give --task, with one of: {names}")
        return {"running": True, "tasks": {each.name: each.status() for each in self.runners()}, **self.trouble()}
