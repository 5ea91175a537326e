"""Finding and opening serial ports."""

from __future__ import annotations

import errno
import glob
import os
import re

import serial

from sensor_adapters.sources.settings import PortSettings

_USB_IDS = re.compile(r"usb:([0-9a-f]{4}):([0-9a-f]{4})(?::(.+))?", re.IGNORECASE)
_REASONS = {
    errno.ENOENT: "is not there",
    errno.EACCES: "may not be opened by this user, who needs its group (usually dialout)",
    errno.EAGAIN: "is in use by another program",
    errno.EBUSY: "is in use by another program",
}


def find_port(port: str) -> str:
    """The path that `port` stands for just now. Raises OSError unless there is exactly one."""
    if ids := _USB_IDS.fullmatch(port):
        from serial.tools.list_ports import comports

        wanted = (int(ids[1], 16), int(ids[2], 16))
        paths = [p.device for p in comports() if (p.vid, p.pid) == wanted and ids[3] in (None, p.serial_number)]
    else:
        paths = [port] if os.path.exists(port) else glob.glob(port)  # noqa: PTH110, PTH207
    if not paths:
        raise OSError(f"{port} {_REASONS[errno.ENOENT]}")
    if len(paths) > 1:
        raise OSError(f"{port} matches several ports: {', '.join(sorted(paths))}")
    return str(paths[0])


def open_port(settings: PortSettings, timeout: float) -> serial.Serial:
    """Open it exclusively, since two readers would each get half of every line."""
    path = find_port(settings.port)
    try:
        return serial.Serial(
            path,
            settings.baud,
            bytesize=settings.data_bits,
            parity=settings.parity[0].upper(),
            stopbits=settings.stop_bits,
            timeout=timeout,
            write_timeout=1.0,
            exclusive=True,
        )
    except serial.SerialException as error:
        raise OSError(f"{path} {_REASONS.get(error.errno or 0, f'cannot be opened: {error}')}") from None
