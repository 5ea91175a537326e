"""Recordings of what a live service was fed, from which a replay makes the same frames and liveness events."""

from edge_runtime.recording.entries import Entry, Mark
from edge_runtime.recording.reader import is_recording, read_recordings, recording_batches

__all__ = ["Entry", "Mark", "is_recording", "read_recordings", "recording_batches"]
