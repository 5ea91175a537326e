"""Runs a recorded log through the pipeline, with the learner in step with the log's time."""

from edge_runtime.replay.inputs import Log, open_input
from edge_runtime.replay.observers import EstimateFile, EventFile, Observer, PredictionFile
from edge_runtime.replay.player import replay

__all__ = ["EstimateFile", "EventFile", "Log", "Observer", "PredictionFile", "open_input", "replay"]
