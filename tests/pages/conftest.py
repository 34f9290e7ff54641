import pytest
from playwright.sync_api import sync_playwright

from tests.tools import tool


@pytest.fixture(scope="module")
def browser():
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
