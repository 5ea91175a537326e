"""The sign that the model gives: frames that are unfamiliar, or that have the class of a fault."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from statistics import median_low

from edge_runtime.alarm.alarms import Alarms
from edge_runtime.alarm.cause import Cause
from edge_runtime.alarm.familiarity import Departure
from edge_runtime.alarm.off_delay import OffDelay
from edge_runtime.common.micros import LONG_AGO, micros
from edge_runtime.records import UNKNOWN, Prediction
from edge_runtime.sensor_map.task import TaskSettings
from edge_runtime.status.alarms import About, Change, about
from trainer.saving import Unsaved

KEY = "readings"
LARGE = 3.0  # the novelty from which a change is an alarm, and not a warning
#: A frame that is clearly unfamiliar, or has a fault that the model is sure of, is evidence of 1. Five are enough.
ENOUGH = 4.5
#: The weather can hold a healthy channel at the first novelty for hours. The evidence rises to 1 at the second.
MARGINAL, CLEAR = 1.3, 2.0
LEAST_EVIDENCE = 0.02  # so that a marginal change is an alarm too, if it stays for some hundreds of frames
#: What a healthy frame leaves of the evidence. One abnormal frame in seven adds up, and rarer ones do not.
FADING = 0.97
GROWN = 3.0  # times the novelty that was last announced
SETTLING = 40  # abnormal frames. In them the novelty of a step still rises, since it is a running mean.
RECENT = 9  # frames, whose median novelty counts. A few wild readings do not move it.
REVIEW_FRAMES, REVIEW_TIME = 20, micros(20)  # both pass between two looks at the channels that stand out,
SECOND_LOOK = 5  # unless the last has found a new one. Then so many frames do.


@dataclass
class _Spell:
    """All that is forgotten when the sign ends."""

    since: int = LONG_AGO
    last: int = LONG_AGO  # its newest abnormal frame
    evidence: float = 0.0
    frames: int = 0  # abnormal ones since it was announced
    announced_novelty: float = 0.0
    is_large: bool = False
    cause: Cause = field(default_factory=Cause)
    channels: list[str] = field(default_factory=list)  # that have stood out at two looks in a row, or at the first
    suspected: list[str] = field(default_factory=list)  # the others that stood out at the last look
    next_review: tuple[int, int] = (0, LONG_AGO)  # `frames`, and the time
    shown_by: list[str] = field(default_factory=list)  # the feature that stood out most, and its successors


@dataclass
class Abnormal:
    """Weighs the predictions. A stop, a silence or an unknown frame changes nothing. Times are microseconds."""

    _alarms: Unsaved[Alarms]
    _spell: _Spell = field(default_factory=_Spell)
    _novelties: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT))
    _delay: OffDelay = field(default_factory=OffDelay)
    _last_fault: str | None = None  # when the sign last ended
    _version: int = 0  # of the predictor

    def configure(self, task: TaskSettings, classes: Collection[str]) -> None:
        """A class that only a label has named is worth a warning, even if the map does not call it a fault."""
        meanings, self._task = task.meanings(list(classes)), task
        self._sure_faults = set(meanings["faults"])
        self._faults = self._sure_faults | set(classes).difference(task.first_classes, meanings["healthy"])

    def is_out_of_sight(self, time: int, still_watched: Callable[[list[str]], list[str]]) -> bool:
        """Whether nothing watches any longer what has shown it, so that no frame can be called healthy.

        A new sensor of another kind would learn the fault as normal. A fault that the model knows is the matter of the
        checks on an answer. `still_watched` gives those of some features and of their successors that are watched.
        """
        spell = self._spell
        if not spell.shown_by or spell.cause.is_recognised or KEY not in self._alarms.present:
            return False
        watched, sign = still_watched(spell.shown_by), self._alarms.sign(KEY)
        spell.shown_by = list(dict.fromkeys([*spell.shown_by, *watched]))
        if (unread := [] if watched else spell.shown_by[-1:]) != sign["unread"]:
            self._alarms.report(time, KEY, {**sign, "unread": unread}, [])
        return not watched

    def follow(
        self, time: int, step: int, prediction: Prediction, own: str | None, departure: Departure | None
    ) -> None:
        """`own` is the model's class. It counts where `task.hold` has given way, as to two faults that take turns."""
        self._version, spell = prediction.model_version, self._spell
        if (fault := spell.cause.fault) and fault not in self._faults:  # It is renamed, or its labels are undone.
            self._name(time, self._task.renamed.get(fault))
        name = own if prediction.reason == "held" and prediction.prediction == UNKNOWN else prediction.prediction
        if name in self._faults or prediction.unfamiliar:
            self._weigh(time, step, prediction, name if name in self._faults else None, departure)
        elif prediction.reason is None:
            spell.evidence *= FADING
            if self._delay.count_healthy(step) and KEY in self._alarms.present:
                self.end(time)
            elif 0 < spell.evidence < 1 - FADING and KEY not in self._alarms.present:
                self._forget()

    def end(self, time: int) -> None:
        if KEY in self._alarms.present:
            self._last_fault = self._spell.cause.fault
            self._alarms.end(time, KEY)
        self._forget()

    def _forget(self) -> None:
        self._spell = _Spell()
        self._novelties.clear()

    def _weigh(self, time: int, step: int, said: Prediction, fault: str | None, departure: Departure | None) -> None:
        spell = self._spell
        self._novelties.append(novelty := max(said.novelty or 0.0, departure.novelty if departure else 0.0))
        weight = max(min((novelty - MARGINAL) / (CLEAR - MARGINAL), 1), LEAST_EVIDENCE)
        if fault and self._task.hold is not None:  # The map's own delay has passed already, if it is published.
            weight = ENOUGH if fault == said.prediction else 1
        elif fault:
            weight = max(weight, said.confidence**2)
        spell.evidence, spell.last = min(spell.evidence + weight, ENOUGH), time
        if spell.since == LONG_AGO:
            self._begin(time)
        spell.cause.count(fault, self._version)
        if KEY in self._alarms.present:
            if spell.evidence >= ENOUGH / 2:  # A stray frame does not keep the alarm up.
                self._delay.see(step)
                self._review(time, departure)
        elif spell.evidence >= ENOUGH:
            self._take_fault(spell.cause.leader)
            self._delay.begin(is_the_same=spell.cause.fault == self._last_fault)
            self._report(time, departure, None)

    def _begin(self, time: int) -> None:
        """After a kill the ledger may have an alarm of which the saved state knows nothing."""
        self._spell.since = time
        if KEY in self._alarms.present and (sign := self._alarms.sign(KEY))["kind"] == "fault":
            self._spell.cause.take(sign["cause"])

    def _review(self, time: int, departure: Departure | None) -> None:
        spell, novelty = self._spell, median_low(self._novelties)
        spell.frames += 1
        if spell.frames <= SETTLING:
            spell.announced_novelty = max(spell.announced_novelty, novelty)
        if fault := spell.cause.challenger:
            self._take_fault(fault)
            self._report(time, departure, None)
        elif novelty >= GROWN * max(spell.announced_novelty, 1) or (novelty >= LARGE and not spell.is_large):
            self._report(time, departure, "worse")
        elif spell.frames >= spell.next_review[0] and time >= spell.next_review[1]:
            self._report(time, departure, None)

    def _take_fault(self, fault: str | None) -> None:
        if fault:
            self._spell.is_large |= self._spell.cause.take(fault) and fault in self._sure_faults

    def _report(self, time: int, departure: Departure | None, change: Change | None) -> None:
        spell, novelty, is_first = self._spell, median_low(self._novelties), KEY not in self._alarms.present
        channels = departure.channels() if departure else {}
        # Noise may put a healthy channel among them once, and would make the alarm spread to all in the end.
        new = [name for name in channels if name not in spell.channels and (is_first or novelty >= 1)]
        confirmed = [name for name in new if is_first or name in spell.suspected]
        spell.channels, spell.suspected = [*spell.channels, *confirmed], [x for x in new if x not in confirmed]
        pause = (SECOND_LOOK, 0) if spell.suspected else (REVIEW_FRAMES, REVIEW_TIME)
        spell.next_review = spell.frames + pause[0], time + pause[1]
        spell.shown_by = spell.shown_by or [each["feature"] for each in channels.values()][:1]
        spell.is_large |= novelty >= LARGE or (not is_first and self._alarms.sign(KEY)["level"] == "alarm")
        if is_first or change:
            spell.announced_novelty = novelty
        sign = about("unfamiliar", "alarm" if spell.is_large else "warning")
        self._tell(time, {**sign, "novelty": round(novelty, 2) or None, "channels": channels}, confirmed, change)

    def _tell(self, time: int, sign: About, subjects: list[str], change: Change | None) -> None:
        if fault := self._spell.cause.fault:
            sign, subjects = {**sign, "kind": "fault", "cause": fault}, [*subjects, f"fault {fault}"]
        self._alarms.report(time, KEY, sign, subjects, change)

    def _name(self, time: int, name: str | None) -> None:
        self._spell.cause.name(name if name in self._faults else None, self._version)
        if KEY in self._alarms.present:
            self._tell(time, {**self._alarms.sign(KEY), "kind": "unfamiliar", "cause": "unfamiliar"}, [], "named")

    def labelled(self, time: int, name: str | None, first: int, last: int) -> None:
        """A label for its frames changes the cause, and nothing else. That of a single frame gives only a first one."""
        spell, cause, fault = self._spell, self._spell.cause, name if name in self._faults else None
        if first < last and (fault or name is None):
            self._alarms.name_cleared(fault, first, last)
        if KEY not in self._alarms.present:
            return
        if name and not fault and last >= spell.last:  # A person says that it is healthy now.
            self._delay.shorten()
            spell.shown_by = []
        takes_back = fault is None and first < last and cause.is_labelled
        is_new = fault is not None and (first < last or cause.fault is None)
        if last >= spell.since and first <= spell.last and fault != cause.fault and (takes_back or is_new):
            self._name(time, fault)
