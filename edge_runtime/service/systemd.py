"""What systemd expects of a service: notifications, a fed watchdog, and log lines with a priority."""

from __future__ import annotations

import logging
import os
import socket
import sys

from edge_runtime.common.task_log import current_task
from edge_runtime.status.snapshot import Status
from edge_runtime.status.text import condition_words

log = logging.getLogger(__name__)

PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


class Notifier:
    """The sd_notify protocol. Outside systemd it does nothing."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        microseconds = os.environ.get("WATCHDOG_USEC", "")
        ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        #: Seconds between two feeds of the watchdog, where there is one.
        self.feed_every = int(microseconds) / 2e6 if ours and microseconds.isdecimal() and int(microseconds) else None

    def send(self, *lines: str) -> None:
        if not self._address:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                message = "\n".join(line.replace("\n", " ") for line in lines)
                channel.sendto(message.encode(errors="replace"), socket.MSG_DONTWAIT, self._address)
        except OSError as error:
            log.debug("systemd was not notified: %s", error)

    def show(self, status: Status) -> None:
        """Set the line that `systemctl status` shows."""
        online = sum(sensor["state"] == "online" for sensor in status["sensors"].values())
        parts = [
            condition_words(status["condition"]),
            f"{online} of {len(status['sensors'])} sensors online",
            f"generation {status['generation']}, {status['phase']}",
            f"predictor {status['model_version']}",
            *(f"{part}: {problem}" for part, problem in status["problems"].items()),
        ]
        self.send(f"STATUS={'; '.join(parts)}")


class _JournalFormatter(logging.Formatter):
    """No time, which the journal adds, and a priority on every line, since each becomes an entry of its own."""

    def format(self, record: logging.LogRecord) -> str:
        priority = PRIORITIES.get(record.levelno, 6)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def _stderr_is_journal() -> bool:
    try:
        stream = os.fstat(sys.stderr.fileno())
    except (OSError, ValueError):
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def _name_task(record: logging.LogRecord) -> bool:
    record.task = f"[{name}] " if (name := current_task.get()) else ""
    return True


def configure_logging(level: int | str = logging.INFO, prefix: str = "") -> None:
    handler = logging.StreamHandler()
    if _stderr_is_journal():
        handler.setFormatter(_JournalFormatter(f"{prefix}%(task)s%(message)s"))
    else:
        form = f"%(asctime)s %(levelname)-7s {prefix}%(task)s%(message)s"
        handler.setFormatter(logging.Formatter(form, "%Y-%m-%d %H:%M:%S"))
    handler.addFilter(_name_task)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("edge_runtime", "sensor_adapters", "trainer"):
        logging.getLogger(package).setLevel(level)
