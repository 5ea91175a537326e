"""Reads the papers' setting, one feature space giving way to the next, out of sensors that come and go singly."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class Spaces:
    members: frozenset[str] = frozenset()  # the present feature space
    pupils: frozenset[str] = frozenset()  # newcomers that are not yet part of it
    elders: frozenset[str] = frozenset()  # members that have met a newcomer: the loss of one is a swap

    def see(self, present: frozenset[str], newcomers: frozenset[str]) -> bool:
        """Take in a new line-up, and return whether it calls for a swap.

        A sensor that is no newcomer, such as one that is back, joins the present space.
        """
        lost = self.elders - present
        overlap_over = bool(self.pupils & present - newcomers)
        self.pupils = ((self.pupils | newcomers) & present) - self.members
        self.members |= present - self.pupils
        self.elders = self.members & present if self.pupils else self.elders & present
        return bool(present and lost) or overlap_over or bool(self.pupils and not self.members & present)

    def admit(self) -> None:
        """The pupils join the present space."""
        self.members, self.pupils, self.elders = self.members | self.pupils, frozenset(), frozenset()

    def swap(self, present: frozenset[str]) -> None:
        self.members, self.pupils = present, frozenset()
