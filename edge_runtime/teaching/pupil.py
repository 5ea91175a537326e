"""The machine that is taught. All is worked out on a copy of its state, and only a checked lesson is handed over."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_runtime.backup import copy_state
from edge_runtime.labels.classes import check_new_class
from edge_runtime.labels.limits import BadLabel
from edge_runtime.link import Declaration
from edge_runtime.pipeline import Pipeline
from edge_runtime.pipeline.persistence import map_for, restore_runtime
from edge_runtime.sensor_map import SensorMap
from edge_runtime.sensor_map.class_names import spelled_as
from edge_runtime.service.label_commands import NoTrainer, send
from edge_runtime.service.query import save_if_running
from edge_runtime.store.learner_sync import SyncedInStep
from edge_runtime.store.ledger import Ledger, handing
from edge_runtime.store.recovery import open_ledger
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.runtime import RUNTIME, saved_map
from edge_runtime.teaching import drafting
from edge_runtime.teaching.drafting import FEWEST_HEALTHY, Draft, Say
from edge_runtime.teaching.labelled import Labelled, read_labelled
from edge_runtime.teaching.pairing import Pairing
from edge_runtime.teaching.sources import read_source
from edge_runtime.teaching.trial import Checked, Trial
from edge_runtime.training import open_learner, saved_stamp
from sensor_adapters.errors import InputError
from sensor_adapters.logs.names.binding import listed
from sensor_adapters.logs.options import LogOptions
from sensor_adapters.rejects import Rejects
from trainer.interface import Learner
from trainer.layout import Layout

AS_NAMED = Pairing()
TRIAL_ID = 1 << 30  # which no entry of a ledger has


class Taught(NamedTuple):
    id: str | None  # None where all of it was known already
    classes: Mapping[str, int] = {}  # with their frames
    left_out: Mapping[str, str] = {}  # classes, each with the harm that it would do
    checked: tuple[Checked, ...] = ()
    running: bool = False


class Refused(Exception):
    """No class of the lesson has passed the check."""

    def __init__(self, reasons: Mapping[str, str]) -> None:
        super().__init__("; ".join(f"{name}: {reason}" for name, reason in reasons.items()))
        self.reasons = reasons


@contextmanager
def open_pupil(state_dir: StateDir, sensor_map: SensorMap | None = None) -> Iterator[Pupil]:
    """`sensor_map` is for reading logs, and is by default the saved one. A pupil is for one source."""
    save_if_running(state_dir)
    if state_dir.load(RUNTIME, repair=False) is None:
        raise InputError(
            f"{state_dir.path} holds no state, so it has no healthy frames to match on. "
            "First `run` or `replay` this machine with that --state-dir, with a baseline or some healthy labels."
        )
    with tempfile.TemporaryDirectory(prefix="edge-runtime-") as folder:
        copy = copy_state(state_dir.path, Path(folder) / "state")
        with closing(open_ledger(copy)) as ledger:
            yield Pupil(state_dir, copy, ledger, sensor_map)


class Pupil:
    def __init__(self, state_dir: StateDir, copy: StateDir, ledger: Ledger, given: SensorMap | None) -> None:
        saved = saved_map(copy)
        assert saved is not None
        self._state_dir, self._copy, self._ledger, self._map = state_dir, copy, ledger, saved
        self._log_map = map_for(copy, given) if given else saved
        pipeline = Pipeline(saved, NoTrainer({}), lambda _: None, Rejects(), ledger=ledger)
        restore_runtime(pipeline, copy)
        # The map may have got a class since the state was saved.
        newer = self._log_map.task.classes if self._log_map.task.name == saved.task.name else ()
        classes = tuple(dict.fromkeys([*pipeline.classes, *newer]))
        self._declaration = Declaration(
            classes,
            pipeline.sensors,
            (),
            tuple(filter(self._is_no_fault, classes)),
            saved.task.context,
            pipeline.watch.baseline.span,
        )
        roles = pipeline.status()["sensors"]
        self._members = Layout(each for each in pipeline.sensors if roles[each.name]["role"] == "member")
        self._labelled = read_labelled(ledger)

    def learn_from(
        self,
        source: Path,
        pairing: Pairing = AS_NAMED,
        options: LogOptions | None = None,
        *,
        healthy: str | None = None,
        match: bool = True,
        say: Say = lambda _: None,
    ) -> Taught:
        """Raises InputError or Refused, and then nothing has changed."""
        pairing.check([each.name for each in self._declaration.sensors], self._map)
        well, layout = self._healthy(healthy, say)
        own = self._labelled.columns(layout.features)
        own = own.rows(np.isin(own.names, self._declaration.classes))
        name, frames = read_source(source, self._map, self._log_map, options or self._log_map.log, pairing, say)
        if not len(frames.names):
            raise InputError("it has no labelled frames. For a log, --label or --labels says where its labels are.")
        renamed = {**self._map.task.renamed, **pairing.classes}
        ours: dict[str, str] = {}  # for each of their names
        for each in frames.classes:
            new = renamed.get(each, each)
            ours[each] = spelled_as(new, [*self._declaration.classes, *ours.values()]) or new
        frames = frames._replace(names=np.array([ours[each] for each in frames.names.tolist()]))
        frames = drafting.in_layout(frames, layout)
        their_well = [healthy] if healthy else [*well, *drafting.healthy_classes(frames.classes)]
        faults = self._faults(frames, their_well, say)
        faults = faults.rows(~np.isin(faults.keys, self._known_keys()))
        if not len(faults.names):
            return Taught(None)
        theirs = drafting.healthy_frames(frames, their_well) if match else None
        if theirs is not None and len(theirs) < FEWEST_HEALTHY:
            raise InputError(
                f"it has {len(theirs)} healthy frames, and matching needs {FEWEST_HEALTHY}. Its classes are "
                f"{listed(frames.classes)}. If one is healthy, add --class THEIRS={well[0]}. "
                "If both machines read alike, add --no-match."
            )
        draft = drafting.draft(name, faults, theirs, own, drafting.healthy_frames(own, well), layout, say)
        all_well = [each for each in self._declaration.classes if each in well or self._is_no_fault(each)]
        return self._hand_over(draft, Trial(self._learner, self._declaration, own, all_well), say)

    def _healthy(self, given: str | None, say: Say) -> tuple[list[str], Layout]:
        """This machine's healthy classes, and the present sensors that have enough such frames."""
        own, classes = self._labelled, self._declaration.classes
        if given is not None and given not in classes:
            raise InputError(f"--healthy: {given!r} is not one of the classes: {listed(classes)}")
        well = [given] if given else drafting.healthy_classes(self._declaration.healthy) or [*self._declaration.healthy]
        if not well and len(own.classes) == 1:
            say(f"{own.classes[0]} counts as healthy, since this machine has shown nothing else.")
            well = own.classes
        if not well:
            raise InputError(
                f"no class is called ok or normal. Say with --healthy which of {listed(classes)} is healthy."
            )
        members = self._members
        counts = members.present(drafting.healthy_frames(own.columns(members.features), well)).sum(axis=0)
        layout = members.only(itertools.compress(members.sensors, counts >= FEWEST_HEALTHY))
        if not layout.width:
            raise InputError(
                f"this machine has {counts.max(initial=0)} healthy frames from its present sensors, and "
                f"{FEWEST_HEALTHY} are needed. Label some first: `edge-runtime label {well[0]} --from -10m`."
            )
        if unused := sorted(members.names - layout.names):
            say(f"This machine has too few healthy frames from {listed(unused)}, so the lesson is not for those.")
        return well, layout

    def _faults(self, frames: Labelled, well: list[str], say: Say) -> Labelled:
        """Nothing that says that all is well is taught: only this machine can show what is healthy here."""
        names = [name for name in frames.classes if name not in well and not self._is_no_fault(name)]
        if not names:
            raise InputError(f"it has only healthy frames ({listed(frames.classes)}), so there is no fault to teach")
        classes = list(self._declaration.classes)
        for name in () if self._map.task.classes else (each for each in names if each not in classes):
            try:
                check_new_class(name, classes)
            except BadLabel as refusal:
                say(f"Left out: {refusal}.")
            else:
                classes.append(name)
        if lacking := [name for name in names if name not in classes]:
            cause = f"this task has no class {listed(lacking)}. Add it to the map, or pair it with --class THEIRS=OURS"
            if lacking == names:
                raise InputError(cause)
            say(f"Left out: {cause}.")
        return frames.rows(np.isin(frames.names, [name for name in names if name in classes]))

    def _is_no_fault(self, name: str) -> bool:
        return name in self._log_map.task.meanings([name])["healthy"]

    def _known_keys(self) -> np.ndarray:
        contents = map(self._ledger.lessons.content, self._ledger.lessons.standing())
        return np.concatenate([self._labelled.keys, *(each.keys for each in contents if each)])

    def _hand_over(self, draft: Draft, trial: Trial, say: Say) -> Taught:
        left_out: dict[str, str] = {}
        while (outcome := trial.run(*draft.lesson(TRIAL_ID))).harmful:
            left_out |= outcome.harmful
            if not (draft := draft.without(left_out)).frames.classes:
                raise Refused(left_out)
        lesson, content = draft.lesson()
        with handing.leave(self._state_dir.path, lesson, content) as name:
            answer = send(self._state_dir, {"command": "teach", "file": name})
        if answer["running"] and answer["not_in_the_map"]:
            say(f"Reload the service, whose map does not have {listed(answer['not_in_the_map'])} yet.")
        return Taught(answer["id"], dict(lesson.classes), left_out, tuple(outcome.checked), answer["running"])

    @cached_property
    def _caught_up(self) -> Learner:
        """As the trainer would be once it had taken all that the ledger has."""
        learner = open_learner(self._map.learner, self._copy)
        if not learner.borrows:
            raise InputError(f"the method {self._map.learner.method} cannot learn from another machine")
        link = SyncedInStep(learner, self._ledger)
        link.send(self._declaration)
        link.catch_up(saved_stamp(self._copy))
        link.poll()
        return learner

    def _learner(self) -> Learner:
        state, learner = self._caught_up.state(), open_learner(self._map.learner)
        learner.restore(state)
        return learner
