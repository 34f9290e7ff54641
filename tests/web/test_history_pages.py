"""The pages of ratings, decisions, changes and jobs, in a real browser."""

from itertools import pairwise

import pytest
from playwright.sync_api import expect

import evenhand as eh
from tests.support.arenas import arena, rows_of
from tests.support.boards import batch
from tests.support.pages import listed_rows, section, serious_faults
from tests.support.simulation import duel

pytestmark = pytest.mark.slow


def add_and_fit(board, *batches):
    for votes in batches:
        board.add(votes)
        result = board.result(timeout=60)
    return result


def captions(page):
    return page.locator(".chart a title").all_text_contents()


def test_no_line_crosses_revisions_that_were_never_fitted(visit, site):
    board = site.client.board("burst")
    add_and_fit(board, batch(0), batch(1))
    with site.worker.frozen():
        for number in range(2, 12):
            board.add(batch(number, 0.02 if number == 8 else 0.7))
    board.result(timeout=60)
    fitted = [event.revision for event in board.history(kinds="result")]
    steps = [later - earlier for earlier, later in pairwise(fitted)]
    assert max(steps) > 1

    page = visit(f"{site.home}/boards/burst/ratings?model=new")
    assert page.locator(".step").count() == steps.count(1)
    bands = [band.bounding_box() for band in page.locator(".gap[x]").all()]
    assert len(bands) == len(steps) - steps.count(1)
    assert max(band["width"] for band in bands) > 100
    page.locator(".chart a").last.click()
    shown = [int(row["Revision"]) for row in listed_rows(section(page, "Batches and changes"))]
    assert shown == list(range(12, fitted[-2], -1))


def test_two_models_are_followed_by_clicks_with_figures_and_links_to_batches(visit, site):
    board = site.client.board("follow")
    board.set(baseline="old")
    first = eh.Comparisons.concat([batch(n, candidate=name) for n, name in enumerate("abc")])
    result = add_and_fit(board, first, batch(5, 0.3, candidate="a"))
    page = visit(f"{site.home}/boards/follow/ratings")
    for model in "abcb":  # The second click on b drops it.
        section(page, "Models to follow").get_by_role("link", name=model, exact=True).click()
        page.wait_for_load_state()
    expect(page.locator(".choices [aria-current]")).to_have_count(2)
    assert [caption[0] for caption in captions(page)] == list("aacc")
    colours = "(dots) => new Set(dots.map((dot) => getComputedStyle(dot).fill)).size"
    assert page.locator(".chart a circle").evaluate_all(colours) == 2
    rating = next(row.rating for row in result.leaderboard if row.model == "a")
    figures = f"{rating.estimate:.0f} ({rating.low:.0f} to {rating.high:.0f})"
    assert figures in captions(page)[1]
    assert listed_rows(section(page, "Each result"))[0]["Rating of a"] == figures
    page.get_by_role("link", name="revision 3", exact=True).click()
    (row,) = listed_rows(section(page, "Batches and changes"))
    assert row["Detail"].startswith("batch 2, 200 votes")

    page = visit(f"{site.home}/boards/follow/ratings?model=absent")
    assert "leaves out 'absent'" in page.locator("main").inner_text()


def test_a_newcomer_with_three_wins_is_provisional_everywhere(visit, site):
    board = site.client.board("newcomer")
    wins = eh.Comparisons(model_a=["lucky"] * 3, model_b=["old"] * 3, outcome=[1, 1, 1])
    plain = ("length_a", "length_b", "prompt_id", "judge")
    add_and_fit(board, batch(0, without=plain), wins)
    page = visit(f"{site.home}/boards/newcomer/ratings")
    first = listed_rows(section(page, "Latest and first"))[0]
    assert (first["Model"], first["Rank"], first["Notes"]) == ("lucky", "1", "provisional")
    assert "provisional" in first["First rating"]
    assert "provisional" in listed_rows(section(page, "Each result"))[0]["Rating of lucky"]
    section(page, "Latest and first").get_by_role("link", name="lucky").click()
    expect(page.locator(".chart a .hollow")).to_be_visible()
    (caption,) = captions(page)
    assert "provisional" in caption
    assert serious_faults(page) == []

    page.get_by_role("link", name="Report").click()
    for part in page.locator(".chart text, tbody tr, .finding p, .finding li").all():
        if "lucky" in (text := part.text_content()):
            assert "provisional" in text


def test_each_criterion_has_its_own_ratings_and_decisions_name_theirs(visit, site):
    board = site.client.board("criteria")
    parts = [
        eh.Comparisons(**duel(0, rate, 50), criterion=[name] * 200)
        for name, rate in (("helpful", 0.9), ("safe", 0.1))
    ]
    add_and_fit(board, eh.Comparisons.concat(parts))
    decision = board.gate("new", baseline="old")
    page = visit(f"{site.home}/boards/criteria/ratings")
    firsts = [listed_rows(section(page, f"{c}: Latest and first"))[0] for c in ("helpful", "safe")]
    assert [row["Model"] for row in firsts] == ["new", "old"]
    page.get_by_role("link", name="Decisions").click()
    (row,) = listed_rows(section(page, "Gate decisions"))
    holds = [check.holds for part in decision.criteria for check in part.checks]
    assert (row["Criterion"], row["Votes"]) == ("safe", "200")
    assert row["Cross-checks"] == f"{sum(holds)} of {len(holds)} hold"


