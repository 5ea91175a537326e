"""The one store of frames with their predictions. Labels, the history, the trainer and the page all read it."""

from edge_runtime.store.frames.kept import Limits
from edge_runtime.store.frames.store import FrameStore

__all__ = ["FrameStore", "Limits"]
