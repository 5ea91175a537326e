"""A nearest-centroid learner that starts fast, keeps every frame, and fails as the file `fault` tells it to."""

import json
import os
import resource
import signal
import time
from collections import Counter
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from trainer.interface import ExportedPredictor, Learner, State


class Centroids(Learner):
    exports = True

    def __init__(self, options):
        self._folders = [
            Path(os.environ.get("STANDIN_FOLDER", "/nonexistent")),
            *([options.archive.parent] if options.archive else []),
        ]
        if self._fault() == "sigill":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.SIGILL)
        self.frames = []  # stamp, whether in an overlap, label, and values by feature
        self.due, self.updates = False, []

    def _fault(self):
        """The file is in the test's folder for all tasks, or in one task's state directory."""
        return next((path.read_text() for folder in self._folders if (path := folder / "fault").exists()), "")

    def declare(self, classes, sensors):
        self.classes, self.sensors = list(classes), {sensor.name: sensor.features for sensor in sensors}

    def predict(self, features):
        return None

    def observe(self, frame):
        assert not self.frames or frame.stamp > self.frames[-1][0], "a frame came twice or out of order"
        if self._fault() == "slow":
            time.sleep(0.5)
        pairs = (zip(self.sensors[name], values.tolist(), strict=True) for name, values in frame.features.items())
        values = {feature: value for pair in pairs for feature, value in pair if np.isfinite(value)}
        self.frames.append([frame.stamp, bool(frame.newcomers), None, values])

    def label(self, name, first, last):
        chosen = [frame for frame in self.frames if first <= frame[0] <= last]
        for frame in chosen:
            self.due, frame[2] = self.due or frame[2] != name, name
        return len(chosen)

    def learn(self, steps=None):
        fault = self._fault()
        if fault == "crash":
            raise RuntimeError("told to crash")
        if fault == "hang":
            signal.pause()
        if fault == "memory":
            resource.setrlimit(resource.RLIMIT_AS, (1 << 20, 1 << 20))
            np.ones(1 << 30)
        if self.due and any(frame[2] for frame in self.frames):
            self.updates.append(self._freeze(np.nan if fault == "nan" else 1.0))
        self.due = False
        return fault == "busy"

    def _freeze(self, scale):
        labelled = [frame for frame in self.frames if frame[2]]
        names = sorted({name for frame in labelled for name in frame[3]})
        seen = [[[f[3][name] for f in labelled if f[2] == c and name in f[3]] for c in self.classes] for name in names]
        means = np.array([[np.mean(values or [0.0]) for values in row] for row in seen], np.float32) * scale
        nodes = [
            helper.make_node("IsNaN", ["features"], ["missing"]),
            helper.make_node("Where", ["missing", "zero", "features"], ["values"]),
            helper.make_node("Where", ["missing", "zero", "one"], ["mask"]),
            helper.make_node("MatMul", ["mask", "bias"], ["offsets"]),
            helper.make_node("Gemm", ["values", "means", "offsets"], ["logits"]),
            helper.make_node("Softmax", ["logits"], ["probabilities"]),
        ]
        constants = {"zero": np.float32(0), "one": np.float32(1), "means": means, "bias": -(means**2) / 2}
        graph = helper.make_graph(
            nodes,
            "centroids",
            [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, len(names)])],
            [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [None, len(self.classes)])],
            [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        helper.set_model_props(model, {"features": json.dumps(names), "classes": json.dumps(self.classes)})
        even = np.full((1, len(self.classes)), 1 / len(self.classes), np.float32)
        return ExportedPredictor(model.SerializeToString(), np.full((1, len(names)), np.nan, np.float32), even)

    def take_updates(self):
        updates, self.updates = self.updates, []
        return updates

    def report(self):
        labels = Counter(frame[2] for frame in self.frames if frame[2])
        return {"kept_frames": len(self.frames), "kept_labels": dict(labels)}

    def state(self):
        return State({}, {"frames": self.frames, "due": self.due})

    def restore(self, state):
        self.frames, self.due = state.meta["frames"], state.meta["due"]
