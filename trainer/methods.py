"""Every method by name. Importing this does not import torch; creating a learner may."""

from __future__ import annotations

from trainer.interface import Learner, Options
from trainer.recipe import Recipe

VARIANTS = {
    "old3s-l": Recipe(),
    "old3s": Recipe(lifelong=False, translated=0),
    "old-linear": Recipe(lifelong=False, translated=0, linear_mapping=True),
    "old-fd": Recipe(lifelong=False, translated=0, hedged=False),
}
METHODS = (*VARIANTS,)


def create(method: str = "old3s-l", options: Options | None = None) -> Learner:
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    from trainer.old3s import Old3s

    return Old3s(options, VARIANTS[method])
