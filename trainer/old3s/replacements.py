"""A sensor that `replaces` one with the same channels inherits its history, although they never ran together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from trainer.channels import Channel, channels_of
from trainer.interface import Notice
from trainer.layout import rearranged
from trainer.memory.store import NO_LABEL, FrameRows, Memory
from trainer.numerics.correlation import Doubles
from trainer.old3s.schedule import REFIT_STEPS
from trainer.old3s.sensor_roles import USABLE_FRAMES
from trainer.old3s.state import LearnerState
from trainer.series import Series, Tolerance, reads_like, typical

RECENT_FRAMES = 64  # of the old sensor, which show how it read at the end
#: The load or the weather may have changed in between, and a newer sensor may have less noise.
NEVER_SIDE_BY_SIDE = Tolerance(0.5, 0.1, 3.0, is_side_by_side=False)


def _waiting_to_inherit(state: LearnerState) -> dict[str, str]:
    """The present sensors that have a history to inherit, each with the sensor that has it."""
    memory, present, found = state.memory, state.roles.present, {}
    for name in memory.layout.names.intersection(present):
        original = memory.layout.sensors[name].replaces or ""
        if original not in memory.layout.names or original in present:
            continue
        own, theirs = (memory.witnessed([each]) & memory.kept.useful for each in (name, original))
        paired = _readings(memory, memory.kept[memory.reported([name])], original)
        same_channels = sorted(_columns(memory, name)) == sorted(_columns(memory, original))
        if (
            same_channels
            and 2 * np.count_nonzero(theirs & own) < theirs.sum() + len(paired)
            and len(paired) < USABLE_FRAMES
        ):
            found[name] = original
    return dict(sorted(found.items()))


@dataclass
class Replacements:
    """Checks a replacement's first readings against the old sensor's, in case its gain or offset is another."""

    unchecked: dict[str, str] = field(default_factory=dict)  # those that had to inherit before they could be checked
    reported: list[str] = field(default_factory=list)

    def originals(self, state: LearnerState) -> set[str]:
        """The sensors whose frames are still needed."""
        return set((_waiting_to_inherit(state) | self.unchecked).values())

    def are_awaited(self, state: LearnerState) -> bool:
        """Whether one answers unchecked, or has failed its check. Then `look` should come often."""
        return any(name in state.roles.present for name in (*self.unchecked, *self.reported))

    def stand_in(self, state: LearnerState) -> bool:
        """Let the replacements inherit at once, if no other sensor can answer meanwhile. True if any did."""
        targets = state.memory.targets_by_sensor()
        inheriting = (
            {} if any(targets[name] >= USABLE_FRAMES for name in state.roles.present) else _waiting_to_inherit(state)
        )
        inheriting = {name: old for name, old in inheriting.items() if name not in self.reported}
        for name, original in inheriting.items():
            state.memory.stand_in(name, original)
        self.unchecked |= inheriting
        return bool(inheriting)

    def look(self, state: LearnerState) -> Iterator[Notice]:
        """Check the replacements. One inherits as soon as it reads as the old sensor did in some class.

        One that had to inherit at once, and reads like no class, waits again. No fault then counts as seen by it.
        """
        memory, waiting = state.memory, _waiting_to_inherit(state) if state.model else {}
        self.unchecked = {name: old for name, old in self.unchecked.items() if name in state.roles.members}
        self.reported = [name for name in self.reported if name in waiting]
        for name, original in (waiting | self.unchecked).items():
            rows = memory.since(memory.count - 2 * RECENT_FRAMES)
            new = rows.values[rows.real[:, memory.layout.flags([name])][:, 0], memory.layout.slices[name]]
            new = new[:USABLE_FRAMES] if name in self.unchecked else new[-USABLE_FRAMES:]
            if len(new) < USABLE_FRAMES:
                continue
            new = rearranged(new, _columns(memory, name), _columns(memory, original), np.nan)
            notice, familiar = _compare(memory, name, original, new.astype(np.float64))
            if name in self.unchecked and not familiar:  # The class may have changed within these frames.
                familiar = any(_compare(memory, name, original, x.astype(np.float64))[1] for x in np.split(new, 2))
            if notice and name not in self.reported:
                self.reported.append(name)
                yield Notice(notice.event, name, {**notice.details, "inherits": familiar})
            has_inherited = self.unchecked.pop(name, None)
            if familiar and not has_inherited:
                _inherit(state, name, original)
            elif has_inherited and not familiar:
                memory.doubt_stand_in(name, original)


def _compare(memory: Memory, name: str, original: str, new: Doubles) -> tuple[Notice | None, bool]:
    """Compare a replacement's readings with the old sensor's.

    Returns a notice if they are unlike its last frames and its commonest class, and whether they are like any class.
    """
    kept, sensor = memory.kept, memory.layout.sensors[original]
    classes = np.where(kept.useful & memory.witnessed([original]), kept.targets.argmax(axis=1), NO_LABEL)
    numbers = sorted(np.unique(classes[classes != NO_LABEL]).tolist(), key=lambda number: -memory.frequency[number])
    known = [kept.values[classes == number, memory.layout.slices[original]].astype(np.float64) for number in numbers]
    if not known or sensor.shape is not None:
        return None, True
    channels, by_class = channels_of(sensor), np.array([typical(each) for each in known])
    last = _readings(memory, memory.since(0), original)[-RECENT_FRAMES:]
    # The last frames may be too few or too mixed to show a range, so the commonest class is moved to where they lie.
    usual = (
        [known[0] + np.nan_to_num(typical(last) - by_class[0]), known[0]] if len(last) >= USABLE_FRAMES else known[:1]
    )

    def unlike_channels(old: Doubles) -> list[Channel]:
        return [
            each
            for each in channels
            if not reads_like(Series.of(each, new), Series.of(each, old), Series.of(each, by_class), NEVER_SIDE_BY_SIDE)
        ]

    unlike = [unlike_channels(old) for old in (*usual, *known[1:])]
    if not all(unlike[: len(usual)]):
        return None, True
    readings = {
        each.name: {"level": ours.mean, "spread": ours.deviation, "old_level": old.mean, "old_spread": old.deviation}
        for each, ours, old in ((each, Series.of(each, new), Series.of(each, usual[0])) for each in unlike[0])
        if np.isfinite(ours.level).any()
    }
    features = [name + _columns(memory, original)[each.level] for each in unlike[0]]
    details = {"features": features, "corrected": False, "changes": {}, "channels": {}}
    return Notice("sensor_changed", name, details | {"replaces": original, "readings": readings}), not all(unlike)


def _inherit(state: LearnerState, name: str, original: str) -> None:
    """Give a sensor the history of the one that it replaces, in place of what the other sensors have taught it."""
    memory = state.memory
    state.file()
    memory.discard(np.flatnonzero(memory.reported([name]) & (memory.kept.label == NO_LABEL)))
    memory.stand_in(name, original)
    state.end_teaching_of(name)
    state.schedule.demand(REFIT_STEPS, rationed=False)


def _columns(memory: Memory, name: str) -> list[str]:
    return [feature.removeprefix(name) for feature in memory.layout.sensors[name].features]


def _readings(memory: Memory, rows: FrameRows, name: str) -> Doubles:
    """A sensor's values, without the frames at the end that only repeat its last reading."""
    values = rows.values[rows.real[:, memory.layout.flags([name])][:, 0], memory.layout.slices[name]]
    changes = np.flatnonzero((np.nan_to_num(values[1:]) != np.nan_to_num(values[:-1])).any(axis=1))
    return np.asarray(values[: changes.max(initial=-2) + 2], np.float64)
