"""The `dashboard` section: the web page of a running gateway."""

from sensor_adapters.settings import Settings


class DashboardSettings(Settings):
    """The web page of a running gateway."""
