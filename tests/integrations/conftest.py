from tests.service.conftest import gateway_for, machine  # noqa: F401
