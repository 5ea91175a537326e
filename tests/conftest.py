"""Fixtures for every area."""

import pytest

from tests.support import Broker, SerialDevice


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path).start()
    yield broker
    broker.close()


@pytest.fixture
def device(tmp_path):
    device = SerialDevice(tmp_path / "usb-probe").plug()
    yield device
    device.unplug()
