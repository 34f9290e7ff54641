"""Fixtures import lazily, so that the GPU tests need no browser or database driver."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import ROOT

os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.platform == "linux":  # On macOS, the system's libraries may crash in a fork.
    os.environ.setdefault("EVENHAND_TEST_FORKS", "1")
if find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
    settings.load_profile("seeded")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("markexpr") == "gpu" and collection_path.is_file():
        return collection_path.name != "test_devices.py"
    return None


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    for name in ("SERVER", "TOKEN", "TLS", "CA_FILE", "REDIS", "DATABASE", "DATA_DIR"):
        monkeypatch.delenv(f"EVENHAND_{name}", raising=False)
    for name in ("WEBHOOK", "WEBHOOK_SECRET", "SLACK", "OTLP", "OTLP_HEADERS"):
        monkeypatch.delenv(f"EVENHAND_{name}", raising=False)
    for name in ("KINDS", "STATE"):
        monkeypatch.delenv(f"EVENHAND_FORWARD_{name}", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("EVENHAND_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of real votes."""
    folder = Path(os.getenv("EVENHAND_REFERENCE_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        absent = pytest.fail if os.getenv("CI") else pytest.skip
        absent(f"no real votes at {folder}; set EVENHAND_REFERENCE_DATA")
    return folder.resolve()


@pytest.fixture
def cluster():
    """A Redis of the test's own, with no gateway or worker yet."""
    from tests.support.cluster import Cluster

    with Cluster() as running:
        yield running


@pytest.fixture(scope="session")
def service():
    """A gateway and a worker for the tests that do them no harm."""
    from tests.support.cluster import Cluster

    with Cluster() as running:
        running.worker()
        yield running.gateway("--data-dir", running.folder)


@pytest.fixture
def client(service):
    with service.client() as connected:
        yield connected


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import Postgres

    with Postgres("-c", "fsync=off") as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    from tests.support.postgres import PgBouncer

    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """The URL of an empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'boards.sqlite'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def endpoint():
    from tests.support.endpoint import Endpoint

    with Endpoint() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    from tests.support.tools import tool

    program = tool("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a URL or a file. An error in the page, or a request to elsewhere, fails the test."""
    contexts, troubles = [], []

    def open_page(where, **options):
        url = where if isinstance(where, str) else where.as_uri()
        home = "/".join(url.split("/")[:3])
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("console", lambda said: said.type == "error" and troubles.append(said.text))
        page.on("pageerror", troubles.append)
        page.on("dialog", troubles.append)
        page.on("request", lambda sent: home in sent.url or troubles.append(sent.url))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert [each for each in troubles if "Failed to load resource" not in str(each)] == []
