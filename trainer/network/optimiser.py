"""AdamW on a network's one vector of weights.

`torch.optim` would do, but its first use imports the compiler stack, which costs a gateway a second and 70 MB.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from trainer.network.vae import Network

MOMENTUM, SECOND_MOMENTUM, EPSILON = 0.9, 0.99, 1e-8


class Optimiser:
    """Trains a private copy of `served`, whose own weights follow as a moving average."""

    def __init__(self, served: Network, rate: float | None = None) -> None:
        self.rate = served.recipe.rate if rate is None else rate
        self.served, self.trained = served, served.copy()
        self.gradient = torch.zeros_like(served.vector)
        for weight, gradient in zip(self.trained.weights.values(), served.views(self.gradient).values(), strict=True):
            weight.requires_grad_().grad = gradient
        self.first, self.second = torch.zeros_like(self.gradient), torch.zeros_like(self.gradient)
        self.count = torch.zeros(1, device=served.device)

    def step(self, loss: Tensor, stride: float = 1.0) -> None:
        """`stride` is the size of its batch, in ordinary ones."""
        recipe, rate = self.served.recipe, self.rate * math.sqrt(stride)
        self.gradient.zero_()
        torch.autograd.backward(loss)
        with torch.no_grad():
            self.count += 1
            # The offset keeps the moments of an idle weight from decaying into denormal numbers, which are slow.
            self.first.lerp_(self.gradient.add_(1e-15), 1 - MOMENTUM)
            self.second.lerp_(self.gradient.square_(), 1 - SECOND_MOMENTUM)
            # Leaving the first moment's bias uncorrected gives a short warm-up.
            size = (
                torch.div(self.second, -(self.count * math.log(SECOND_MOMENTUM)).expm1(), out=self.gradient)
                .sqrt_()
                .add_(EPSILON)
            )
            weights = self.trained.vector.data
            weights.mul_(1 - rate * recipe.decay).addcdiv_(self.first, size, value=-rate)
            self.served.vector.lerp_(weights, (3 / (self.count + 2)).clamp_(min=min(stride * recipe.averaging, 1)))

    def tensors(self) -> dict[str, Tensor]:
        """What has to be saved, beside the served weights."""
        return {"trained": self.trained.vector.data, "first": self.first, "second": self.second, "count": self.count}
