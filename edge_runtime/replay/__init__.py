"""Runs a recorded log through the pipeline, with the learner in step with the log's time."""

from edge_runtime.replay.inputs import Replayable, open_input
from edge_runtime.replay.observers import EstimateFile, EventFile, Observer, PredictionFile
from edge_runtime.replay.player import replay

__all__ = ["EstimateFile", "EventFile", "Observer", "PredictionFile", "Replayable", "open_input", "replay"]
