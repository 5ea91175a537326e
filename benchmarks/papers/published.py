"""Figures from the papers' tables, by data set and method."""

from __future__ import annotations


def _rows(methods: tuple[str, ...], rows: dict[str, tuple[float, ...]]) -> dict[str, dict[str, float]]:
    return {name: dict(zip(methods, values, strict=True)) for name, values in rows.items()}


#: OLD3S, Table 2: ACR.
ACR = _rows(
    ("fobos", "olsf", "fesl", "old-linear", "old-fd", "old3s"),
    {
        "magic04": (0.119, 0.335, 0.110, 0.075, 0.076, 0.052),
        "adult": (0.076, 0.225, 0.067, 0.055, 0.068, 0.049),
        "fashion": (0.305, 0.294, 0.247, 0.160, 0.123, 0.056),
        "reuters-en-fr": (0.326, 0.324, 0.345, 0.168, 0.137, 0.068),
        "reuters-en-it": (0.318, 0.314, 0.337, 0.197, 0.143, 0.083),
        "reuters-en-sp": (0.302, 0.322, 0.335, 0.197, 0.136, 0.077),
        "reuters-fr-it": (0.278, 0.301, 0.314, 0.195, 0.147, 0.084),
        "reuters-fr-sp": (0.272, 0.310, 0.336, 0.201, 0.155, 0.102),
    },
)
#: OLD3S, Table 5: OCA before and after the swap.
AROUND_SWAP = {
    "magic04": {"fobos": (0.790, 0.644), "old3s": (0.864, 0.822)},
    "adult": {"fobos": (0.782, 0.760), "old3s": (0.832, 0.766)},
    "fashion": {"fobos": (0.660, 0.575), "old3s": (0.870, 0.824)},
    "reuters-en-fr": {"fobos": (0.746, 0.226), "old3s": (0.838, 0.796)},
}
#: OLD3S, Table 6: errors.
ERRORS = _rows(
    ("old3s", "old3s-l"),
    {"reuters-en-fr-it": (15576, 15058), "reuters-en-it-sp": (15726, 15224), "reuters-en-sp-fr": (15784, 15092)},
)
#: The mean of the accuracy curves that the OLD3S authors saved with their code.
SAVED_ACCURACY = {"magic04": 0.819, "adult": 0.811}
#: EDM, Table 4: accuracy on the current stage.
STAGES = _rows(
    ("fesl", "fesl-sw", "fesl-ff", "tsiw", "edm"),
    {
        "en-fr": (0.7851, 0.8018, 0.7921, 0.8442, 0.8674),
        "fr-sp": (0.7364, 0.7370, 0.7454, 0.7943, 0.8072),
        "gr-it": (0.7512, 0.7736, 0.7685, 0.8192, 0.8540),
        "it-gr": (0.7796, 0.7790, 0.7827, 0.8230, 0.8484),
    },
)
