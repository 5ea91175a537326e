"""The predictor that is served, and how the next one takes its place."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from edge_runtime.predictor.answer import Answer
from edge_runtime.predictor.providers import choose_provider, first_line, open_checked
from edge_runtime.predictor.session import Session
from edge_runtime.predictor.succession import Succession
from edge_runtime.records import UNKNOWN
from sensor_adapters.rejects import Rejects
from trainer.interface import ExportedPredictor, Features, Floats, Sensor, State
from trainer.layout import Bools, shared
from trainer.novelty.following import View
from trainer.novelty.reference import HEALTHY, LEARNED, OVERLAP
from trainer.saving import Unsaved, rebuild, snapshot

log = logging.getLogger(__name__)


class Predictor(NamedTuple):
    """A model that has passed its check, ready to be swapped in."""

    exported: ExportedPredictor
    session: Unsaved[Session]
    version: int = 0
    time: float = 0.0  # of the swap
    generation: int = 0
    sensors: Sequence[str] = ()  # those that it uses, of the ones online at the swap
    known: Sequence[str] | None = None  # the classes that it has learned, if that is known
    overlap: bool = False  # whether one was under way at the swap

    @property
    def learned(self) -> set[str]:
        """Its features, without those that its examples show to have had no reading."""
        features, examples = self.session.metadata("features"), self.exported.examples
        return set(features if examples is None else compress(features, ~np.isnan(examples.frames).all(axis=0).ravel()))

    @property
    def knows_one_class(self) -> bool:
        """Whether it has learned just one class on this machine. Classes from another machine do not count."""
        return len(set(self.known or ()).difference(self.exported.only_borrowed)) == 1

    @property
    def watched(self) -> set[str]:
        """The features in which it would notice a fault that nobody has taught."""
        return {each for kind in (LEARNED, OVERLAP) for each in self.session.listed(f"{kind}novelty_features")}

    def view(self, kind: str, absent: Bools) -> View:
        """How a reference's deviations are judged in frames that lack these inputs."""
        inputs = shared(self.session.metadata("features"), self.session.metadata(f"{kind}novelty_features"))[0]
        return View.of(self.session.rules(kind), ~absent[inputs])

    @property
    def healthy_reference(self) -> str | None:
        """The kind of novelty that says how unlike the healthy frames a frame is, if it has any."""
        if self.session.listed(f"{HEALTHY}novelty_features"):
            return HEALTHY
        return LEARNED if HEALTHY in self.session.listed("references") else None


def _made(exported: ExportedPredictor) -> float:
    return -math.inf if exported.stamp is None else exported.stamp


def _is_news(exported: ExportedPredictor, last: ExportedPredictor) -> bool:
    """Whether it differs from the last one. Two with the same stamp do if a lesson came or went between them."""
    same_lessons = set(exported.borrowed) == set(last.borrowed)
    return _made(exported) > _made(last) or (_made(exported) == _made(last) and not same_lessons)


