"""A small learner that exports ONNX without torch, and a pipeline that keeps all it does."""

import json

import numpy as np
import yaml
from onnx import TensorProto, helper, numpy_helper

from edge_runtime.link import InStep, Labelling, TrainerLink
from edge_runtime.pipeline import Pipeline
from edge_runtime.records import Event, Prediction
from edge_runtime.sensor_map import parse_map
from sensor_adapters.readings import Label, Reading
from sensor_adapters.rejects import Rejects
from trainer.interface import ExportedPredictor, Frames, Learner, State


def make_map(sensors=None, **task):
    """Each sensor is given by its settings, and has the channel x and a timeout of 3 s unless they say otherwise."""
    sensors = {name: {"channels": ["x"], "timeout": 3, **more} for name, more in (sensors or {"a": {}}).items()}
    return parse_map(yaml.safe_dump({"task": {"classes": ["low", "high"], **task}, "sensors": sensors}), "map.yaml")


def linear_model(weights, output="probabilities", **metadata):
    """A missing feature counts as 0."""
    weights = np.array(weights, np.float32)
    nodes = [
        helper.make_node("IsNaN", ["features"], ["missing"]),
        helper.make_node("Where", ["missing", "zero", "features"], ["filled"]),
        helper.make_node("MatMul", ["filled", "weights"], ["sums"]),
        helper.make_node("Softmax" if output == "probabilities" else "Identity", ["sums"], [output]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])]
        for name, width in zip(("features", output), weights.shape, strict=True)
    ]
    constants = [numpy_helper.from_array(weights, "weights"), numpy_helper.from_array(np.zeros(1, np.float32), "zero")]
    graph = helper.make_graph(nodes, "linear", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    return model.SerializeToString()


def frozen(weights=((-1, 1),), features=("a.x",), classes=("low", "high")):
    probe = np.full((1, len(features)), 0.01, np.float32)
    odds = np.exp(probe @ np.array(weights, np.float32))
    return ExportedPredictor(linear_model(weights, features=features, classes=classes), probe, odds / odds.sum())


class ClassMeans(Learner):
    """Weighs each feature by its mean in each class, and exports after every label."""

    exports = True

    def __init__(self):
        self.frames, self.labels, self.changed = [], {}, False

    def declare(self, classes, sensors):
        self.classes, self.sensors = classes, {sensor.name: sensor.features for sensor in sensors}

    def predict(self, features):
        raise AssertionError("predictions must come from ONNX")

    def observe(self, frame):
        pairs = (zip(self.sensors[name], values.tolist(), strict=True) for name, values in frame.features.items())
        self.frames.append((frame.stamp, {key: value for each in pairs for key, value in each if not np.isnan(value)}))

    def label(self, name, first, last):
        found = [str(index) for index, (stamp, _) in enumerate(self.frames) if first <= stamp <= last]
        self.changed |= any(self.labels.get(index) != name for index in found)
        self.labels |= dict.fromkeys(found, name)
        return len(found)

    def learn(self, steps=None):
        return False

    def take_updates(self):
        changed, self.changed = self.changed, False
        rows = [(name, self.frames[int(index)][1]) for index, name in self.labels.items() if name] if changed else []
        features = sorted({feature for _, values in rows for feature in values})
        if not features:
            return []
        weights = [
            [
                np.mean([row[feature] for name, row in rows if name == each and feature in row] or [0])
                for each in self.classes
            ]
            for feature in features
        ]
        return [frozen(weights, features, self.classes)]

    def state(self):
        return State({}, {"frames": self.frames, "labels": self.labels})

    def restore(self, state):
        self.frames, self.labels = state.meta["frames"], state.meta["labels"]


class Bench(TrainerLink):
    """Is the pipeline's trainer link too: it keeps the messages, and hands out what is put into `updates`."""

    def __init__(self, sensor_map=None, learner=None, updates=(), ledger=None):
        self.messages, self.records, self.outcomes, self.updates = [], [], [], list(updates)
        self.link = InStep(learner) if learner else None
        self.rejects, self.sensor_map = Rejects(), sensor_map or make_map()
        self.pipeline = Pipeline(
            self.sensor_map, self, self.records.append, self.rejects, ledger=ledger, on_label=self.outcomes.append
        )
        if updates:
            self.pipeline.advance(-1)

    def send(self, message):
        self.messages.append(message)
        if self.link:
            self.link.send(message)

    def poll(self):
        updates, self.updates = self.updates, []
        return [*updates, *(self.link.poll() if self.link else [])]

    def report(self):
        return self.link.report() if self.link else {}

    def play(self, *items, until=None):
        for item in sorted(items, key=lambda item: (item.time, isinstance(item, Label))):
            self.pipeline.feed(item)
        self.pipeline.advance(max(item.time for item in items) if until is None else until)
        return self

    @property
    def frames(self):
        blocks = [message for message in self.messages if isinstance(message, Frames)]
        return [block.frame(place) for block in blocks for place in range(len(block.stamps))]

    @property
    def labellings(self):
        return [tuple(message) for message in self.messages if isinstance(message, Labelling)]

    @property
    def predictions(self):
        return [record for record in self.records if isinstance(record, Prediction)]

    def events(self, *names):
        """Each as (time, event, sensor), or whole where names are given."""
        events = [record for record in self.records if isinstance(record, Event)]
        return [event for event in events if event.event in names] if names else [event[:3] for event in events]

    def transcript(self):
        """The records, frames and labellings in a form that can be compared exactly."""
        frames = [
            (each.stamp, {name: values.tobytes() for name, values in each.features.items()}, *each[2:])
            for each in self.frames
        ]
        return self.records, frames, self.labellings


def reports(sensor, first, last, x=1.0):
    """A reading every second."""
    return [Reading(float(time), sensor, {"x": x}) for time in range(first, last + 1)]
