import pytest
from tests.catalog.conftest import empty, full, harness_factory, templates  # noqa: F401 (fixtures)
from tests.console.http_client import ConsoleTestClient


@pytest.fixture
def analyst(full):  # noqa: F811
    return ConsoleTestClient.sign_in_with_link(full.channel, "analyst")


@pytest.fixture
def supervisor(full):  # noqa: F811
    return ConsoleTestClient.sign_in_with_link(full.channel, "supervisor")
