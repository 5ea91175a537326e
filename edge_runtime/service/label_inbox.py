"""Labels from brokers and ports, from their arrival until they are on disk."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from edge_runtime.store.ledger import Ledger
from sensor_adapters.readings import Label
from sensor_adapters.rejects import Rejects

log = logging.getLogger(__name__)

Hook = Callable[[], object]


class LabelInbox:
    """For any thread. Labels keep their order, and readings never wait for a span, which may have much to read."""

    def __init__(
        self,
        take: Callable[[Label], None],
        ledger: Ledger,
        rejects: Rejects,
        write_soon: Hook = lambda: None,
        on_written: Hook = lambda: None,
    ) -> None:
        self._take, self._ledger, self._rejects = take, ledger, rejects
        self._write_soon, self._on_written = write_soon, on_written
        self._helper, self._lock = ThreadPoolExecutor(1, "labels"), threading.Lock()
        self._last: Future[None] | None = None  # of the helper's work
        self._waiting_for_the_disk: deque[Hook] = deque()
        self._out_of_time = False
        self._left_out = 0

    def put(self, label: Label) -> None:
        self._in_turn(partial(self._enter, label), slow=not label.is_for_now)

    def when_stored(self, hook: Hook) -> None:
        """Call it once each label so far has been refused or would survive a power cut, and else never."""
        self._in_turn(partial(self._await_disk, hook), slow=False)

    def flush(self, sync: bool) -> None:
        """Write the ledger. Raises OSError."""
        due, stored = len(self._waiting_for_the_disk), self._ledger.stored
        self._ledger.flush(sync or due > 0)
        for _ in range(due):
            self._waiting_for_the_disk.popleft()()
        if self._ledger.stored != stored:
            self._on_written()

    def finish(self, patience: float) -> None:
        """Before a stop: enter what has arrived. If that takes too many seconds, leave out all the rest."""
        if self._last:
            self._out_of_time = bool(wait([self._last], patience).not_done)

    def close(self) -> None:
        self._helper.shutdown()
        if self._left_out:
            log.warning(
                "%d labels were not entered before the stop. A broker that keeps labels sends them again at the start",
                self._left_out,
            )

    def _in_turn(self, work: Callable[[], None], slow: bool) -> None:
        with self._lock:
            if slow or (self._last and not self._last.done()):
                self._last = self._helper.submit(work)
                return
        work()

    def _enter(self, label: Label) -> None:
        if self._out_of_time:
            self._left_out += 1
            return
        try:
            self._take(label)
        except Exception as error:
            log.debug("a label could not be entered", exc_info=True)
            self._rejects.add("labels", "internal error", repr(error))

    def _await_disk(self, hook: Hook) -> None:
        if self._ledger.path and not self._left_out:  # A temporary ledger stores nothing.
            self._waiting_for_the_disk.append(hook)
            self._write_soon()
