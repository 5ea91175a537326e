"""From a payload to readings: which sensors it is for, and the value of each of their channels."""

from sensor_adapters.routing.router import Router

__all__ = ["Router"]
