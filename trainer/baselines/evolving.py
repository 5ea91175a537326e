"""TSIW and EDM (Zhang et al., "Learning with Feature and Distribution Evolvable Streams") on a stream.

The paper has two batches, and sees all of the current one before it predicts. Here the models are fitted at the
handover, and again as the current stage grows and as labels come.
"""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from trainer.baselines.base import Baseline
from trainer.baselines.history import UNLABELLED, FrameRing
from trainer.baselines.model import softmax
from trainer.baselines.stages import Fitting, Labelled, Mlp, Stages, Trained
from trainer.devices import choice
from trainer.interface import Floats, Options
from trainer.layout import Ints

HANDOVER_STEPS, STAGE_STEPS = 200, 100  # at a handover, and each time that the current stage has grown
FIRST_STAGE, LONGEST_STAGE = 64, 2048  # frames of the current stage: before the first refit, and in any one
FEWEST_LABELS, MOST_LABELS = 4, 1000  # between two rounds
IDLE = 30  # frames without a label, after which those that wait are learned
SELF_TAUGHT = 1000  # labels in the new space, after which the old one is let go


class Tsiw(Baseline[Mlp]):
    """Two-stage importance weighting. `rate` and `decay` are Adam's, and `bound` restrains the frames' weights.

    `noise` is added to the standard scores in training. The paper has none, but it has many more labels.
    """

    model_type = Mlp
    keeps = ("labelled", "evolving")

    def __init__(
        self,
        options: Options | None = None,
        rate: float = 4e-3,
        decay: float = 5e-4,
        noise: float = 0.6,
        bound: float = 2.0,
    ) -> None:
        super().__init__(options)
        choice.choose("cpu")
        self.rate, self.decay, self.noise, self.bound = rate, decay, noise, bound
        # The first five are serial numbers of frames.
        names = ("old_from", "current_from", "swapped_at", "refit_at", "labelled_at", "waiting", "learned")
        self.counts |= dict.fromkeys(names, 0)

    def _new_model(self, features: list[str]) -> Mlp:
        return Mlp.new(features, len(self.classes), self._random())

    def _probabilities(self, scores: Floats) -> Floats:
        model = self.models["current"]
        return softmax(model.logits(model.inputs(scores, self.layout)))

    def _take(self, place: int, label: int) -> None:
        if label != UNLABELLED:
            self.histories["labelled"].copy_from(self.recent, place, label)
        if label != UNLABELLED or self.recent.serials[place] < self.counts["taken"]:  # or one was withdrawn
            self.counts["waiting"] += 1
            self.counts["labelled_at"] = self.counts["taken"]

    def _hand_over(self, features: list[str], overlap: Ints) -> None:
        old, evolving, counts = self.models["current"], self.histories["evolving"], self.counts
        # With no labels of its own, the space that is going is known only by the answers that it was taught.
        places = evolving.places()
        guesses = old.logits(self._inputs(old, evolving, places).numpy()).argmax(axis=1)
        for place, guess in zip(places.tolist(), guesses.tolist(), strict=True):
            self.histories["labelled"].copy_from(evolving, place, guess)
        evolving = self.histories["evolving"] = FrameRing(self.layout)
        for place in overlap.tolist():
            evolving.copy_from(self.recent, place, UNLABELLED)
        self.models = {"current": self._new_model(features), **({"old": old} if len(overlap) else {})}
        first = int(self.recent.serials[overlap[0]]) if len(overlap) else counts["taken"]
        counts.update(old_from=counts["current_from"], current_from=first, learned=0)
        counts.update(swapped_at=counts["taken"], refit_at=counts["taken"] + FIRST_STAGE)
        self._fit(HANDOVER_STEPS)

    def _finish(self) -> None:
        counts = self.counts
        enough = min(MOST_LABELS, max(FEWEST_LABELS, counts["learned"] // 4))
        if "old" in self.models and counts["taken"] >= counts["refit_at"]:
            counts["refit_at"] = counts["taken"] + min(counts["taken"] - counts["swapped_at"], LONGEST_STAGE)
            self._fit(STAGE_STEPS)
        elif counts["waiting"] >= enough or (counts["waiting"] and counts["taken"] - counts["labelled_at"] >= IDLE):
            self._fit(6 * math.sqrt(counts["waiting"]))

    def _inputs(self, model: Mlp, history: FrameRing, places: Ints) -> Tensor:
        return torch.from_numpy(model.inputs(self.scale(history.rows[places]), self.layout))

    def _labelled(self, model: Mlp, since: int) -> Labelled:
        history = self.histories["labelled"]
        places = history.places()
        places = places[(history.labels[places] != UNLABELLED) & (history.serials[places] >= since)]
        inputs = self._inputs(model, history, places)
        readable = (inputs != 0).any(dim=1)
        return Labelled(inputs[readable], torch.from_numpy(history.labels[places])[readable])

    def stages(self) -> Stages:
        """The frames of the last handover, as the old and the new model read them."""
        old, new, evolving = self.models["old"], self.models["current"], self.histories["evolving"]
        places = self.recent.places()
        since = places[self.recent.serials[places] >= self.counts["swapped_at"]][-LONGEST_STAGE:]
        return Stages(
            self._labelled(old, self.counts["old_from"]),
            self._inputs(old, evolving, evolving.places()),
            self._inputs(new, evolving, evolving.places()),
            self._inputs(new, self.recent, since if len(since) >= FIRST_STAGE else np.zeros(0, dtype=np.int64)),
            self._labelled(new, self.counts["current_from"]),
        )

    def _fit(self, steps: float) -> None:
        counts, new = self.counts, Trained(self.models["current"])
        labelled = self._labelled(self.models["current"], counts["current_from"])
        fitting = Fitting(max(5, round(steps * self.options.effort)), self.rate, self.decay, self.noise, self._random())
        counts.update(waiting=0, learned=len(labelled.labels), steps=counts["steps"] + fitting.steps)
        if counts["learned"] >= SELF_TAUGHT:
            self.models.pop("old", None)
        if "old" in self.models:
            self._bridge(fitting, Trained(self.models["old"]), new)
        elif counts["learned"]:
            fitting.minimise(lambda: fitting.risk(new, labelled), new)
            counts["taught"] = 1

    def _bridge(self, fitting: Fitting, old: Trained, new: Trained) -> None:
        fitting.in_two_stages(old, new, self.stages(), self.bound)


class Edm(Tsiw):
    """Evolving discrepancy minimisation. `strength` scales the reversed gradient, and `settings` are TSIW's."""

    def __init__(self, options: Options | None = None, strength: float = 0.1, **settings: float) -> None:
        super().__init__(options, **settings)
        self.strength = strength

    def _bridge(self, fitting: Fitting, old: Trained, new: Trained) -> None:
        fitting.adversarially(old, new, self.stages(), self.bound, self.strength)
