"""Kernel ridge regression from some sensors' features to others', which needs only a few hundred frames."""

from __future__ import annotations

import torch
from torch import Tensor

RIDGE_PENALTY = 0.1  # beside a kernel of 1, so that the fit does not follow each frame's noise
MOST_FITTED_FRAMES = 600  # the cost of a fit grows with the cube of its frames
CHUNK_FRAMES = 2048


class Regression:
    """`inputs` and `outputs` are on a common scale, with no NaN. Inputs count by how well they go with an output."""

    def __init__(self, inputs: Tensor, outputs: Tensor) -> None:
        self.mean = outputs.mean(0)
        relevance = _correlation(inputs, outputs).square().amax(1) + 1e-3
        self.stretch = (relevance / (2 * relevance * inputs.var(0, correction=0)).sum().clamp(min=1e-6)).sqrt()
        self.points = inputs * self.stretch
        inverse = torch.cholesky_inverse(
            torch.linalg.cholesky(self._kernel(inputs) + RIDGE_PENALTY * torch.eye(len(inputs)))
        )
        self.coefficients = inverse @ (outputs - self.mean)
        self.residuals = self.coefficients / inverse.diagonal()[:, None]  # of each frame, had it been left out

    def _kernel(self, inputs: Tensor) -> Tensor:
        points = inputs * self.stretch
        distance = points.square().sum(1, keepdim=True) + self.points.square().sum(1) - 2 * points @ self.points.T
        return distance.clamp_(0, 30).neg_().exp_()

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.cat([self._kernel(part) @ self.coefficients + self.mean for part in inputs.split(CHUNK_FRAMES)])


def _correlation(left: Tensor, right: Tensor) -> Tensor:
    left, right = (torch.nn.functional.normalize(side - side.mean(0), dim=0) for side in (left, right))
    return left.T @ right
