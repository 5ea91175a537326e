"""When the serving process saves its state: soon after what matters, and never so often that an SD card suffers."""

from __future__ import annotations

import threading
from collections.abc import Callable

from edge_runtime.common.token_bucket import TokenBucket
from edge_runtime.service.engine import Engine
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.runtime import save_runtime

#: For each reason to save: how many saves it earns in `save_every`, and how many more may come at once.
PACE = {"milestones": (60, 200), "events": (2, 20), "labels": (2, 30), "model": (2, 10), "readings": (1, 1)}


class Saver:
    def __init__(
        self, engine: Engine, learner_saves: Callable[[], int], state_dir: StateDir, save_every: float
    ) -> None:
        """`learner_saves` tells how often the trainer has saved."""
        self._engine, self._count_learner_saves, self._state_dir = engine, learner_saves, state_dir
        self.pace(save_every)
        self._saved: dict[str, int] = {}
        self._learner_saves = 0
        self._lock = threading.Lock()

    def pace(self, save_every: float) -> None:
        self._buckets = {reason: TokenBucket(saves / save_every, burst) for reason, (saves, burst) in PACE.items()}

    def flush(self, sync: bool) -> None:
        changed = [reason for reason, count in self._counts().items() if count != self._saved.get(reason)]
        # A saved learner does not offer its predictor again.
        follows_learner = changed and self._count_learner_saves() != self._learner_saves
        earned = [reason for reason in changed if not self._buckets[reason].wait()]
        if follows_learner or "milestones" in earned or (sync and earned):  # Lesser news is gathered until a sync.
            self.save()
            for reason in earned:
                self._buckets[reason].spend(1)

    def save(self) -> None:
        """Return once the state, the labels and the frames are on disk. Raises OSError."""
        with self._lock:
            learner_saves, counts, state = self._count_learner_saves(), self._counts(), self._engine.state()
            self._engine.pipeline.ledger.commit()
            save_runtime(self._state_dir, state)
            self._learner_saves, self._saved = learner_saves, counts

    def _counts(self) -> dict[str, int]:
        engine = self._engine
        return {
            "milestones": engine.milestones,
            "events": engine.events,
            "labels": engine.labels,
            "model": engine.pipeline.predictors.version,
            "readings": engine.readings,
        }
