"""A serial device made of a pseudo-terminal."""

import os
import select
import tty


class SerialDevice:
    """`path` is a link to the terminal, as under /dev/serial/by-id, so it stays the same over a replug."""

    def __init__(self, path):
        self.path = path
        self._ends = None

    def plug(self):
        self._ends = os.openpty()
        tty.setraw(self._ends[1])
        self.path.symlink_to(os.ttyname(self._ends[1]))
        return self

    def unplug(self):
        if self._ends:
            self.path.unlink()
            for end in self._ends:
                os.close(end)
            self._ends = None

    def write(self, data):
        """Send to the gateway. As on a real port, what is sent before the gateway opens it is lost."""
        data = memoryview(data.encode() if isinstance(data, str) else data)
        while data:
            data = data[os.write(self._ends[0], data) :]

    def read(self):
        """What the gateway has sent since the last call."""
        return os.read(self._ends[0], 4096) if select.select([self._ends[0]], [], [], 0)[0] else b""
