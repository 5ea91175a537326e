"""Putting the runtime on a gateway: the systemd units, and the checks of `doctor`."""
