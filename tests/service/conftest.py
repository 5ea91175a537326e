import pytest

from tests.support.gateway import Gateway, Machine


@pytest.fixture
def gateway_for(tmp_path):
    """Makes gateways, and kills any that a test leaves running."""
    made = []

    def make(sensor_map, **options):
        made.append(Gateway(tmp_path, sensor_map, **options))
        return made[-1]

    yield make
    for gateway in made:
        gateway.kill()


@pytest.fixture
def machine(request, device):
    machine = Machine(device, request.getfixturevalue("broker") if "broker" in request.fixturenames else None)
    yield machine
    machine.stop()
