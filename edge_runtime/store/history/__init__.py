"""Views of the frame store for people: plots, the reasons for a prediction, and CSV."""

from edge_runtime.store.history.history import History
from edge_runtime.store.history.past import Past

__all__ = ["History", "Past"]
