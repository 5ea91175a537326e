"""The discriminants that answer beside the network, and how much of the answer is theirs."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from trainer.layout import Ints
from trainer.memory.store import Memory
from trainer.network import discriminant
from trainer.network.discriminant import Discriminant
from trainer.network.vae import Network
from trainer.old3s.hedge import Hedge
from trainer.saving import Unsaved

#: Its share until labels say otherwise. It then decides where the network doubts, and cannot outvote a sure network.
USUAL_SHARE = 1 / 3
#: Of Eq. 6, with mistakes as the loss. Ten fewer than the network's give it about four fifths of the answer.
HEDGE_RATE, HEDGE_FLOOR = 0.2, 0.1
#: While the network is still learning a new class, it counts as having made so many more mistakes.
HEAD_START = 10
#: It wins more than its usual share on frames that follow labels, and the network copes better with later change.
#: So it keeps that lead only for so many frames after the last label.
LEAD_FRAMES = 300


def _hedge(share: float = USUAL_SHARE) -> Hedge:
    return Hedge([share, 1 - share], HEDGE_RATE, HEDGE_FLOOR)


@dataclass
class Discriminants:
    served: Discriminant | None = None  # for the present sensors
    next: Discriminant | None = None  # in an overlap, for those that will remain
    hedge: Unsaved[Hedge] = field(default_factory=_hedge)

    @property
    def in_order(self) -> tuple[Discriminant, ...]:
        """The first that can answer a frame does so."""
        return tuple(filter(None, (self.served, self.next)))

    @property
    def passed_on(self) -> float:
        """The share far from labels: later on, for other sensors, and in a teacher."""
        return min(float(self.hedge.weights[0]), USUAL_SHARE)

    @property
    def share(self) -> float:
        """For the present sensors."""
        return self.served.share if self.served else 0.0

    def has_led_too_long(self, since_label: int) -> bool:
        return self.share > USUAL_SHARE and since_label >= LEAD_FRAMES

    def for_a_teacher(
        self, memory: Memory, network: Network, sensors: frozenset[str], healthy: list[str]
    ) -> tuple[Discriminant, ...]:
        own = self._with_share(discriminant.fit(memory, network, sensors, healthy, is_frozen=True))
        return (own,) if own else ()

    def fit(
        self, memory: Memory, network: Network, present: frozenset[str], remaining: frozenset[str], healthy: list[str]
    ) -> None:
        """The next one has the share that it will start with, so that the handover test tries what will be served."""
        self.served, self.next = self._with_share(discriminant.fit(memory, network, present, healthy)), None
        if remaining != present:
            self.next = self._with_share(discriminant.fit(memory, network, remaining, healthy))

    def _with_share(self, fitted: Discriminant | None) -> Discriminant | None:
        return fitted._replace(share=self.passed_on) if fitted else None

    def weigh(self, since_label: int, has_head_start: bool) -> None:
        """Give the served one its share, so many frames after the last label."""
        if self.served:
            won = float(self.hedge.weights_after([0, HEAD_START * has_head_start])[0])
            share = won if since_label < LEAD_FRAMES else self.passed_on
            self.served = self.served._replace(share=share)

    def examine(self, answers: Ints, network_answers: Ints, truth: Ints) -> None:
        """Count each side's mistakes on labelled frames that neither has learned."""
        # The hedge forgets how it started, so a handicap keeps the usual share where both are equally good.
        handicap = np.log((1 - USUAL_SHARE) / USUAL_SHARE) / (HEDGE_RATE * self.hedge.memory)
        self.hedge.update([np.mean(answers != truth) + handicap, np.mean(network_answers != truth)], len(truth))

    def forget_lead(self) -> None:
        """The sensors or the labels that it was won on are gone."""
        self.hedge = _hedge(self.passed_on)
