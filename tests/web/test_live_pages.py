"""An open page says when it is out of date, and keeps the reader's place as it changes."""

import shlex

import pytest
from playwright.sync_api import expect

import evenhand as eh
from tests.support.boards import batch
from tests.support.cluster import eventually
from tests.support.command import command
from tests.support.pages import PHONE, listed_rows, section, with_pages

pytestmark = pytest.mark.slow

SMALL = {"viewport": {"width": 900, "height": 400}}


def to_the_end(page):
    assert page.evaluate("scrollTo(0, document.body.scrollHeight), scrollY") > 0


def top_of(part):
    return part.bounding_box()["y"]


def test_figures_are_marked_while_a_refit_waits_or_fails_or_no_vote_is_left(visit, site):
    board = site.client.board("stale")
    board.set(baseline="old")
    board.add(batch(0))
    board.result(timeout=60)
    pages = [visit(f"{site.home}/boards/stale{path}", **PHONE) for path in ("/ratings", "")]
    for page in pages:
        assert page.locator("#notice").count() == 0
        to_the_end(page)

    def all_say(text):
        for page in pages:
            expect(page.locator("#notice")).to_contain_text(text)
            expect(page.locator("#notice")).to_contain_text("out of date")
            expect(page.locator("#notice")).to_be_in_viewport(ratio=1)

    with site.worker.frozen():
        board.add(batch(1, baseline="third"))
        all_say("are of revision 2, and the board is at revision 3, with 400 votes")
    board.result(timeout=60)
    board.retract(1)  # The baseline's only votes.
    all_say("Its refit failed")
    listed = listed_rows(section(visit(site.home), "All boards"))
    assert [row["Refit"] for row in listed if row["Board"] == "stale"] == ["failed"]
    board.retract(2)
    all_say("Every batch has been retracted")
    assert "Each model at revision 3" in section(pages[0], "Latest and first").inner_text()


def test_a_new_batch_keeps_the_place_the_focus_and_an_open_menu(visit, site):
    board = site.client.board("reading")
    board.add(eh.Comparisons.concat([batch(n, candidate=f"m{n}", prompts=60) for n in range(3)]))
    board.result(timeout=60)
    url = f"{site.home}/boards/reading"
    reading, choosing, typing = (visit(url, **SMALL) for _ in range(3))

    button = section(reading, "Head to head").get_by_role("button", name="Lead")
    button.focus()
    button.evaluate("(button) => scrollBy(0, button.getBoundingClientRect().top - 20)")
    place = top_of(button)
    button.evaluate(
        """(button) => {
            window.tops = new Set();
            const look = () => {
                tops.add(Math.round(document.activeElement.getBoundingClientRect().top));
                requestAnimationFrame(look);
            };
            look();
        }"""
    )
    menu = choosing.locator("select").first
    menu.click()
    box = typing.get_by_role("searchbox").first
    box.fill("m1")
    box.press("ArrowLeft")

    # Its rows make everything above the reader taller. It is the worst, so no row moves down.
    board.add(batch(9, 0.1, candidate="late", prompts=60))
    for page in (reading, typing):
        expect(page.locator("main > .note")).to_contain_text("Revision 2")
    expect(button).to_be_focused()
    assert all(abs(top - place) <= 2 for top in reading.evaluate("[...tops]"))
    expect(box).to_be_focused()
    assert box.evaluate("(box) => [box.value, box.selectionStart]") == ["m1", 1]

    expect(choosing.locator("#held")).to_be_in_viewport()
    assert menu.evaluate("(menu) => menu.matches(':open')")
    choosing.keyboard.press("Escape")
    expect(choosing.locator("main > .note")).to_contain_text("Revision 2")
    expect(menu).to_be_focused()
    expect(choosing.locator("#held")).to_be_hidden()


def test_the_hint_on_an_empty_page_makes_a_board_on_that_service(visit, cluster, tmp_path):
    _, port = with_pages(cluster)
    page = visit(f"http://127.0.0.1:{port}/")
    (votes := tmp_path / "votes.csv").write_text("model_a,model_b,outcome\na,b,1\nb,a,1\n")
    program, *words = shlex.split(page.locator("code").inner_text())
    assert program == "evenhand"
    done = command(*({"NAME": "first", "FILE": votes}.get(word, word) for word in words))
    assert done.returncode == 0, done.stderr
    page.get_by_role("link", name="first").click()
    page.get_by_role("link", name="Decisions").click()
    assert shlex.split(page.locator("code").inner_text())[-2:] == words[-2:]


def test_a_frozen_gateway_a_lost_store_and_a_revoked_token_are_told_apart(visit, cluster, tmp_path):
    first, second, tokens = "the-first-s3cret-token", "the-second-s3cret-token", tmp_path / "tokens"
    tokens.write_text(f"{first}\n")
    gateway, port = with_pages(cluster, "--token-file", tokens)
    credentials = {"username": "me", "password": first}
    page = visit(f"http://127.0.0.1:{port}/jobs", http_credentials=credentials)
    troubles = page.locator("#status > p:visible")

    # By the page's own clock, so that the test holds on a slow computer.
    page.clock.install()
    page.reload()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)
    with gateway.frozen():
        page.clock.run_for(9_000)
        expect(troubles).to_contain_text(["does not answer"])
    page.clock.resume()
    expect(troubles).to_have_count(0)

    cluster.redis.stop()
    expect(troubles).to_contain_text(["out of date. Redis is not available"])
    assert page.locator("h1").inner_text() == "Jobs and workers"

    tokens.write_text(f"{second}\n")
    eventually(lambda: "Read the tokens again" in gateway.log)
    expect(troubles).to_contain_text(["no longer accepted"])
    with page.expect_response(lambda answer: answer.request.is_navigation_request()) as asked:
        page.get_by_role("link", name="Sign in again").click()
    assert asked.value.header_value("www-authenticate").startswith("Basic")
