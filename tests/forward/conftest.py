import pytest

from tests.support.receiver import Receiver


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def other_receiver():
    with Receiver() as server:
        yield server
