"""The one verdict on a handover: the learner's evidence, held against what is alive and what is served."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from edge_runtime.frames.missing_channels import MissingChannels
from edge_runtime.handover.case import find_case
from edge_runtime.predictor import Predictors
from edge_runtime.readings.liveness import Liveness
from edge_runtime.records import Event
from edge_runtime.status.handover import classes_by_state, refused, unproven_classes, untested
from edge_runtime.status.snapshot import Obstacle, Verdict
from trainer.interface import Handover, Sensor
from trainer.saving import Unsaved

LONGEST_LAG = 60.0  # seconds for which a frame may wait for the trainer. A label that tells against it may wait too.


@dataclass
class Judge:
    """Reaches the verdict. It saves the newest evidence, so that the verdict outlasts a restart."""

    _liveness: Unsaved[Liveness]
    _missing: Unsaved[MissingChannels]
    _predictors: Unsaved[Predictors]
    _watches: Unsaved[Callable[[str], bool]]  # whether the served predictor would notice an untaught fault in a sensor
    _emit: Unsaved[Callable[[Event], None]]
    _classes: Unsaved[list[str]] = field(default_factory=list)
    _channels: Unsaved[dict[str, int]] = field(default_factory=dict)  # a checksum of each sensor's features and units
    _evidence: Handover | None = None
    _subject: list[object] = field(default_factory=list)  # the sensors and classes that evidence has to be about
    _changed_after: float | None = None  # the last frame before the subject changed
    _sent: float | None = None  # the last frame
    _awaited: float | None = None  # a frame that the trainer has yet to report on
    _behind: bool = False
    _announced: tuple[int, Verdict] | None = None  # a standing `handover_ready`, with its generation

    def configure(self, classes: Sequence[str], sensors: Mapping[str, Sensor], has_healthy_class: bool) -> None:
        self._classes, self._has_healthy_class = sorted(classes), has_healthy_class
        self._channels = {
            name: zlib.crc32((ascii(sorted(each.features)) + each.conversion).encode())
            for name, each in sensors.items()
        }

    @property
    def evidence(self) -> Handover | None:
        return self._evidence

    def standing(self) -> Verdict | None:
        """The verdict as it was last reviewed, if it is ready."""
        return self._announced[1] if self._announced else None

    def sent(self, first: float, last: float) -> None:
        """The frames with these stamps have gone to the trainer."""
        self._sent = last
        if self._awaited is None:
            self._awaited = first

    def review(self, now: float, evidence: Handover | None = None) -> None:
        """Call it whenever the verdict may have changed. Nothing else makes the events of a handover."""
        if (subject := self._present_subject()) != self._subject:
            self._subject, self._changed_after = subject, self._sent
            self._evidence, self._awaited, self._behind = None, None, False
        if self._awaited is not None and now - self._awaited > LONGEST_LAG:
            self._behind = True
        if evidence and self._is_news(evidence):
            self._take(evidence, now)
        self._announce(now)

    def _present_subject(self) -> list[object]:
        liveness = self._liveness
        if not liveness.newcomers:
            return []
        staying = sorted(set(liveness.members) - liveness.leaving)
        lineup = [[[name, self._channels.get(name)] for name in names] for names in (self._newcomers(), staying)]
        return [*lineup, self._classes]

    def _newcomers(self) -> list[str]:
        return sorted(self._liveness.live_newcomers)

    def _is_news(self, evidence: Handover) -> bool:
        """Whether evidence is new, and about the present sensors. A trainer that is catching up reports on the past."""
        if sorted(evidence["newcomers"]) != self._newcomers():
            return False
        if (stamp := evidence.get("stamp")) is None:
            return True
        held = self._evidence.get("stamp") if self._evidence else None
        return (self._changed_after is None or stamp > self._changed_after) and (held is None or stamp >= held)

    def _take(self, evidence: Handover, now: float) -> None:
        self._evidence, stamp = evidence, evidence.get("stamp")
        if stamp is None:
            self._awaited, self._behind = None, False
        elif self._awaited is not None and stamp >= self._awaited:
            self._behind = stamp != self._sent and now - self._awaited > LONGEST_LAG
            self._awaited = None

    def verdict(self) -> Verdict | None:
        """None outside an overlap."""
        return self._with_case(self._decide()) if self._liveness.newcomers else None

    def _with_case(self, verdict: Verdict) -> Verdict:
        is_served = verdict["reason"] == "predictor" and self._is_served()
        case = find_case(verdict, self._liveness, self._predictors, is_served=is_served, overdue=self._behind)
        return {**verdict, "case": case}

    def _is_served(self) -> bool:
        """Whether the predictor in use is the one that passed the test, or a later one."""
        evidence, predictors = self._evidence, self._predictors
        if evidence is None or not predictors.is_from(evidence.get("predictor")):
            return False
        return all(map(predictors.uses, [*self._newcomers(), *evidence.get("keep", ())]))

    def _decide(self) -> Verdict:
        liveness, evidence = self._liveness, self._evidence
        members = liveness.members
        if evidence is None or self._present_subject() != self._subject:
            verdict, dead = untested(sorted(liveness.newcomers), members), liveness.newcomers - liveness.live_newcomers
            return refused(verdict, "silent", sorted(dead)) if dead else verdict
        keep = sorted(evidence.get("keep", ()))
        verdict = {
            **untested(self._newcomers(), members),
            "frames": evidence["frames"],
            "agreement": evidence["agreement"],
            "classes": evidence["classes"],
        }
        unplug = sorted(liveness.leaving.difference(keep))
        if obstacle := self._obstacle(evidence, keep, unplug):
            return refused(verdict, *obstacle)
        return {**verdict, "ready": True, "reason": None, "unplug": unplug, "keep": keep}

    def _obstacle(self, evidence: Handover, keep: list[str], unplug: list[str]) -> tuple[Obstacle, list[str]] | None:
        liveness, newcomers = self._liveness, self._newcomers()
        relied_on = [*newcomers, *keep]
        if silent := [name for name in relied_on if name not in liveness.online]:
            return "silent", silent
        if unheard := [name for name in relied_on if name in liveness.unheard or name in liveness.behind]:
            return "unheard", unheard
        if incomplete := self._missing.of(tuple(relied_on)):
            return "incomplete", sorted(incomplete)
        if set(liveness.online).difference(relied_on, unplug):
            return "untested", []
        if self._behind:
            return "behind", []
        if not evidence["ready"]:
            return "unproven", []
        # With fewer newcomers than old sensors, some old one has no successor, and may be all that tells a fault.
        doubts = any(each["state"] in ("weak", "untested") for each in evidence["classes"].values())
        if doubts and not liveness.replaced and len(unplug) > len(newcomers):
            return "unnamed", unplug
        if not self._is_served() or (self._has_healthy_class and not all(map(self._watches, newcomers))):
            return "predictor", []
        return None

    def _announce(self, now: float) -> None:
        verdict, generation = self.verdict(), self._liveness.generation
        if verdict and verdict["ready"]:
            # Whoever was told to keep the old sensors for a class has to hear that this is over, and the reverse.
            if not self._announced or bool(unproven_classes(verdict)) != bool(unproven_classes(self._announced[1])):
                self._emit(_event(now, verdict))
            self._announced = generation, verdict
        elif self._announced:
            (then, last), self._announced = self._announced, None
            if then == generation:  # otherwise the handover has taken place
                self._emit(_event(now, verdict or self._with_case(refused(last, "silent", last["newcomers"]))))


def _event(now: float, verdict: Verdict) -> Event:
    details = {
        "newcomers": verdict["newcomers"],
        "unplug": verdict["unplug"],
        "keep": verdict["keep"],
        "agreement": round(verdict["agreement"] or 0.0, 3),
        "frames": verdict["frames"],
        **classes_by_state(verdict),
        "case": verdict.get("case", {}),
    }
    if verdict["ready"]:
        return Event(now, "handover_ready", details=details)
    why = {"reason": verdict["reason"], "sensors": verdict["sensors"]}
    return Event(now, "handover_withdrawn", details={**why, **details})
