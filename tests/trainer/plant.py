"""A simulated plant with three conditions, and a harness that takes a learner through changes of its sensors."""

import json
import zlib

import numpy as np
import onnxruntime

from trainer.interface import ExportedPredictor, Frame, Notice, Options, Sensor, VirtualSensorModel
from trainer.methods import create

CLASSES = ["ok", "worn", "dry"]
CENTRES = {"ok": [0, 0, 0], "worn": [2, 0, 1], "dry": [0, 2, -1], "jammed": [-2, -2, 2]}


def session(model):
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def metadata(opened, key):
    return json.loads(opened.get_modelmeta().custom_metadata_map[key])


class Plant:
    """Each sensor sees the plant's hidden state through a matrix of its own. One named noise... sees nothing."""

    def __init__(self, names="abc", replaces=None, classes=CLASSES, seed=0, method="old3s-l", recipe=None, **options):
        self.sensors = [Sensor(n, tuple(f"{n}.{c}" for c in "wxyz"), None, (replaces or {}).get(n)) for n in names]
        self.options = Options(**{"seed": seed, "device": "cpu", "effort": 0.3, **options})
        self.learner = create(method, self.options, **(recipe or {}))
        self.declare(classes)
        self.random = np.random.default_rng(1)
        self.stamp, self.generation = 0, 1
        self.verdicts = []  # the result of the handover test, each time that it passed or ceased to
        self.truth, self.said, self.notices = [], [], []
        self.exported = self.served = self.virtual_sensors = None
        self.twins, self.distortions, self.shift = {}, {}, 0.0

    def declare(self, classes):
        self.classes = list(classes)
        self.learner.declare(self.classes, self.sensors)

    def features(self, names, condition):
        hidden = np.array(CENTRES[condition]) + self.shift + 0.25 * self.random.standard_normal(3)
        features = {}
        for name in names:
            own = np.random.default_rng(zlib.crc32(self.twins.get(name, name).encode()))
            matrix = np.linalg.qr(own.standard_normal((4, 3)))[0] * (not name.startswith("noise"))
            values = matrix @ hidden + 10 + 0.05 * self.random.standard_normal(4)
            features[name] = np.float32(self.distortions.get(name, lambda same: same)(values))
        return features

    def stall(self, name):
        """Repeat one reading from now on, as the runtime does between an unplugging and the timeout."""
        last = self.features([name], "ok")[name]
        self.distortions[name] = lambda _: last

    def ask(self, opened, features):
        values = {f"{name}.{c}": value for name, row in features.items() for c, value in zip("wxyz", row, strict=True)}
        row = np.float32([[values.get(feature, np.nan) for feature in metadata(opened, "features")]])
        return None if np.isnan(row).all() else opened.run(None, {"features": row})[0][0]

    def answer(self, features):
        probabilities = self.served and self.ask(self.served, features)
        return None if probabilities is None else metadata(self.served, "classes")[probabilities.argmax()]

    def run(self, names, frames, labelled=False, new=(), conditions=None):
        """Returns the accuracy of the ONNX predictors, each frame being predicted before it is learned."""
        for _ in range(frames):
            condition = str(self.random.choice(conditions or CLASSES))
            features = self.features(names, condition)
            self.truth.append(condition)
            self.said.append(self.answer(features))
            self.learner.observe(Frame(self.stamp, features, self.generation, frozenset(new)))
            if labelled:
                self.learner.label(condition, self.stamp, self.stamp)
            self.stamp += 1
            self.learn()
        return np.mean([a == b for a, b in zip(self.truth[-frames:], self.said[-frames:], strict=True)])

    def learn(self):
        self.learner.learn()
        for update in self.learner.take_updates():
            if isinstance(update, ExportedPredictor):
                self.exported, self.served = update, session(update.model)
                answers = self.served.run(None, {"features": update.probe})[0]
                np.testing.assert_allclose(answers, update.expected, atol=1e-3)
            elif isinstance(update, VirtualSensorModel):
                self.virtual_sensors = session(update.model)
            elif isinstance(update, Notice):
                self.notices.append(update)
        handover = self.learner.handover()
        if handover and handover["ready"] != bool(self.verdicts and self.verdicts[-1]["ready"]):
            self.verdicts.append(handover)

    def swap(self, old, new, overlap=150, **how):
        """An overlap, and the few frames without the old sensors after which the generation changes."""
        fitted = [name for name in new if name not in old]
        self.run(sorted({*old, *new}), overlap, new=fitted, **how)
        self.run(new, 3, new=fitted)
        self.generation += 1

    def events(self, name):
        return [notice for notice in self.notices if notice.event == name]


def commissioned(sensors="a", frames=240, **how):
    plant = Plant(**how)
    plant.run(sensors, frames, labelled=True)
    return plant
