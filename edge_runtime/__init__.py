"""Online classification for sensor gateways: replace the sensors, keep the model, label nothing again."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edge_runtime.notebook import replay_table

__version__ = "0.2.0"
__all__ = ["replay_table"]


def __getattr__(name: str) -> Any:
    # Every command imports this package, and the service has no use for tables.
    if name in __all__:
        return getattr(import_module("edge_runtime.notebook"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
