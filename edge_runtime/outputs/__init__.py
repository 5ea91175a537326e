"""Where predictions, events and the status go."""

from edge_runtime.outputs.base import Context, Output, Status

__all__ = ["Context", "Output", "Status"]
