"""Which fault a run of abnormal frames is called, as the model's answers and people's labels come."""

from __future__ import annotations

from dataclasses import dataclass, field

LEAD = 5  # frames, by which a new fault has to be ahead of all other answers
RETURNING_LEAD = 20  # the same for one that has been the cause. It doubles each time, so two do not take turns.


@dataclass
class Cause:
    fault: str | None = None
    is_labelled: bool = False  # or else the model has named it
    is_recognised: bool = False  # whether the model has given that name since
    _leads: dict[str, int] = field(default_factory=dict)
    _needed: dict[str, int] = field(default_factory=dict)  # for those that have been the cause
    _outdated: int | None = None  # the version of a predictor that cannot know of the last label

    def count(self, fault: str | None, version: int) -> None:
        """The answer for an abnormal frame."""
        self.is_recognised |= fault is not None and fault == self.fault
        leads = {name: lead - 1 for name, lead in self._leads.items() if lead > 1}
        self._leads = leads | {fault: self._leads.get(fault, 0) + 1} if fault and version != self._outdated else leads

    @property
    def leader(self) -> str | None:
        return max(self._leads, key=self._leads.__getitem__, default=None)

    @property
    def challenger(self) -> str | None:
        """Another fault that is far enough ahead."""
        ahead = (name for name, lead in self._leads.items() if lead >= self._needed.get(name, LEAD))
        return next((name for name in ahead if name != self.fault), None)

    def take(self, fault: str) -> bool:
        """From the model. Returns whether it is the cause for the first time."""
        is_new = fault not in self._needed
        self._needed[fault] = RETURNING_LEAD if is_new else 2 * self._needed[fault]
        self.fault, self.is_labelled, self.is_recognised, self._leads = fault, False, True, {}
        return is_new

    def name(self, fault: str | None, version: int) -> None:
        """From a person, while the predictor of this version is served."""
        self.fault, self.is_labelled, self.is_recognised = fault, fault is not None, False
        self._leads, self._outdated = {}, version
        if fault:
            self._needed[fault] = RETURNING_LEAD
