"""Every method by name, for code that must not reach torch."""

from __future__ import annotations

from typing import Any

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
