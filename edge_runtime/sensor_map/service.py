"""The `service` section: how `run` looks after itself."""

from sensor_adapters.settings import Settings


class ServiceSettings(Settings):
    """How `run` looks after itself."""
