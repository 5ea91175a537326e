"""The sign that the model gives: frames that are unfamiliar, or that have the class of a fault."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from statistics import median_low

from edge_runtime.alarm.alarms import Alarms
from edge_runtime.alarm.familiarity import Departure
from edge_runtime.alarm.off_delay import OffDelay
from edge_runtime.common.micros import LONG_AGO, micros
from edge_runtime.records import Prediction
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
FADING = (
    0.97  # what a healthy frame leaves of the evidence. One abnormal frame in seven adds up, and rarer ones do not.
)
GROWN = 3.0  # times the novelty that was last announced
SETTLING = 40  # abnormal frames. In them the novelty of a step still rises, since it is a running mean.
RECENT = 9  # frames, whose median novelty counts. A few wild readings do not move it.
REVIEW_FRAMES, REVIEW_TIME = 20, micros(60)  # both pass between two looks at the channels that stand out


@dataclass
class _Spell:
    """All that is forgotten when the sign ends."""

    since: int = LONG_AGO
    last: int = LONG_AGO  # its newest abnormal frame
    evidence: float = 0.0
    frames: int = 0  # abnormal ones since it was announced
    announced_novelty: float = 0.0
    is_large: bool = False
    fault: str | None = None
    leads: dict[str, int] = field(default_factory=dict)  # by how many frames each fault is ahead of all other answers
    needed: dict[str, int] = field(default_factory=dict)  # the lead with which an earlier cause is the cause again
    labelled_at: int | None = None  # the version of the predictor when a label gave it its cause
    suspected: list[str] = field(default_factory=list)  # the channels that stood out at the last look
    reviewed: tuple[int, int] = (0, LONG_AGO)  # `frames`, and the time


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
        meanings = task.meanings(list(classes))
        self._sure_faults, self._classes, self._has_hold = set(meanings["faults"]), set(classes), task.hold is not None
        self._faults = self._sure_faults | set(classes).difference(task.first_classes, meanings["healthy"])
        self._spell.fault = self._spell.fault and task.renamed.get(self._spell.fault, self._spell.fault)

    def follow(self, time: int, step: int, prediction: Prediction, departure: Departure | None) -> None:
        self._version, spell = prediction.model_version, self._spell
        if prediction.prediction in self._faults or prediction.unfamiliar:
            self._weigh(time, step, prediction, departure)
        elif prediction.reason is None:
            spell.evidence *= FADING
            if self._delay.count_healthy(step) and KEY in self._alarms.present:
                self.end(time)
            elif 0 < spell.evidence < 1 - FADING and KEY not in self._alarms.present:
                self._forget()

    def end(self, time: int) -> None:
        if KEY in self._alarms.present:
            self._last_fault = self._spell.fault
            self._alarms.end(time, KEY)
        self._forget()

    def _forget(self) -> None:
        self._spell = _Spell()
        self._novelties.clear()

    def _weigh(self, time: int, step: int, prediction: Prediction, departure: Departure | None) -> None:
        spell, fault = self._spell, prediction.prediction if prediction.prediction in self._faults else None
        self._novelties.append(novelty := max(prediction.novelty or 0.0, departure.novelty if departure else 0.0))
        weight = max(min((novelty - MARGINAL) / (CLEAR - MARGINAL), 1), LEAST_EVIDENCE)
        if fault:  # With a hold, the map's own delay has passed already.
            weight = ENOUGH if self._has_hold else max(weight, prediction.confidence**2)
        spell.evidence, spell.last = min(spell.evidence + weight, ENOUGH), time
        spell.since = time if spell.since == LONG_AGO else spell.since
        spell.leads = {name: lead - 1 for name, lead in spell.leads.items() if lead > 1 and name != fault} | (
            {fault: spell.leads.get(fault, 0) + 1} if fault else {}
        )
        if KEY in self._alarms.present:
            if spell.evidence >= ENOUGH / 2:  # A stray frame does not keep the alarm up.
                self._delay.see(step)
                self._review(time, departure)
        elif spell.evidence >= ENOUGH:
            self._take_fault(max(spell.leads, key=spell.leads.__getitem__, default=None))
            self._delay.begin(is_the_same=spell.fault == self._last_fault)
            self._report(time, departure, None)

    def _review(self, time: int, departure: Departure | None) -> None:
        spell, novelty = self._spell, median_low(self._novelties)
        spell.frames += 1
        if spell.frames <= SETTLING:
            spell.announced_novelty = max(spell.announced_novelty, novelty)
        if fault := self._new_fault():
            self._take_fault(fault)
            self._report(time, departure, None)
        elif novelty >= GROWN * max(spell.announced_novelty, 1) or (novelty >= LARGE and not spell.is_large):
            self._report(time, departure, "worse")
        elif spell.frames >= spell.reviewed[0] + REVIEW_FRAMES and time >= spell.reviewed[1] + REVIEW_TIME:
            self._report(time, departure, None)

    def _new_fault(self) -> str | None:
        """The predictor that was served when a person named the cause cannot know of that."""
        spell = self._spell
        ahead = (x for x, lead in spell.leads.items() if x != spell.fault and lead >= spell.needed.get(x, ENOUGH))
        return None if spell.labelled_at == self._version else next(ahead, None)

    def _take_fault(self, fault: str | None) -> None:
        """Each time that a fault is the cause again takes twice as long, so two that take turns do not chatter."""
        spell = self._spell
        if fault:
            spell.is_large |= fault in self._sure_faults and fault not in spell.needed
            spell.fault, spell.labelled_at, spell.needed[fault] = fault, None, 2 * spell.needed.get(fault, RECENT)
            spell.leads = {}

    def _report(self, time: int, departure: Departure | None, change: Change | None) -> None:
        spell, novelty, is_first = self._spell, median_low(self._novelties), KEY not in self._alarms.present
        channels = departure.channels() if departure else {}
        # Noise may put a healthy channel among them once, and would make the alarm spread to all in the end.
        subjects = [name for name in channels if is_first or (novelty >= 1 and name in spell.suspected)]
        spell.suspected, spell.reviewed = list(channels), (spell.frames, time)
        spell.is_large |= novelty >= LARGE or (not is_first and self._alarms.sign(KEY)["level"] == "alarm")
        if is_first or change:
            spell.announced_novelty = novelty
        sign = about("unfamiliar", "alarm" if spell.is_large else "warning")
        self._tell(time, {**sign, "novelty": round(novelty, 2) or None, "channels": channels}, subjects, change)

    def _tell(self, time: int, sign: About, subjects: list[str], change: Change | None) -> None:
        if fault := self._spell.fault:
            sign, subjects = {**sign, "kind": "fault", "cause": fault}, [*subjects, f"fault {fault}"]
        self._alarms.report(time, KEY, sign, subjects, change)

    def labelled(self, time: int, name: str | None, first: int, last: int) -> None:
        """A label for its frames changes the cause, and nothing else. That of a single frame gives only a first one."""
        spell, fault = self._spell, name if name in self._faults else None
        if first < last:
            self._alarms.name_cleared(fault, first, last)
        if KEY not in self._alarms.present or last < spell.since or first > spell.last:
            return
        if name and not fault and last >= spell.last:
            self._delay.shorten()
        takes_back = fault is None and first < last and spell.labelled_at is not None
        if fault != spell.fault and (takes_back or (fault and (first < last or spell.fault is None))):
            spell.fault, spell.labelled_at = fault, self._version if fault else None
            spell.needed |= {fault: RECENT} if fault else {}
            self._tell(time, {**self._alarms.sign(KEY), "kind": "unfamiliar", "cause": "unfamiliar"}, [], "named")
