"""Makes and saves learners. This is the one module that reaches torch, and only when a learner is made."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from edge_runtime.sensor_map.learner import LearnerSettings, known_method
from edge_runtime.store.state import StateDir
from sensor_adapters.errors import InputError
from sensor_adapters.plugins import load_plugin
from trainer.catalogue import METHODS
from trainer.interface import Learner, Options, State

if TYPE_CHECKING:
    from trainer.devices.check import Check


def known_methods(wanted: Sequence[str] = ()) -> list[str]:
    """The wanted methods, or else all. Raises InputError for one that does not exist."""
    try:
        return [known_method(method) for method in wanted or METHODS]
    except ValueError as error:
        raise InputError(str(error)) from None


def open_learner(settings: LearnerSettings, state_dir: StateDir | None = None) -> Learner:
    """A learner that goes on from what `state_dir` holds, if anything. Its first message must be a `Declaration`."""
    from trainer.methods import create

    known_methods([settings.method])
    saved = state_dir.load("learner") if state_dir else None
    if saved:
        refuse_other_method(saved.meta["method"], settings.method)
    options = Options(
        seed=settings.seed,
        device=settings.device,
        effort=settings.effort,
        correct_units=settings.correct_units,
        archive=state_dir.archive if state_dir else None,
        archive_bytes=settings.archive_size,
    )
    method = settings.method
    learner = create(method, options) if method in METHODS else load_plugin("edge_runtime.learners", method)(options)
    if saved:
        learner.restore(State(saved.arrays, saved.meta["learner"]))
    return learner


def save_learner(learner: Learner, settings: LearnerSettings, state_dir: StateDir, stamp: float | None = None) -> None:
    """No frame after `stamp` has reached the learner, and none up to it should be sent again."""
    arrays, meta = learner.state()
    state_dir.save("learner", State(arrays, {"method": settings.method, "stamp": stamp, "learner": meta}))


def saved_stamp(state_dir: StateDir) -> float:
    saved = state_dir.load("learner", repair=False)
    return -math.inf if saved is None or saved.meta["stamp"] is None else float(saved.meta["stamp"])


def refuse_other_method(saved: str, wanted: str) -> None:
    if saved != wanted:
        raise InputError(
            f"the saved model was learned by {saved}, and {wanted} cannot take it over. "
            f"Keep the method {saved}, or give another --state-dir to start afresh."
        )


def check_devices() -> tuple[str | None, Iterator[Check]]:
    """Why CUDA cannot train here, if it cannot, and a check of each size of model on the devices that can."""
    from trainer.devices import check, choice

    return choice.probe("cuda"), map(check.check, check.CASES)
