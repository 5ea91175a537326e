"""The training step: Hedge Backpropagation over the three losses of OLD3S."""

from __future__ import annotations

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from trainer import losses
from trainer.batches import Batch, Table
from trainer.losses import Gaussian
from trainer.network import Inputs, Network
from trainer.optimiser import Optimiser

SLICE = 10  # steps that are drawn together, and between which a caller may pause


def depth_losses(network: Network, batch: Batch, shift: Tensor, aligned: bool) -> Tensor:
    """The bracket of Eq. 7 at each depth: Eq. 2, plus Eq. 3 or 8 if `aligned`, plus Eq. 4."""
    recipe = network.recipe
    posterior = network.encode(Inputs(batch.flat, batch.cells))
    codes = posterior.sample(batch.noise)
    total = losses.classification(network.classify(codes) + shift, batch.target)
    if recipe.reconstruction:
        error = losses.reconstruction(network.decode(codes), batch.scaled, batch.weight)
        total = total.add(error, alpha=recipe.reconstruction)
    total = total.add(losses.prior_divergence(posterior), alpha=recipe.prior)
    if aligned:
        old = Gaussian(batch.old_mean.transpose(0, 1), batch.old_log_variance.transpose(0, 1))
        total = total.addcmul(losses.alignment(old, posterior), batch.anchored, value=recipe.alignment)
    return total.mean(-1)


class Fitter:
    """Trains one network. Shapes are static, and no step waits for the device."""

    def __init__(self, network: Network) -> None:
        self.optimiser = Optimiser(network)
        self.depths = torch.zeros(network.recipe.depth, device=network.device)
        self.shift = torch.zeros(len(network.classes), device=network.device)

    def fit(self, table: Table, depths: ArrayLike, generator: torch.Generator | None) -> None:
        """Take one slice of steps."""
        self.depths.copy_(torch.as_tensor(depths))
        self.shift.copy_(table.shift)
        aligned = table.old is not None and bool(table.network.recipe.alignment)
        for parts in zip(*table.draw(SLICE, generator), strict=True):
            self._step(Batch(*parts), aligned)

    def _step(self, batch: Batch, aligned: bool) -> None:
        self.optimiser.step(depth_losses(self.optimiser.trained, batch, self.shift, aligned) @ self.depths)
