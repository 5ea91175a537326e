"""The sensor map: the one YAML file that describes a task, its sensors and its outputs."""

from edge_runtime.sensor_map.loading import load_map, parse_map
from edge_runtime.sensor_map.root import SensorMap

__all__ = ["SensorMap", "load_map", "parse_map"]
