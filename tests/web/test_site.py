"""`evenhand serve --http`, visited with a real browser."""

import ssl
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import pytest
import trustme
from playwright.sync_api import expect

import evenhand as eh
from tests.support.boards import batch
from tests.support.cluster import evenhand
from tests.support.pages import (
    HOSTILE,
    PHONE,
    fits_its_screen,
    names_in,
    section,
    serious_faults,
    with_pages,
)

pytestmark = pytest.mark.slow

TOKEN = "the-pages-own-s3cret"


def fetch(url, trust=None, method="GET", **headers):
    try:
        with urlopen(Request(url, None, headers, method=method), context=trust) as response:
            return response
    except HTTPError as refusal:
        with refusal:
            return refusal


def test_a_boards_page_follows_its_results_and_keeps_the_search(visit, site):
    client, home = site.client, site.home
    board = client.board("live one")
    board.add(batch(0))
    board.result(timeout=60)
    page = visit(home)
    page.get_by_role("link", name="live one").click()
    page.get_by_role("searchbox").fill("third")
    assert names_in(section(page, "Leaderboard")) == []
    board.add(batch(1, candidate="third"))
    expect(section(page, "Leaderboard").locator("tbody th:visible")).to_have_text(["third"])
    expect(page.locator("#notice")).to_have_count(0)


def test_every_page_is_accessible_and_keeps_text_as_text(visit, site):
    client, home = site.client, site.home
    board, labels = client.board("chat"), {"commit": HOSTILE[0]}
    board.set(baseline="old")
    for number in range(2):
        board.add(batch(number, 0.9, candidate=HOSTILE[0]), labels=labels)
        board.gate(HOSTILE[0], labels=labels)
    client.run(eh.Fit(batch(0)), labels=labels)
    cursor = board.history(kinds="decision")[-1].cursor
    paths = ["", f"/ratings?model={quote(HOSTILE[0])}", "/decisions", f"/decisions/{cursor}"]
    for path in ["/jobs", *(f"/boards/chat{path}" for path in [*paths, "/changes"])]:
        page = visit(home + path, color_scheme="dark", **PHONE)
        assert HOSTILE[0] in page.locator("main").inner_text(), path
        assert page.locator("img").count() == 0
        assert fits_its_screen(page), path
        assert serious_faults(page) == [], path
    assert serious_faults(visit(home)) == []


def test_it_only_reads_and_only_as_localhost(site):
    home = site.home
    assert "default-src 'none'" in fetch(home).headers["content-security-policy"]
    assert fetch(home, method="POST").status == 405
    assert fetch(home, Host="elsewhere.test").status == 403
    for path in ("/boards/absent", "/boards/%00", "/boards/absent/decisions/9", "/other"):
        assert fetch(home + path).status == 404


def test_a_stale_result_and_a_lost_service_are_said_so(visit, cluster):
    gateway, port = with_pages(cluster)
    with gateway.client() as client:
        client.board("chat").add(batch(0))
    page = visit(f"http://127.0.0.1:{port}/boards/chat")
    assert "out of date" in page.locator("#notice").inner_text()
    gateway.stop()
    expect(page.locator("#offline")).to_be_visible()


def test_a_visitor_needs_a_token_and_tls(visit, cluster, tmp_path):
    authority, pem, tokens = trustme.CA(), tmp_path / "site.pem", tmp_path / "tokens"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trust := ssl.create_default_context())
    tokens.write_text(f"{TOKEN},read-only\n")
    gateway, port = with_pages(cluster, "--token-file", tokens, "--tls-cert", pem, "--tls-key", pem)
    home = f"https://127.0.0.1:{port}"

    def heading(password):
        credentials = {"username": "me", "password": password}
        page = visit(f"{home}/jobs", ignore_https_errors=True, http_credentials=credentials)
        return page.locator("h1").all_inner_texts()

    assert (heading(TOKEN), heading(TOKEN[:-1])) == (["Jobs and workers"], [])
    for path in ("/", "/boards/absent", f"/jobs?token={TOKEN}"):
        assert fetch(home + path, trust).status == 401
    assert fetch(home, trust, Authorization=f"Bearer {TOKEN}").status == 200
    with pytest.raises(ConnectionError):
        fetch(home.replace("https", "http"))
    assert TOKEN not in gateway.log


def test_pages_beyond_loopback_need_a_token():
    done = evenhand("serve", "--http", "0.0.0.0:0")
    assert done.returncode == 2
    assert "0.0.0.0:0 would let in anyone" in done.stderr
    assert "--allow-unauthenticated" in done.stderr
