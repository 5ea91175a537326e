import pytest

from edge_runtime.store.state import StateDir
from tests.service.conftest import gateway_for, machine  # noqa: F401
from tests.teaching.pumps import Pump, write_log


@pytest.fixture(scope="session")
def _healthy(tmp_path_factory):
    pump = Pump(StateDir(tmp_path_factory.mktemp("healthy")))
    pump.play([("ok", 150)], labelled=True)
    return pump


@pytest.fixture(scope="session")
def twin_log(tmp_path_factory):
    """It has the very same times as this pump's own frames."""
    return write_log(tmp_path_factory.mktemp("twin") / "twin.csv")


@pytest.fixture(scope="session")
def _taught(_healthy, twin_log, tmp_path_factory):
    pump = _healthy.copy(tmp_path_factory.mktemp("taught") / "state")
    pump.teach(twin_log)
    return pump


@pytest.fixture
def healthy(_healthy, tmp_path):
    """A pump that has only been healthy."""
    return _healthy.copy(tmp_path / "healthy")


@pytest.fixture
def taught(_taught, tmp_path):
    """The same, stopped just after `teach`."""
    return _taught.copy(tmp_path / "taught")
