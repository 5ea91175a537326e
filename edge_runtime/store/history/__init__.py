"""Past frames, predictions and events: in full for weeks, and summarised for longer."""

from edge_runtime.store.history.history import History
from edge_runtime.store.history.past import Past

__all__ = ["History", "Past"]
