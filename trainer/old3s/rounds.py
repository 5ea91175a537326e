"""A round of training: shape the network to the sensors, and fit it to the kept frames."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from trainer.bridge import twins
from trainer.bridge.carrying import carry, checked
from trainer.bridge.translation import translate
from trainer.devices import timing
from trainer.interface import Floats
from trainer.layout import Layout, kind_of
from trainer.network.ensemble import Guard
from trainer.network.sampling import Table
from trainer.network.step import SLICE
from trainer.network.vae import Network
from trainer.numerics.arrays import spread_out
from trainer.numerics.scaling import statistics
from trainer.old3s.model import Model
from trainer.old3s.schedule import REFRESH_STEPS
from trainer.old3s.sensor_roles import USABLE_FRAMES
from trainer.old3s.state import LearnerState
from trainer.saving import Unsaved

log = logging.getLogger(__name__)

STALE_GROWTH = 1.5  # growth of the frames to train on, after which scaling or translation is renewed
FEW_LABELS = 64  # With fewer, a scaling is still rough.
SCALING_FRAMES, ARRAY_SCALING_FRAMES = 2048, 128
SETTLED_MULTIPLE = 4  # the newest frames are left out of the scaling only where so many times more remain
FEWEST_INTRODUCING, MOST_INTRODUCING = 10, 256  # frames of a new class
EARLIER_LINEUPS = 3  # that are still trained for

# How much each set of sensors is trained for, beside 1 for those that are present
EARLIER_SHARE, REMAINING_SHARE, STUDENTS_SHARE, TEACHERS_SHARE, PROVEN_SHARE = 0.05, 1.2, 0.3, 0.2, 0.5


@dataclass
class Rounds:
    """Runs rounds a slice at a time, and remembers what the earlier ones prepared.

    Scaling leaves out the newest `unsettled_frames`. A sensor has met a class once it has `class_frames` of it.
    """

    _state: Unsaved[LearnerState]
    _unsettled_frames: Unsaved[int]
    _class_frames: Unsaved[int]
    _table: Unsaved[Table | None] = None
    steps: int = 0
    slices_left: int = 0  # of the round under way
    urgent: bool = False  # whether that round follows news, such as a death
    scaled_at: dict[str, int] = field(default_factory=dict)  # each sensor's frames to train on when it was last scaled
    translated_at: int = 0
    fitted: list[list[str]] = field(default_factory=list)  # the last few lineups trained for
    untested: list[str] = field(default_factory=list)  # classes that some present sensor has not met

    def abandon(self) -> None:
        self.slices_left, self._table = 0, None

    def translate_again(self) -> None:
        self.translated_at = 0

    def count(self, steps: int) -> None:
        self.steps += steps

    def begin(self) -> None:
        """Prepare a round. `slices_left` stays 0 if there is nothing to train the present sensors on.

        One that interrupts another has at least the steps that were left of that.
        """
        state, memory, present = self._state, self._state.memory, self._state.roles.present
        interrupted, was_urgent = self.slices_left, self.urgent and self.slices_left > 0
        self.abandon()
        targets, labels = memory.targets_by_sensor(), memory.labels_by_sensor()
        least_labels, least_targets = (min((n[name] for name in present), default=0) for n in (labels, targets))
        scaled = {name: self.scaled_at.get(name, 0) for name in present}
        if any(0 < STALE_GROWTH * count <= labels[name] and count < FEW_LABELS for name, count in scaled.items()):
            state.schedule.owe_as_for_a_new_class()  # A scaling from so few frames moves far when it is renewed.
        labelled = dict(zip(memory.classes, memory.frequency.tolist(), strict=True))
        steps, self.urgent = state.schedule.start(memory.count, least_labels, least_targets, labelled)
        self.urgent |= was_urgent
        if state.teacher_is_outgrown(labels):
            state.want_teacher()
        # While even the best known sensor has little to train on, any labelled sensor is worth reading.
        few = min(USABLE_FRAMES, max((targets[name] for name in present), default=0) // 2)
        usable = {name for name, count in targets.items() if count >= (few if labels[name] else USABLE_FRAMES)}
        if usable.isdisjoint(present):
            return
        lineup = sorted(usable.intersection(present))
        if self._carry(frozenset(lineup) - state.teacher_inputs, targets):
            steps = max(steps, REFRESH_STEPS)
        model = self._shape(memory.layout.only(usable | state.teacher_inputs), targets)
        self.fitted = [*[other for other in self.fitted if other != lineup][-EARLIER_LINEUPS:], lineup]
        known = self._known(model, lineup)
        new_classes = known.difference(model.known)
        if model.known and (frames := self._introducing_frames(new_classes, model.network.layout)):
            model.introduce(frames, state.seeds.draw())
        model.know(known)
        model.learn_spells(memory.kept)
        model.set_guard(self._guard(lineup))
        self.fit_discriminants(model, has_head_start=bool(new_classes))
        self.slices_left = max(1, interrupted, round(steps * state.options.effort / (SLICE * state.schedule.stride)))

    def follows_labels_closely(self) -> bool:
        """Whether the newest labels are to be examined now, and not only before the next round."""
        schedule = self._state.schedule
        return schedule.unexamined >= schedule.unexamined_due and self._classes_last() and self._is_idle()

    def refresh_discriminants(self, model: Model, is_mistaken: bool) -> bool:
        """Between rounds, fit them again after a mistake, or to end their lead. Returns whether it did."""
        wanted = model.discriminants.has_led_too_long(self._since_label()) or (is_mistaken and self._classes_last())
        if not (wanted and self._is_idle()):
            return False
        self._state.file()
        self.fit_discriminants(model)
        return True

    def _classes_last(self) -> bool:
        """Whether the next frames are likely to be like those just labelled. A new class is taken to last."""
        model = self._state.model
        return bool(model and model.discriminants.served and (model.persistence or self._state.schedule.owed))

    def _is_idle(self) -> bool:
        return not (self.slices_left or self._state.schedule.expects_round(self._state.memory.count))

    def _since_label(self) -> int:
        return self._state.memory.count - self._state.schedule.last_label

    def fit_discriminants(self, model: Model, has_head_start: bool = False) -> None:
        """For the sensors of the last round."""
        state, lineup = self._state, frozenset(self.fitted[-1])
        remaining = state.roles.remaining(state.memory.layout) & lineup if state.teaching else lineup
        model.discriminants.fit(state.memory, model.network, lineup, remaining, state.healthy)
        self._weigh_discriminant(model, has_head_start)

    def _weigh_discriminant(self, model: Model, has_head_start: bool = False) -> None:
        model.discriminants.weigh(self._since_label(), has_head_start or self._state.schedule.owed > 0)

    def train(self, model: Model) -> bool:
        """Take one slice of steps. True if that ended the round, and left a model that is fit to serve."""
        state = self._state
        table = self._table = self._table or self.table(model)
        if not table.empty:
            model.fitter.fit(table, model.depths, state.seeds.for_torch(model.network.device), state.schedule.stride)
            self.count(SLICE)
        self.slices_left -= 1
        if self.slices_left:
            return False
        self._table = None
        if not model.network.vector.isfinite().all():
            log.warning("training diverged, and starts again from the kept frames")
            model.start_again(state.seeds.draw())
            state.schedule.plan_refit(state.memory.count + 1)
            return False
        self._weigh_discriminant(model)
        state.renew_teacher(model)
        return True

    def table(self, model: Model, emphasis: np.ndarray | float = 1.0, displacement: Tensor | None = None) -> Table:
        """The kept frames, drawn mostly for the present sensors and for those that will be left after an overlap."""
        memory, roles, names = self._state.memory, self._state.roles, model.network.layout.names
        *earlier, lineup = map(frozenset, self.fitted)
        wanted = [(lineup, 1.0), *((other, EARLIER_SHARE) for other in earlier)]
        if roles.students & names and roles.teachers:
            wanted.append((roles.remaining(memory.layout), REMAINING_SHARE))
            wanted += [(roles.students, STUDENTS_SHARE), (roles.teachers, TEACHERS_SHARE)]
        if model.guard:
            wanted.append((model.guard.proven, PROVEN_SHARE))
        shares: dict[frozenset[str], float] = {}
        for sensors, share in wanted:
            if sensors & names:
                shares[sensors & names] = shares.get(sensors & names, 0) + share
        teacher = model.teacher.network if model.teacher else None
        return Table(memory, model.network, teacher, shares, emphasis, displacement)

    def _shape(self, layout: Layout, targets: dict[str, int]) -> Model:
        state, model, classes = self._state, self._state.model, self._state.memory.classes
        scaling = self._scaling(layout, targets)
        if model and model.network.layout == layout and model.network.classes == classes:
            model.rescale(scaling)
            return model
        place = model.network.device if model else timing.fastest(state.devices, layout, classes, state.recipe)
        network = Network(layout, classes, scaling, state.recipe, place)
        network.initialise(state.seeds.draw())
        if model and (state.recipe.lifelong or layout.names <= model.network.layout.names):
            network.inherit(model.network)
        return state.adopt(network)

    def _scaling(self, layout: Layout, targets: dict[str, int]) -> Floats:
        """The scaling for this layout. It is renewed seldom, because the weights were trained for the earlier one."""
        state, bins = self._state, self._state.recipe.bins
        if state.model:
            table = layout.take(state.model.network.scaling.table, state.model.network.layout)
        else:
            table = np.full((max(bins, 1) + 3, layout.width), np.nan, np.float32)
        self.scaled_at = {name: self.scaled_at.get(name, 0) for name in layout.sensors}
        for name, span in layout.slices.items():
            grown = targets[name] >= STALE_GROWTH * self.scaled_at[name]
            news = self.urgent and targets[name] and name in state.roles.present
            if grown or news or np.isnan(table[:, span]).any():
                table[:, span] = statistics(self._scaling_sample(name), bins, FEW_LABELS)
                self.scaled_at[name] = targets[name]
        return table

    def _scaling_sample(self, name: str) -> Floats:
        memory, model = self._state.memory, self._state.model
        sources = {line.source for line in model.lines if line.sensor == name} if model else set()
        rows = np.flatnonzero(memory.witnessed([name, *sources]))
        # A change of units in the newest frames has to stand out against the scaling, not become part of it.
        earlier = rows[memory.kept.serial[rows] < memory.count - self._unsettled_frames]
        rows = earlier if len(earlier) >= SETTLED_MULTIPLE * self._unsettled_frames else rows
        values: Floats = memory.kept.values[rows[spread_out(len(rows), SCALING_FRAMES)], memory.layout.slices[name]]
        if kind_of(memory.layout.sensors[name]) == "array":  # one scale for all cells, or the picture is lost
            values = values[spread_out(len(values), ARRAY_SCALING_FRAMES)].reshape(-1, 1)
        return values

    def _carry(self, sensors: frozenset[str], targets: dict[str, int]) -> bool:
        """Pass the history on to these sensors, if that is due. True if it has found twins, or lost some."""
        state, memory, model = self._state, self._state.memory, self._state.model
        sensors = frozenset(name for name in sensors if kind_of(memory.layout.sensors[name]) != "array")
        total = sum(targets[name] for name in sensors)
        if not (model and state.recipe.translated and state.teacher_inputs and sensors):
            return False
        due, lines = self.urgent or not self.translated_at <= total < STALE_GROWTH * self.translated_at, model.lines
        if state.recipe.twins and (due or state.teaching):
            since = {name: state.paired_since.get(name, 0) for name in sensors}
            lines = checked(twins.find(memory, since, state.teacher_inputs), memory, since, state.teacher_answers)
        before, after = ({(x.sensor, x.source) for x in each if x.trusted} for each in (model.lines, lines))
        if due or before != after:
            self.translated_at = total
            translate(memory.kept, memory.layout, state.teacher_inputs, sensors, state.seeds.for_numpy())
            carry(memory, sensors, lines)
            self.scaled_at |= dict.fromkeys({x.sensor for x in {*lines} ^ {*model.lines}} & sensors, 0)
            model.set_lines(lines)
        elif {(x.old, x.new, x.trusted) for x in lines} == {(x.old, x.new, x.trusted) for x in model.lines}:
            model.set_lines(lines)  # which may be proven by now
        state.roles.note_twins(model.lines, memory.layout)
        return before != after

    def _known(self, model: Model, lineup: list[str]) -> set[str]:
        """The classes that these sensors know. Sensors that took over from others also inherit their classes."""
        memory = self._state.memory
        shared = memory.kept.taught.any(axis=1) | memory.reported(memory.layout.names.difference(lineup))
        took_over = np.count_nonzero(shared & memory.reported(lineup)) >= USABLE_FRAMES
        inherited = set(model.known).difference(self._state.withdrawn()) if took_over else ()
        return memory.known(lineup).union(inherited)

    def _introducing_frames(self, classes: set[str], layout: Layout) -> dict[str, Floats]:
        """The frames of each new class that has many. A class with few is learned sooner without an introduction."""
        memory, kept = self._state.memory, self._state.memory.kept
        rows = {name: kept.useful & (kept.targets.argmax(axis=1) == memory.classes.index(name)) for name in classes}
        return {
            name: layout.take(kept.values[np.flatnonzero(own)[-MOST_INTRODUCING:]], memory.layout)
            for name, own in rows.items()
            if own.sum() >= FEWEST_INTRODUCING
        }

    def _guard(self, lineup: list[str]) -> Guard | None:
        memory = self._state.memory
        too_few = memory.sightings(memory.kept.witnesses) < np.minimum(self._class_frames, memory.frequency)
        lacking = dict(zip(memory.layout.sensors, too_few, strict=True))
        untested = np.any([lacking[name] for name in lineup], axis=0)
        proven = frozenset(name for name in lineup if not lacking[name].any())
        self.untested = [name for name, lacks in zip(memory.classes, untested, strict=True) if lacks]
        wanted = self._state.recipe.guard_untested and proven and untested.any() and not untested.all()
        return Guard(proven, tuple(untested.tolist())) if wanted else None
