"""A linear classifier that is fitted in closed form. It learns a label at once, and a class from a few frames."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainer.interface import Floats
from trainer.layout import Bools, rearranged
from trainer.memory.store import Memory
from trainer.network.sampling import freshness, lineup_odds
from trainer.network.vae import Network
from trainer.network.wandering import wandering
from trainer.numerics.arrays import spread_out, tensor
from trainer.numerics.scaling import Scaling

MOST_FEATURES = 512  # The fit costs the cube of their number, so a wider model goes without it.
MOST_FRAMES_OF_A_CLASS = 1024  # More would not move its mean.
USUALLY_GIVEN = 0.9  # The share of the frames that must have a feature, since a frame without it is not answered.
#: A machine warms up and wears, so the newest labels count most. Their extra weight fades over so many frames.
FRESH_FRAMES = 150
FRESH_WEIGHT, MOST_BOOST = 9.0, 100.0  # that extra weight against all frames, and at most against one frame's own
#: For each feature per frame, so much of the covariance gives way to its diagonal. Few frames show no relations.
SHRINKAGE_PER_FEATURE = 0.05
PRIOR_FRAMES = 0.1  # with the spread of all classes together, so that one frame of each class is enough for a fit
#: A fault may come without its strongest sign, and must not then pass as healthy. So where a class is healthy, this
#: share of a feature's variance between the classes counts as noise. It costs some accuracy.
UNRELIABLE_SHARE = 0.2
#: Neither are the classes Gaussian nor the frames independent, so the plain fit is too sure by about this factor.
TEMPERATURE = 1.5
MOST_MISSED = 0.03  # of a fault's frames may be called healthy, as its labels often begin a little early
NO_FRAMES = -1e4  # the logit of a class that it has no frame of


class Discriminant(NamedTuple):
    """Fisher's linear discriminant on a network's scaled features. It answers only a frame with all that it `needs`."""

    needs: Bools  # for each feature
    weights: Floats  # features x classes
    bias: Floats
    share: float = 0.0  # of the joint answer, beside the network

    def probabilities(self, scaled: Tensor) -> Tensor:
        logits = torch.addmm(scaled.new_tensor(self.bias), scaled.nan_to_num(0), scaled.new_tensor(self.weights))
        return logits.softmax(-1)

    def can_answer(self, scaled: Tensor) -> Tensor:
        return ~scaled[:, torch.as_tensor(self.needs, device=scaled.device)].isnan().any(1, keepdim=True)

    def widened(self, known: Sequence[str], classes: Sequence[str]) -> Discriminant:
        weights, bias = rearranged(self.weights, known, classes, 0), rearranged(self.bias, known, classes, NO_FRAMES)
        return self._replace(weights=weights, bias=bias)


def fit(
    memory: Memory, network: Network, lineup: Collection[str], healthy: Collection[str], is_frozen: bool = False
) -> Discriminant | None:
    """From the kept frames, for these sensors. None if they are too wide, or have frames of only one class.

    It is also None if it calls a known fault healthy. A fault may have two forms, and the newest labels may be wrong.
    One that `is_frozen` will not follow later labels, and must know all classes as well as the newest.
    """
    layout, kept = network.layout, memory.kept
    if not network.recipe.discriminant or not 0 < layout.mask(lineup).sum() <= MOST_FEATURES:
        return None
    odds, classes = lineup_odds(memory, network, lineup), kept.targets.argmax(axis=1)
    members = [np.flatnonzero((classes == number) & (odds > 0)) for number in range(len(network.classes))]
    if sum(len(own) > 0 for own in members) < 2:
        return None
    if not is_frozen:
        fresh = odds * freshness(memory, FRESH_FRAMES)
        odds = odds + fresh * min(FRESH_WEIGHT * odds.sum() / max(fresh.sum(), 1e-12), MOST_BOOST)
    rows = np.concatenate([own[spread_out(len(own), MOST_FRAMES_OF_A_CLASS)] for own in members])
    values = layout.take(kept.values[rows], memory.layout)
    scaled = Scaling(network.scaling.table).scaled(tensor(values)).numpy().astype(np.float64)
    classes, odds = classes[rows], odds[rows]
    given = ~np.isnan(scaled)
    needs = layout.mask(lineup) & (odds @ given >= USUALLY_GIVEN * odds.sum())
    if not needs.any():
        return None
    weights, is_healthy = np.zeros((layout.width, len(members)), np.float32), np.isin(network.classes, list(healthy))
    shares = np.eye(len(members))[classes] * odds[:, None] / odds.sum()
    unreliable = UNRELIABLE_SHARE if is_healthy.any() else 0.0
    weights[needs], bias = _solve(scaled[:, needs], shares, wandering(memory, layout)[needs], unreliable)
    missed = ~is_healthy[classes] & is_healthy[(np.nan_to_num(scaled) @ weights + bias).argmax(axis=1)]
    if np.any(np.bincount(classes, missed) > MOST_MISSED * np.bincount(classes)):
        return None
    return Discriminant(needs, weights, bias.astype(np.float32))


def _solve(
    scaled: NDArray[np.float64], shares: NDArray[np.float64], wandering: Floats, unreliable: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The weights and the bias. `shares` has each frame's weight in the column of its class, and sums to 1."""
    given, weight, prior = ~np.isnan(scaled), shares.sum(axis=1), shares.sum(axis=0)
    values = np.nan_to_num(scaled)
    overall = weight @ values / (weight @ given)
    counts = shares.T @ given
    means = np.where(counts > 0, shares.T @ values / np.maximum(counts, 1e-300), overall)
    rest = (values - means[shares.argmax(axis=1)]) * given * np.sqrt(weight)[:, None]
    covariance, frames = rest.T @ rest, 1 / (weight @ weight)
    shrinkage = min(SHRINKAGE_PER_FEATURE * len(covariance) / frames, 0.9)
    within, between = np.diag(covariance), prior @ (means - overall) ** 2
    own = shrinkage * within + PRIOR_FRAMES / frames + unreliable * between
    own += wandering / (1 - wandering) * (between + within)  # as if so many of its values were from other frames
    weights = np.linalg.solve((1 - shrinkage) * covariance + np.diag(own), (means - overall).T)
    bias = -0.5 * ((means + overall).T * weights).sum(axis=0) + 0.5 * np.log(np.maximum(prior, 1e-300))
    return weights / TEMPERATURE, np.where(prior > 0, bias / TEMPERATURE, NO_FRAMES)
