"""A replay from Python: a pandas or polars table in, and tables out."""

from edge_runtime.notebook.replaying import Replayed, replay_table

__all__ = ["Replayed", "replay_table"]
