"""One generation's variational auto-encoder and classifier, with a latent code at every depth."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from trainer.interface import Floats
from trainer.layout import Layout, kind_of, shared
from trainer.network import convolution
from trainer.network.losses import Gaussian
from trainer.numerics.scaling import Scaling
from trainer.recipe import Recipe

START_LOG_VARIANCE = -3.0
LOG_VARIANCE_RANGE = (-8.0, 4.0)


class Inputs(NamedTuple):
    """Encoded features, all 0 where one is missing."""

    flat: Tensor  # of the binned and plain sensors
    cells: Tensor  # of the array sensors


class Network:
    """The auto-encoder and its classifiers.

    All weights are views of one vector, so that an optimiser step or a copy is a handful of operations.
    """

    def __init__(
        self, layout: Layout, classes: Sequence[str], statistics: Floats, recipe: Recipe, device: torch.device
    ) -> None:
        self.layout, self.classes, self.recipe, self.device = layout, tuple(classes), recipe, device
        self.scaling = Scaling(statistics, device)
        self.binned, self.plain = layout.width_of("binned"), layout.width_of("plain")
        self.arrays = [sensor for sensor in layout.sensors.values() if kind_of(sensor) == "array"]
        self.shapes = self._shapes()
        self.vector = torch.zeros(sum(map(math.prod, self.shapes.values())), device=device)
        self.weights = self.views(self.vector)

    def _input_names(self) -> list[str]:
        """A name for each row of the first layer, by which it passes to the next generation."""
        features = self.layout.features
        slots = ["value", "present", *range(self.recipe.bins)]
        binned = [f"{slot} {feature}" for slot in slots for feature in features[: self.binned]]
        return binned + [f"plain {feature}" for feature in features[self.binned : self.binned + self.plain]]

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        depth, width, latent, features = self.recipe.depth, self.recipe.width, self.recipe.latent, self.layout.width
        shapes = {"input": ((self.recipe.bins + 2) * self.binned + self.plain, width), "input.bias": (width,)}
        for sensor in self.arrays:
            shapes |= convolution.shapes(sensor, width)
        for layer in range(1, depth):
            shapes |= {f"hidden{layer}": (width, width), f"hidden{layer}.bias": (width,)}
        shapes |= {"code": (depth, width, 2 * latent), "code.bias": (depth, 1, 2 * latent)}
        shapes |= {"class": (depth, latent, len(self.classes)), "class.bias": (depth, 1, len(self.classes))}
        decoded = latent if self.recipe.linear_mapping else width // 2
        if not self.recipe.linear_mapping:
            shapes |= {"decoder": (latent, decoded), "decoder.bias": (decoded,)}
        return shapes | {"output": (decoded, features), "output.bias": (features,)}

    def views(self, vector: Tensor) -> dict[str, Tensor]:
        parts = vector.split([math.prod(shape) for shape in self.shapes.values()])
        return {name: part.view(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}

    def initialise(self, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)  # on the host, so that every device starts alike
        for name, weight in self.weights.items():
            if not name.endswith(".bias"):
                inputs = math.prod(weight.shape[1:]) if weight.dim() == 4 else weight.shape[-2]
                weight.copy_((2 * torch.rand(weight.shape, generator=generator) - 1) / math.sqrt(max(inputs, 1)))
        self.weights["code.bias"][..., self.recipe.latent :] = START_LOG_VARIANCE

    def inherit(self, parent: Network) -> None:
        """Take over the weights that still apply. This is what keeps one latent subspace over the generations."""
        named = {
            "input": (0, parent._input_names(), self._input_names()),
            "class": (-1, parent.classes, self.classes),
            "output": (-1, parent.layout.features, self.layout.features),
        }
        self.weights["input"].zero_()  # a new feature has no say until it is trained
        for name, weight in self.weights.items():
            source = parent.weights.get(name)
            if name != "input.bias" and (kind := name.removesuffix(".bias")) in named and source is not None:
                axis, theirs, ours = named[kind]
                origin, place = (torch.tensor(p, dtype=torch.long, device=self.device) for p in shared(theirs, ours))
                weight.index_copy_(axis, place, source.index_select(axis, origin))
            elif source is not None and source.shape == weight.shape:
                weight.copy_(source)

    def copy(self, sensors: Iterable[str] | None = None) -> Network:
        """A network of its own with the same weights, which reads only `sensors` if they are given."""
        layout = self.layout if sensors is None else self.layout.only(sensors)
        twin = Network(layout, self.classes, layout.take(self.scaling.table, self.layout), self.recipe, self.device)
        twin.inherit(self)
        return twin

    def renamed(self, old: str, new: str) -> Network:
        """A copy in which the weights of the class `old` are those of `new`, in the place of the earlier of the two."""
        names = [new if name == old else name for name in self.classes]
        twin = Network(self.layout, tuple(dict.fromkeys(names)), self.scaling.table, self.recipe, self.device)
        twin.inherit(self)
        for key in ("class", "class.bias") if old in self.classes else ():
            twin.weights[key][..., twin.classes.index(new)] = self.weights[key][..., self.classes.index(old)]
        return twin

    def split_classes(self, origins: Mapping[str, str], seed: int) -> None:
        """Each key gets the weights of its origin. A random difference lets training tell them apart."""
        fresh = self.copy()
        fresh.initialise(seed)
        weights, bias = self.weights["class"], self.weights["class.bias"]
        for new, old in (map(self.classes.index, pair) for pair in origins.items()):
            weights[..., new], bias[..., new] = weights[..., old] + fresh.weights["class"][..., new], bias[..., old]

    def inputs(self, values: Tensor) -> Inputs:
        """Encode unscaled features with NaN for the missing ones."""
        scaled = self.scaling.scaled(values).nan_to_num_(0)
        head = values[:, : self.binned]
        parts = [scaled[:, : self.binned], head.isnan().logical_not() * 0.5]
        if self.recipe.bins:
            parts.append(self.scaling.bins(head).sub_(0.5).nan_to_num_(0).flatten(1))
        flat, cells = scaled[:, self.binned :].tensor_split([self.plain], dim=1)
        return Inputs(torch.cat([*parts, flat], dim=1), cells)

    def encode(self, inputs: Inputs) -> Gaussian:
        """The posterior at each depth (Eq. 1), as depth x frames x latent."""
        w = self.weights
        hidden = torch.addmm(w["input.bias"], inputs.flat, w["input"])
        if self.arrays:
            blocks = inputs.cells.split([len(sensor.features) for sensor in self.arrays], dim=1)
            for sensor, cells in zip(self.arrays, blocks, strict=True):
                hidden = hidden + convolution.encode(sensor, cells, w)
        layers = [hidden.relu()]
        for layer in range(1, self.recipe.depth):
            layers.append(torch.addmm(w[f"hidden{layer}.bias"], layers[-1], w[f"hidden{layer}"]).relu())
        mean, log_variance = torch.baddbmm(w["code.bias"], torch.stack(layers), w["code"]).chunk(2, dim=-1)
        return Gaussian(mean, log_variance.clamp(*LOG_VARIANCE_RANGE))

    def classify(self, codes: Tensor) -> Tensor:
        """Logits at each depth."""
        return torch.baddbmm(self.weights["class.bias"], codes, self.weights["class"])

    def decode(self, codes: Tensor) -> Tensor:
        """Scaled features of every sensor, old and new. One decoder serves all depths, as they share the subspace."""
        w, rows = self.weights, codes.flatten(0, -2)
        if not self.recipe.linear_mapping:
            rows = torch.addmm(w["decoder.bias"], rows, w["decoder"]).relu()
        return torch.addmm(w["output.bias"], rows, w["output"]).view(*codes.shape[:-1], -1)
