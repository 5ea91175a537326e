"""The sizes and ingredients of the OLD3S family. The defaults are OLD3S-L; variants and ablations change a few."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    # The network
    depth: int = 3
    width: int = 96
    latent: int = 32
    bins: int = 8  # quantile bins beside each scaled feature
    hedged: bool = True  # False predicts from the deepest layer alone
    linear_mapping: bool = False  # True decodes the latent code without a hidden layer
    lifelong: bool = True  # False starts each generation's network afresh, and forgets all but the last overlap

    # Weights of the terms of Eq. 7, beside a class loss of weight 1
    reconstruction: float = 0.3
    prior: float = 0.001
    alignment: float = 0.01

    # Optimisation
    batch: int = 64
    rate: float = 4e-3
    decay: float = 0.2
    averaging: float = 0.03  # how fast the served weights follow the trained ones; 1 serves them as they are

    # What is trained on
    swap_noise: float = 0.1  # feature noise: the share of features taken from another frame
    blend: float = 0.4  # how far a frame may be blended into another instead, where the classes lie well apart
    translated: float = 400.0  # the translated history counts as this many real frames
    twins: bool = True  # carry the history to a newcomer that measures what an old sensor did
    spells: bool = True  # learn how long a class lasts, and read frames together with their neighbours
    recent_share: float = 0.3  # the least share of a batch that the newest labels get

    # What is served
    old_expert: float = 0.03  # the teacher's weight after a handover, until labels say otherwise. It then only guesses.
    guard_untested: bool = True  # leave a class to the sensors that have seen it
    discriminant: bool = True  # a linear classifier in closed form answers beside the network
    calibrate: bool = True
    challenger: bool = True  # EDM
