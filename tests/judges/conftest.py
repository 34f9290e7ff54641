import pytest


@pytest.fixture
def endpoint():
    from tests.judges.endpoint import Endpoint

    with Endpoint() as server:
        yield server
        server.shutdown()
