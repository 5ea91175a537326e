from tests.service.conftest import gateway_for, machine  # noqa: F401
from tests.support.browser import browser, open_page  # noqa: F401
