"""One service with pages, for the tests that leave it in working order."""

from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def site():
    from tests.support.cluster import Cluster
    from tests.support.pages import with_pages

    with Cluster() as cluster:
        worker = cluster.worker()
        gateway, port = with_pages(cluster)
        with gateway.client() as client:
            home = f"http://127.0.0.1:{port}"
            yield SimpleNamespace(client=client, home=home, worker=worker.ready())


@pytest.fixture(autouse=True)
def _patient_browser():
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
