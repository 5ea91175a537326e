"""Keeps the published class steady through blips, for as long as the answers support it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from edge_runtime.records import UNKNOWN


@dataclass
class Hold:
    """A class takes over once it is ahead by the hold time. Times are microseconds.

    Answers against the held class add up whichever classes they name, and an answer for it takes back only half its
    time. So neither faults that take turns nor a rare good frame can keep it, and it gives way to `unknown`.
    """

    held: str | None = None
    _previous: str | None = None  # the last answer
    _time: int = 0  # of that
    _doubt: int = 0
    _leads: dict[str, int] = field(default_factory=dict)

    def follow(self, time: int, name: str, span: int) -> str:
        """Take in an answer, and return the class that should be held now."""
        passed, previous = time - self._time, self._previous
        self._time, self._previous = time, name
        lead = self._leads.get(name, 0) + (passed if name == previous else 0)
        self._leads = {other: left - passed for other, left in self._leads.items() if left > passed}
        if self.held is None or name == self.held:
            self._doubt = max(self._doubt - passed // 2, 0)
            return name
        self._leads[name] = lead
        if previous != self.held:
            self._doubt += passed
        return name if lead >= span else UNKNOWN if self._doubt >= span else self.held

    def take(self, name: str | None) -> None:
        """Hold this from now on. Behind `unknown`, the classes keep the lead that they have gained."""
        self.held, self._doubt = name, 0
        if name != UNKNOWN:
            self._leads = {}

    def rename(self, renamed: Mapping[str, str]) -> None:
        self.held, self._previous = (name and renamed.get(name, name) for name in (self.held, self._previous))
        self._leads = {renamed.get(name, name): lead for name, lead in self._leads.items()}

    def interrupt(self) -> None:
        """There was no answer, so no class has been ahead since the last one."""
        self._previous, self._leads = None, {}