class Predictors:
    """The newest predictor and the served one.

    `prepare` may be called from any thread, and the rest from the one that serves.
    """

    def __init__(self, provider: str, rejects: Rejects, taught: Callable[[], Sequence[str]] = tuple) -> None:
        """`taught` gives the classes of the lessons from other machines."""
        self.version = 0  # of the one that is served
        self.classes: tuple[str, ...] = ()
        self.newest: Predictor | None = None
        self.withheld: Predictor | None = None  # a newer one, which has lost a class
        self.succession = Succession()
        self.last_version = 0
        self.refused = 0
        self.last_was_refused = False
        self._wanted, self._rejects, self._taught = provider, rejects, taught
        self._chosen: str | None = None
        self._pinned: Predictor | None = None
        self._serving: Predictor | None = None
        self._declared: Sequence[str] = ()
        self._sensors: Mapping[str, Sensor] = {}
        self._merging: Floats | None = None  # from the model's classes to `classes`, where they differ in number
        self._persistence: list[float] = []

    @property
    def serving(self) -> Predictor | None:
        return self._serving

    @property
    def pinned(self) -> int | None:
        return self._pinned.version if self._pinned else None

    @property
    def provider(self) -> str | None:
        return self._serving.session.provider if self._serving else None

    def configure(
        self,
        provider: str,
        classes: Sequence[str],
        sensors: Mapping[str, Sensor],
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        """A change of provider takes effect at the next swap."""
        if provider != self._wanted:
            self._wanted, self._chosen = provider, None
        self._declared, self._sensors = classes, sensors
        self.succession.configure(classes, renamed or {}, self.last_version)
        self._serve()

    def prepare(self, exported: ExportedPredictor) -> Predictor | None:
        """Load a model and check it. None, with a message, if it must not be served."""
        try:
            predictor = Predictor(exported, self._open(exported))
        except Exception as error:
            self.refused, self.last_was_refused = self.refused + 1, True
            self._rejects.add("predictor", "refused, so the last good one stays", first_line(error))
            return None
        self.last_was_refused = False
        return predictor

    def _open(self, exported: ExportedPredictor) -> Session:
        if chosen := self._chosen:
            try:
                return open_checked(exported, chosen)
            except Exception:
                if chosen == "cpu":
                    raise
        session = choose_provider(exported, self._wanted)
        self._chosen = session.provider
        return session

    def swap(
        self, predictor: Predictor, time: float, generation: int, online: Sequence[str] = (), overlap: bool = False
    ) -> None:
        """Make it the newest, unless it is no news or has lost a class."""
        last, exported = self.newest, predictor.exported
        if last and exported.repeated and not _is_news(exported, last.exported) and not self.succession.pending:
            return
        if last and not self.succession.allows(self._needed(last), last.version, exported):
            self.withheld = predictor
            return
        self.withheld, predictor = None, predictor._replace(known=exported.known, overlap=overlap)
        self.last_version += 1
        predictor.session.bind(self._sensors)
        sensors = list(filter(predictor.session.uses, online))
        self.newest = predictor._replace(version=self.last_version, time=time, generation=generation, sensors=sensors)
        self._serve()

    def _needed(self, last: Predictor) -> list[str]:
        """Its classes, without those that rested on a lesson which is undone."""
        borrowed, taught = last.exported.only_borrowed, self._taught()
        names = zip(borrowed, self.succession.names(borrowed, last.version), strict=True)
        undone = {then for then, now in names if now not in taught}
        return [name for name in last.known or () if name not in undone]

    def restore(self, saved: State) -> None:
        """Make a saved predictor the newest, if it passes the check again."""
        self.last_version = max(self.last_version, saved.meta["version"])
        self.newest = self.reload(saved)
        self._serve()

    def pin(self, saved: State | None) -> None:
        """Serve this one whatever the trainer sends, or with None go back to the newest."""
        self._pinned = self.reload(saved) if saved else None
        self._serve()

    def reload(self, saved: State) -> Predictor | None:
        """The predictor of which this is a snapshot, if it passes the check again."""
        predictor = self.prepare(rebuild(ExportedPredictor, saved.part("exported")))
        return predictor and predictor._replace(**{**saved.meta, "exported": predictor.exported})

    def _serve(self) -> None:
        self._serving = self._pinned or self.newest
        self.version = self._serving.version if self._serving else 0
        if self._serving:
            self._serving.session.bind(self._sensors)
            names = self.names(self._serving)
            self.classes = tuple(dict.fromkeys(names))
            merging = np.array([[name == each for each in self.classes] for name in names], np.float32)
            self._merging = None if len(self.classes) == len(names) else merging
            stays = dict(zip(names, self._serving.session.listed("persistence"), strict=False))
            self._persistence = [stays[name] for name in self.classes] if stays else []

    def names(self, predictor: Predictor) -> list[str]:
        """What each of its classes is called now."""
        names = self.succession.names(predictor.session.metadata("classes"), predictor.version)
        # A frame of a class that has left the map is not one of the nearest other class.
        return [name if name in self._declared else UNKNOWN for name in names]

    @property
    def known(self) -> set[str]:
        """The present names of the classes that the served predictor has learned. All, if it does not say."""
        if (serving := self._serving) is None:
            return set()
        return set(self._declared if serving.known is None else self.succession.names(serving.known, serving.version))

    @property
    def only_borrowed(self) -> set[str]:
        """The present names of those that it knows only from another machine."""
        serving = self._serving
        return set(self.succession.names(serving.exported.only_borrowed, serving.version) if serving else ())

    def is_from(self, stamp: float | None) -> bool:
        """Whether the one that is served was made at that stamp or later, or with None whether it is the newest."""
        if self._serving is None or stamp is None:
            return self.version == self.last_version
        return self._serving.exported.stamp is not None and self._serving.exported.stamp >= stamp

    def uses(self, sensor: str) -> bool:
        return self._serving is not None and self._serving.session.uses(sensor)

    def answer(self, features: Features) -> Answer | None:
        """The sensors' arrays have a row for each frame. None if there is no model, or it can use no frame."""
        if self._serving is None:
            return None
        try:
            outputs = self._serving.session.run_frames(features)
        except Exception as error:
            if self._serving.session.provider == "cpu":
                frames = len(next(iter(features.values())))
                self._rejects.add("predictor", "failed on a frame", first_line(error), count=frames)
                return None
            self._leave_gpu(error)
            return self.answer(features)
        if outputs is None:
            return None
        probabilities = outputs.pop("probabilities")
        merged = probabilities if self._merging is None else probabilities @ self._merging
        return Answer(self.classes, merged, outputs, self._persistence)

    def _leave_gpu(self, error: Exception) -> None:
        log.warning("predicting with %s failed (%s); using cpu", self.provider, first_line(error))
        self._chosen = "cpu"
        self.newest, self._pinned = (each and self.reload(snapshot(each)) for each in (self.newest, self._pinned))
        self._serve()
