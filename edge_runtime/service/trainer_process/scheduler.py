"""The trainer's process: gives each task's learner its turns, within one budget."""

from __future__ import annotations

import ctypes
import logging
import os
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from edge_runtime.common.task_log import for_task
from edge_runtime.common.token_bucket import TokenBucket
from edge_runtime.service.systemd import configure_logging
from edge_runtime.service.trainer_process.fair_share import FairShare
from edge_runtime.service.trainer_process.messages import LINK_NUMBER, Failed, Finished, FromTrainer, Refused, Setup
from edge_runtime.service.trainer_process.worker import Worker
from sensor_adapters.errors import InputError

log = logging.getLogger("edge_runtime.trainer")

NICENESS = 10
BURST = 20.0  # seconds of processor time that may be used at once after a rest, as when an overlap begins
PR_SET_PDEATHSIG = 1


class Scheduler:
    """Links come through `door`. A learner that fails ends its own link, and the others go on."""

    def __init__(self, door: socket.socket, marks: int, marking: int) -> None:
        self._door, self._marks, self._marking = door, marks, marking
        self._selector = selectors.DefaultSelector()
        self._selector.register(door, selectors.EVENT_READ)
        self._connections: dict[int, Connection] = {}  # by the link's number
        self._workers: dict[int, Worker] = {}
        self._turns = FairShare[int]()
        self._budget = TokenBucket(1.0, BURST)
        self._share = 0.0
        self._stopping = False

    def run(self) -> None:
        used = time.process_time()
        while not self._stopping:
            readable = {key.data for key, _ in self._selector.select(self._patience())}
            if None in readable:
                self._admit()
            elif starting := readable - self._workers.keys():
                self._work(min(starting), partial(self._open, min(starting)))
                used = time.process_time()
            elif ready := [number for number, each in self._workers.items() if each.due or number in readable]:
                self._give_turn(self._turns.choose(ready))
            self._tend()
            self._budget.spend(-used + (used := time.process_time()))
            while (rest := self._budget.wait()) and self._workers:
                time.sleep(min(rest, *(each.beat for each in self._workers.values())))
                self._tend()
        for number, worker in list(self._workers.items()):
            self._work(number, worker.save)

    def stop(self) -> None:
        """For a signal handler."""
        self._stopping = True
        self._door.shutdown(socket.SHUT_RD)

    def _patience(self) -> float | None:
        soonest = min((0.0 if each.due else each.tend_at for each in self._workers.values()), default=None)
        return soonest and max(soonest - time.monotonic(), 0.0)

    def _admit(self) -> None:
        data, descriptors, _, _ = socket.recv_fds(self._door, LINK_NUMBER.size, 1)
        self._stopping |= not data
        for descriptor in descriptors:
            [number] = LINK_NUMBER.unpack(data)
            self._connections[number] = Connection(descriptor)
            self._selector.register(descriptor, selectors.EVENT_READ, number)

    def _open(self, number: int) -> None:
        setup: Setup = self._connections[number].recv()
        configure_logging(setup.service.log_level.upper(), "trainer: ")
        self._workers[number] = for_task(setup.task, Worker)(self._connections[number], setup)
        self._set_budget()

    def _set_budget(self) -> None:
        share = max((each.setup.learner.cpu_budget for each in self._workers.values()), default=self._share)
        if share != self._share:
            self._share, self._budget = share, TokenBucket(share, BURST * share)

    def _give_turn(self, number: int) -> None:
        worker, began = self._workers[number], time.process_time()
        self._work(number, worker.take_turn)
        if worker.finished:
            self._drop(number, Finished())
        elif number in self._workers:
            self._turns.charge(number, time.process_time() - began, worker.urgent)

    def _tend(self) -> None:
        now = time.monotonic()
        for number in [number for number, each in self._workers.items() if now >= each.tend_at]:
            self._work(number, self._workers[number].tend)

    def _work(self, number: int, work: Callable[[], None]) -> None:
        worker = self._workers.get(number)
        task = worker.setup.task if worker else ""
        os.write(self._marking, LINK_NUMBER.pack(number))
        try:
            for_task(task, work)()
        except (EOFError, ConnectionError):
            self._drop(number, Finished())
        except InputError as error:
            self._drop(number, Refused(str(error)))
        except Exception as error:
            try:
                for_task(task, log.exception)("learning failed")
            finally:
                self._drop(number, Failed(f"{type(error).__name__}: {str(error).partition(os.linesep)[0][:200]}"))
            if "CUDA error" in str(error):  # After that, nothing in this process can use the GPU.
                raise
        os.read(self._marks, LINK_NUMBER.size)

    def _drop(self, number: int, farewell: FromTrainer) -> None:
        self._workers.pop(number, None)
        self._turns.forget(number)
        self._set_budget()
        with self._connections.pop(number) as connection, suppress(OSError):
            self._selector.unregister(connection)
            connection.send(farewell)


def _step_back(parent: int) -> None:
    """Give way to serving for the processor and for memory, and do not outlive it."""
    # Left behind by a kill -9, it would write to a state directory that the next service has locked.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        sys.exit(1)
    with suppress(OSError):
        os.nice(NICENESS)
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def main() -> None:
    door, marks, marking, parent = map(int, sys.argv[1:])
    _step_back(parent)
    scheduler = Scheduler(socket.socket(fileno=door), marks, marking)
    signal.signal(signal.SIGTERM, lambda *_: scheduler.stop())
    scheduler.run()
    os._exit(0)  # Unloading torch would take a good part of the time that a stop may take.
