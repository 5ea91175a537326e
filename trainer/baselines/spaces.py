"""Reads the papers' setting, one feature space giving way to the next, out of sensors that come and go singly."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class Spaces:
    members: frozenset[str] = frozenset()  # the present feature space
    students: frozenset[str] = frozenset()  # newcomers that are not yet part of it
    overlapping: frozenset[str] = frozenset()  # members that have met a newcomer: the loss of one is a handover

    def see(self, present: frozenset[str], newcomers: frozenset[str]) -> bool:
        """Take in a new line-up, and return whether it calls for a handover.

        A sensor that is no newcomer, such as one that is back, joins the present space.
        """
        lost = self.overlapping - present
        overlap_over = bool(self.students & present - newcomers)
        self.students = ((self.students | newcomers) & present) - self.members
        self.members |= present - self.students
        self.overlapping = self.members & present if self.students else self.overlapping & present
        return bool(present and lost) or overlap_over or bool(self.students and not self.members & present)

    def admit(self) -> None:
        """The students join the present space."""
        self.members, self.students, self.overlapping = self.members | self.students, frozenset(), frozenset()

    def hand_over(self, present: frozenset[str]) -> None:
        self.members, self.students = present, frozenset()
