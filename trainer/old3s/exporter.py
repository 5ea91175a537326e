"""Gathers what a predictor carries: the classifier, examples of each class, and what counts as familiar."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress

from trainer.export import examples, predictor
from trainer.interface import ExportedPredictor
from trainer.jumps.corrections import Corrections
from trainer.novelty.familiar import Familiar
from trainer.novelty.reference import Reference
from trainer.numerics.arrays import spread_out
from trainer.old3s.model import Model
from trainer.old3s.state import LearnerState

PROBE_FRAMES = 8  # recent ones and as many kept ones, that an exported predictor is checked on
OWN_PROOF_FRAMES = 10  # labelled frames of this machine, from which a class no longer rests on another


@dataclass
class Exporter:
    _state: LearnerState
    _familiar: Familiar
    _corrections: Corrections
    _references: dict[str, Reference] | None = None  # of the last predictor

    def export(self, model: Model, keeps_references: bool = False) -> ExportedPredictor | None:
        """Fitting the references for novelty is most of the cost, so a small change may keep the last ones."""
        state = self._state
        classes, memory, layout = state.answerable(model), state.memory, model.network.layout
        if not set(classes) <= set(model.network.classes):
            return None  # a class was declared during the round, and the round that this demands will publish
        rows = memory.since(memory.count - PROBE_FRAMES) + memory.kept[spread_out(len(memory.kept), PROBE_FRAMES)]
        probe = layout.take(rows.values, memory.layout)
        chosen = examples.choose(memory, layout, classes, state.roles.present, model.lines)
        twins = {line.new: line.old for line in model.lines if line.trusted and line.proven}
        self._familiar.inherit_context(memory.layout, twins, state.roles.newcomers)
        if self._references is None or not keeps_references:
            self._references = self._familiar.references(memory, state.watched(model), state.healthy)
        correction = self._corrections.of(layout)
        exported = predictor.export(
            model.ensemble(), classes, probe, correction, chosen, memory.usual, self._references, model.lines
        )
        borrowed = tuple(compress(memory.classes, memory.borrowed_labels()))
        unproven = tuple(x for x in borrowed if memory.own_frequency[memory.classes.index(x)] < OWN_PROOF_FRAMES)
        exported = replace(exported, borrowed=borrowed, only_borrowed=unproven)
        return replace(exported, known=model.known, withdrawn=state.withdrawn())
