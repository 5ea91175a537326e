"""What handovers have left unproven: classes to warn of, and pairs of classes to go on trying the model on."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from edge_runtime.predictor.mistakes import TOLD_APART, Mistakes
from edge_runtime.records import UNKNOWN, Outcome
from trainer.interface import Handover

FRAMES, AGREEMENT = 5, 0.7  # as the handover test asks of a class
NEAR = 0.6  # the agreement with which a test that has passed still stands
MISSED = 0.25  # and below which a class counts as guessed, unless its `Mistakes` show that it is told apart
GUESSING = 0.75  # `Mistakes`, both ways. New sensors that tell two classes apart less clearly are still of use.

Pair = tuple[int, str, str]  # the number of a way to count `Mistakes` (0 is the model's), a true class and an answer


@dataclass
class _Doubt:
    generation: int  # labels count from this one on
    sensors: list[str]  # that were retired
    met: bool  # whether the overlap showed the class
    carried: bool = False  # by a twin's history, which stands unless labels tell against it
    labelled: int = 0
    answered: int = 0
    right: int = 0


class Unproven:
    def __init__(self) -> None:
        self._doubts: dict[str, _Doubt] = {}
        self._pairs: dict[Pair, bool] = {}  # whether it counts as a guess

    def hand_over(
        self,
        generation: int,
        retired: Collection[str],
        evidence: Handover | None,
        classes: Iterable[str],
        blind: Collection[str],
        told: set[Pair],
    ) -> None:
        """`told` could be told apart before it. Agreeing with a teacher proves nothing where that was `blind`."""
        results = evidence["classes"] if evidence else {}
        states = {name: each["state"] for name, each in results.items() if name not in blind}
        agreed = {name for name, state in states.items() if state == "ready"}
        proved = agreed if evidence and evidence["ready"] else set()
        carried = {name for name, state in states.items() if state == "carried" and proved}
        doubted = set(self.classes(()))
        for name in set(classes) - proved:
            sensors = sorted({*(self._doubts[name].sensors if name in doubted else ()), *retired})
            met = states.get(name) != "untested"
            self._doubts[name] = _Doubt(generation, sensors, met, name in carried - doubted)
        weak = {name: results[name]["agreement"] or 0 for name, state in states.items() if state == "weak"}
        # A class that fell just short is in doubt, but is not guessed.
        near = {name for name, agreement in weak.items() if proved and agreement >= NEAR}
        missed = {name for name, agreement in weak.items() if agreement < MISSED}
        for pair in told:
            # A plain rule misses subtle signs, so it cannot overrule agreement on frames that were new to the model.
            if {*pair[1:]} <= (agreed if pair[0] else proved) | carried | near:
                self._pairs.pop(pair, None)
            else:
                self._pairs[pair] = self._pairs.get(pair, False) or not missed.isdisjoint(pair[1:])

    def score(self, outcome: Outcome) -> bool:
        """True if that has changed the `pairs`."""
        changed = False
        for label, sign in ((outcome.previous, -1), (outcome.label, 1)):
            if label and (doubt := self._doubts.get(label)) and outcome.generation >= doubt.generation:
                was = self._is_met(label)
                doubt.labelled += sign
                doubt.answered += sign * (outcome.prediction not in (None, UNKNOWN))
                doubt.right += sign * (outcome.prediction == label)
                changed |= was != self._is_met(label)
        return changed

    def _is_met(self, name: str) -> bool:
        doubt = self._doubts.get(name)
        return doubt is None or doubt.met or doubt.labelled >= FRAMES

    def pairs(self) -> list[Pair]:
        """Nothing shows what the present sensors can tell of a class that they have not met."""
        return [pair for pair in self._pairs if all(map(self._is_met, pair[1:]))]

    def guessed(self, mistakes: Sequence[Mistakes], lasting: bool) -> set[Pair]:
        """The `pairs` that are not told apart. A `lasting` finding stands until they clearly are, as counts waver."""
        found = set()
        for pair in self.pairs():
            counts, (_, true, said) = mistakes[pair[0]], pair
            mean = (counts.get((true, said), 1) + counts.get((said, true), 1)) / 2
            if mean >= GUESSING or (self._pairs[pair] and mean > TOLD_APART):
                found.add(pair)
            if lasting:
                self._pairs[pair] = pair in found
        return found

    def classes(self, online: Collection[str]) -> Iterator[str]:
        """Those that labels have not proved since, while a sensor that was retired is still away."""
        for name, doubt in self._doubts.items():
            proved = doubt.right >= max(FRAMES, AGREEMENT * doubt.answered)
            if not proved and not (doubt.carried and doubt.answered < FRAMES) and not {*doubt.sensors} <= {*online}:
                yield name

    def rename(self, renamed: Mapping[str, str]) -> None:
        self._doubts = {renamed.get(name, name): doubt for name, doubt in self._doubts.items()}
        self._pairs = {
            (judge, renamed.get(true, true), renamed.get(said, said)): guess
            for (judge, true, said), guess in self._pairs.items()
            if renamed.get(true, true) != renamed.get(said, said)
        }

    def state(self) -> dict[str, Any]:
        pairs = [[*pair, guess] for pair, guess in sorted(self._pairs.items())]
        return {"doubts": {name: asdict(doubt) for name, doubt in sorted(self._doubts.items())}, "pairs": pairs}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._doubts = {name: _Doubt(**doubt) for name, doubt in state.get("doubts", {}).items()}
        self._pairs = {(judge, true, said): guess for judge, true, said, guess in state.get("pairs", ())}
