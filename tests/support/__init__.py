"""Real parts for tests: a broker, a serial device and the installed command."""

from tests.support.broker import Broker, Subscriber, free_port
from tests.support.command import COMMAND, require_program, run_command
from tests.support.device import SerialDevice
from tests.support.waiting import wait_until

__all__ = [
    "COMMAND",
    "Broker",
    "SerialDevice",
    "Subscriber",
    "free_port",
    "require_program",
    "run_command",
    "wait_until",
]
