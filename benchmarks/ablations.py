"""The learner's safeguards and tricks of training, each of which a benchmark can switch off."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from trainer.catalogue import VARIANTS
from trainer.memory.store import Memory

Switch = Callable[[], AbstractContextManager[Any]]


def _recipe(**changes: Any) -> Switch:
    return lambda: patch.dict(VARIANTS, {"old3s-l": replace(VARIANTS["old3s-l"], **changes)})


def _replaced(target: str, value: object) -> Switch:
    return partial(patch, f"trainer.{target}", value)


def _natural_odds(_: Memory, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return targets.sum(axis=1, dtype=np.float64), np.zeros(targets.shape[1], np.float32)


PARTS: dict[str, Switch] = {
    "discriminant": _recipe(discriminant=False),
    "twins": _recipe(twins=False),
    "translated-history": _recipe(translated=0),
    "reconstruction": _recipe(reconstruction=0, alignment=0),
    "time": _recipe(spells=False),
    "bins": _recipe(bins=0),
    "feature-noise": _recipe(swap_noise=0),
    "blends": _recipe(blend=0),
    "recent-labels": _recipe(recent_share=0),
    "averaging": _recipe(averaging=1),
    "guard": _recipe(guard_untested=False),
    "challenger": _recipe(challenger=False),
    "calibration": _recipe(calibrate=False),
    "balance": _replaced("network.sampling._balance", _natural_odds),
    "wandering": _replaced("network.wandering.CHANCE_RATE", 1),
    "sole-signs": _replaced("network.telling.ALL_SIGNS_LOST", 1),
    "own-frames-first": _replaced("network.sampling.OWN_FRAMES", 1e12),
    "introduction": _replaced("old3s.rounds.FEWEST_INTRODUCING", np.inf),
    "surprise": _replaced("old3s.surprise.SurpriseTest.update", lambda *_: False),
    "novelty": _replaced("novelty.familiar.Familiar.references", lambda *_: None),
}


@contextmanager
def without(*parts: str) -> Iterator[None]:
    with ExitStack() as stack:
        for part in parts:
            stack.enter_context(PARTS[part]())
        yield