def test_a_decision_shows_what_was_overridden_its_votes_and_what_became_of_them(visit, site):
    board = site.client.board("decided")
    board.set(baseline="old")
    for votes in (batch(0, 0.02, 150), batch(1, 0.9), batch(2, 0.9), batch(3, candidate="other")):
        board.add(votes)
    board.retract(1)
    assert board.gate("new", anytime=False, allow=["RETRACTED", "NEWEST_BATCH"]).passed
    listing = visit(f"{site.home}/boards/decided/decisions")
    (row,) = listed_rows(section(listing, "Gate decisions"))
    assert (row["Overridden"], row["Votes"], row["Batches"]) == ("RETRACTED", "400", "2")
    assert "Since then" not in row

    page = visit(site.home + listing.get_by_role("link", name="PASS").get_attribute("href"))
    behind = section(page, "The votes behind it")
    assert "rests on 400 votes on 'new', from 2 batches" in behind.inner_text()
    assert [row["Batch"] for row in listed_rows(behind)] == ["batch 3", "batch 2"]
    assert section(page, "Cross-checks").count() == 1
    assert page.locator("#notice").count() == 0

    board.retract(2)
    board.add(batch(4, 0.9))
    board.retract(5)  # It came later, so the decision never rested on it.
    expect(page.locator("#notice")).to_contain_text("retracted 1 of the 2 batches")
    expect(behind.locator(".flagged th")).to_have_text(["batch 2"])
    expect(listing.locator(".flagged")).to_contain_text("1 of its batches retracted")
    board.set(exclude_judge="j1")
    expect(page.locator("#notice")).to_contain_text("excluded the judge 'j1'")
    expect(listing.locator(".flagged")).to_contain_text("judge excluded")
    behind.get_by_role("link", name="batch 2").click()
    assert "retracted since" in listed_rows(section(page, "Batches and changes"))[0]["Detail"]


def test_only_a_voter_or_a_window_that_takes_out_a_decisions_votes_marks_it(visit, site):
    board = site.client.board("marked")
    board.add(rows_of(arena(600)))
    board.set(baseline="m0")
    board.gate("m1")

    def marks(**settings):
        board.set(**settings)
        page = visit(f"{site.home}/boards/marked/decisions")
        return listed_rows(section(page, "Gate decisions"))[0].get("Since then")

    board.add(rows_of(arena(50, seed=1) | {"voter": ["later"] * 50}))
    assert marks(exclude_voter=["later", "never"], since="2025-01-01") is None
    assert marks(exclude_voter=["never", "v1"]) == "voter excluded"
    assert marks(exclude_voter=["never"], since="2026-03-01") == "window narrowed"
    assert marks(since="2025-01-01", until="2026-03-01") == "window narrowed"


def test_long_histories_are_paged_with_no_row_lost(visit, site):
    board = site.client.board("long")
    board.set(baseline="old")
    for number in range(27):
        board.add(batch(number, prompts=5))
    for number in range(27):
        board.gate("new", labels={"n": str(number)})
    for path, column, expected in (
        ("changes", "Revision", [str(n) for n in range(28, 0, -1)]),
        ("decisions", "Labels", [f"n={n}" for n in range(26, -1, -1)]),
    ):
        page = visit(f"{site.home}/boards/long/{path}")
        rows = listed_rows(page)
        page.get_by_role("link", name="Older").click()
        expect(page.get_by_role("link", name="Newest")).to_be_visible()
        assert [row[column] for row in rows + listed_rows(page)] == expected
        assert page.get_by_role("link", name="Older").count() == 0


def test_jobs_are_counted_filtered_and_paged_and_an_old_failure_stands_out(visit, site):
    task = eh.Fit(batch(0, prompts=5))
    failed = site.client.submit(eh.Fit(batch(0), bootstrap=10_000), time_limit=0.001)
    with pytest.raises(eh.EvenhandError):
        failed.result(timeout=60)
    waiting = [site.client.submit(task, device="cuda") for _ in range(131)]
    page = visit(f"{site.home}/jobs")
    assert "131 queued" in page.locator("main > .note").inner_text()
    assert "No GPU worker" in page.locator("#notice").inner_text()
    assert listed_rows(section(page, "Pools"))[1]["Queued"] == "131"
    assert (
        failed.id in section(page, "The latest failures").locator(".flagged th").all_inner_texts()
    )

    page.get_by_role("link", name="Queued 131").click()
    seen = []
    for first in range(1, 132, 25):
        expect(section(page, "Jobs")).to_contain_text(f"{first} to {min(first + 24, 131)} of 131")
        seen += [row["Id"] for row in listed_rows(section(page, "Jobs"))]
        if len(seen) < 131:
            page.get_by_role("link", name="Older").click()
    assert sorted(seen) == sorted(job.id for job in waiting)
    for job in waiting:
        job.cancel()
    page.get_by_role("link", name="Failed").click()
    expect(page.locator(".choices [aria-current]")).to_contain_text("Failed")
    assert {row["State"] for row in listed_rows(section(page, "Jobs"))} == {"failed"}
