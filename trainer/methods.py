"""Every method by name. Importing this does not import torch; creating a learner may."""

from __future__ import annotations

import dataclasses
import importlib
from typing import Any

from trainer.interface import Learner, Options
from trainer.recipe import Recipe

VARIANTS = {
    "old3s-l": Recipe(),
    "old3s": Recipe(lifelong=False, translated=0),
    "old-linear": Recipe(lifelong=False, translated=0, linear_mapping=True),
    "old-fd": Recipe(lifelong=False, translated=0, hedged=False),
}
#: The module under trainer.baselines, the class, and the arguments that set it apart.
BASELINES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "old3s-one-pass": ("one_pass", "OnePass", {}),
    "fobos": ("fobos", "Fobos", {}),
    "olsf": ("olsf", "Olsf", {}),
    "fesl": ("fesl", "Fesl", {}),
    "fesl-sw": ("fesl", "Fesl", {"window": 1600}),
    "fesl-ff": ("fesl", "Fesl", {"forgetting": 0.997}),
    "tsiw": ("evolving", "Tsiw", {}),
    "edm": ("evolving", "Edm", {}),
}
METHODS = (*VARIANTS, *BASELINES)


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
