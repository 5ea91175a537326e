"""The training step: Hedge Backpropagation over the three losses of OLD3S."""

from __future__ import annotations

import functools

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from trainer.network import losses
from trainer.network.losses import Gaussian
from trainer.network.optimiser import Optimiser
from trainer.network.sampling import Table, TrainingBatch
from trainer.network.vae import Inputs, Network

SLICE = 10  # steps that are drawn together, and between which a caller may pause


def depth_losses(network: Network, batch: TrainingBatch, shift: Tensor, aligned: bool, decoded: bool = True) -> Tensor:
    """The bracket of Eq. 7 at each depth: Eq. 2, plus Eq. 3 or 8 if `aligned`, plus Eq. 4.

    The reconstruction is left out unless the frames are `decoded`.
    """
    recipe = network.recipe
    posterior = network.encode(Inputs(batch.flat, batch.cells))
    codes = posterior.sample(batch.noise)
    total = losses.classification(network.classify(codes) + shift, batch.target)
    if recipe.reconstruction and decoded:
        error = losses.reconstruction(network.decode(codes), batch.scaled, batch.weight)
        total = total.add(error, alpha=recipe.reconstruction)
    total = total.add(losses.prior_divergence(posterior), alpha=recipe.prior)
    if aligned:
        teacher = Gaussian(batch.teacher_mean.transpose(0, 1), batch.teacher_log_variance.transpose(0, 1))
        total = total.addcmul(losses.alignment(teacher, posterior), batch.anchored, value=recipe.alignment)
    return total.mean(-1)


class Fitter:
    """Trains one network. Shapes are static and no step waits for the device, so CUDA can replay a slice as a graph."""

    def __init__(self, network: Network, capture: bool = True) -> None:
        self.optimiser = Optimiser(network)
        self.capture = capture and network.device.type == "cuda"
        self._depths = torch.zeros(network.recipe.depth, device=network.device)
        self._shift = torch.zeros(len(network.classes), device=network.device)
        self._graphs: dict[tuple[bool, int], tuple[torch.cuda.CUDAGraph, TrainingBatch]] = {}

    def fit(self, table: Table, depths: ArrayLike, generator: torch.Generator | None, stride: int = 1) -> None:
        """Take one slice of steps, each of which stands for `stride` ordinary ones."""
        self.run(table.draw(SLICE, generator, stride), depths, table.shift, table.aligned)

    def run(self, batches: TrainingBatch, depths: ArrayLike, shift: Tensor, aligned: bool) -> None:
        self._depths.copy_(torch.as_tensor(depths))
        self._shift.copy_(shift)
        kind = aligned, batches.target.shape[1]
        if not self.capture:
            self._steps(batches, aligned)
        elif kind in self._graphs:
            graph, inputs = self._graphs[kind]
            for held, given in zip(inputs, batches, strict=True):
                held.copy_(given)
            graph.replay()
        else:
            self._graphs[kind] = self._captured(batches, aligned)

    def _steps(self, batches: TrainingBatch, aligned: bool) -> None:
        network = self.optimiser.trained
        stride = batches.target.shape[1] / network.recipe.batch
        decoded = aligned or stride <= 1  # With no teacher, nothing reads the decoder. An overlap trains it afresh.
        for parts in zip(*batches, strict=True):
            by_depth = depth_losses(network, TrainingBatch(*parts), self._shift, aligned, decoded)
            self.optimiser.step(by_depth @ self._depths, stride)

    def _captured(self, batches: TrainingBatch, aligned: bool) -> tuple[torch.cuda.CUDAGraph, TrainingBatch]:
        """Trains on `batches`, which is also the warm-up that capturing needs. The capture itself runs nothing."""
        inputs, graph = TrainingBatch(*(part.clone() for part in batches)), torch.cuda.CUDAGraph()
        stream = _side_stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._steps(inputs, aligned)
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream):
            self._steps(inputs, aligned)
        return graph, inputs


@functools.cache
def _side_stream() -> torch.cuda.Stream:
    """One for all captures, as cuBLAS keeps a workspace for every stream that it has met."""
    return torch.cuda.Stream()
