"""Modbus's checksum."""

import subprocess
import sys

from hypothesis import given, strategies
from pymodbus.framer import FramerRTU

from sensor_adapters.decoders.checksums import crc16_modbus


def test_the_catalogue_value_goes_low_byte_first():
    assert crc16_modbus(b"123456789") == bytes([0x37, 0x4B])


@given(strategies.binary(max_size=300))
def test_it_agrees_with_pymodbus(body):
    assert crc16_modbus(body) == FramerRTU.compute_CRC(body).to_bytes(2, "big")


def test_modbus_is_read_without_pymodbus():
    code = "import sys; sys.modules['pymodbus'] = None; import sensor_adapters.sources.modbus"
    subprocess.run([sys.executable, "-c", code], check=True)
