"""Makes a learner by the name of its method. Importing this does not import torch; creating a learner may."""

from __future__ import annotations

import dataclasses
import importlib
from typing import Any

from trainer.catalogue import BASELINES, METHODS, VARIANTS
from trainer.interface import Learner, Options

__all__ = ["METHODS", "create"]


def create(method: str = "old3s-l", options: Options | None = None, **settings: Any) -> Learner:
    """A learner that knows nothing yet. `settings` are fields of `Recipe`, or a reference method's own arguments."""
    if method in VARIANTS:
        from trainer.old3s import Old3s

        return Old3s(options, dataclasses.replace(VARIANTS[method], **settings))
    if method not in BASELINES:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    module, name, own = BASELINES[method]
    learner: Learner = getattr(importlib.import_module(f"trainer.baselines.{module}"), name)(options, **own | settings)
    return learner
