import pytest

from tests.support.browser import browser, open_page  # noqa: F401
from tests.support.site import Bus, SiteGateway


@pytest.fixture
def bus(device):
    bus = Bus(device)
    yield bus
    bus.stop()


@pytest.fixture
def site_for(tmp_path):
    made = []

    def make(base, **options):
        made.append(SiteGateway(tmp_path, base, **options))
        return made[-1]

    yield make
    for site in made:
        site.kill()
