"""The reports, in a real browser."""

import csv
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pytest

import evenhand as eh
from tests.support.pages import (
    HOSTILE,
    PHONE,
    downloaded,
    fits_its_screen,
    names_in,
    report_of,
    section,
    serious_faults,
)
from tests.support.simulation import by_category, labelled, meetings

pytestmark = pytest.mark.slow

BASELINE = "gpt4_1106_preview"


@pytest.fixture(scope="module")
def reports(data, tmp_path_factory):
    """The path of a report of each kind."""
    folder = tmp_path_factory.mktemp("reports")
    alpaca = eh.run_local(eh.Fit(eh.read(data / "alpacaeval2.parquet"), baseline=BASELINE))
    audit = eh.Audit(
        eh.read(data / "vicuna80_judges.csv"), families=data / "vicuna80_families.toml"
    )
    votes = eh.Comparisons(**by_category(0, {"chat": 0.8, "code": 0.2}, 100))
    split = eh.run_local(eh.Fit(votes, baseline="old", by_category=True))
    annotations = data / "native" / "alpacaeval2_annotations.json"
    for name, result, decision in (
        ("fit", alpaca, None),
        ("audit", eh.run_local(audit), None),
        ("gate", split, eh.gate(split, "new", by_category=True)),
        ("losses", eh.losses(annotations, candidate="claude-2.1", baseline=BASELINE), None),
    ):
        eh.write_report(result, folder / f"{name}.html", name=f"{name}.csv", decision=decision)
    return {path.stem: path for path in folder.iterdir()}


def test_a_fit_opens_with_its_finding_and_says_each_thing_once(visit, reports):
    assert reports["fit"].stat().st_size < 600_000
    page = visit(reports["fit"])
    assert f"fit.csv, {date.today()}" in page.locator("h1 + p").inner_text()
    assert "'NullModel' is clearly the best of 58" in page.locator(".finding").inner_text()
    (warning,) = page.locator(".warning").all_inner_texts()
    board = section(page, "Leaderboard")
    marked = board.locator("tr.warned th").all_text_contents()
    assert warning.startswith("EXTRAPOLATED")
    assert marked
    assert all(name in warning for name in marked)
    assert board.locator("tr", has_text=BASELINE).inner_text().count("%") == 1
    assert "From length" in board.locator("thead").inner_text()


def test_search_and_sort(visit, reports):
    page = visit(reports["fit"])
    board = section(page, "Leaderboard")
    assert len(names_in(board)) == 25
    page.get_by_role("searchbox").fill("CLAUDE-2")
    assert {"claude-2", "claude-2.1"} <= {*names_in(board)}
    assert all("claude-2" in name for name in names_in(board))
    page.get_by_role("searchbox").fill("")
    board.get_by_role("button", name="Show all 58").click()
    for direction in (-1, 1):
        board.get_by_role("button", name="From length").click()
        *gains, absent = board.locator("td[data-label='From length']").all_inner_texts()
        assert (len(gains), absent) == (57, "–")
        assert (direction * np.diff([float(gain) for gain in gains]) >= 0).all()


def test_any_two_models_are_compared_as_a_fit_against_one_of_them_would(visit, tmp_path):
    votes = eh.Comparisons(**meetings(0, range(4), range(4), np.array([0, 0.8, -0.4, 0.2]), 200))
    page = visit(report_of(eh.run_local(eh.Fit(votes)), tmp_path))
    for menu, model in zip(page.locator("select").all(), ("m1", "m2"), strict=True):
        menu.select_option(model)
    rating = eh.run_local(eh.Fit(votes, baseline="m2")).standing("m1").rating
    said = page.locator("output").inner_text()
    assert said.startswith("m1 is clearly ahead")
    assert f"{rating.low - 1000:+.0f} to {rating.high - 1000:+.0f}" in said


def test_tables_and_charts_download_whole(visit, reports):
    page = visit(reports["fit"])
    text = downloaded(page, section(page, "Leaderboard"), "Download CSV")
    rows = list(csv.DictReader(text.splitlines()))
    assert (len(rows), rows[0]["Model"], rows[5]["Votes"]) == (58, "NullModel", "45875")
    chart = ElementTree.fromstring(downloaded(page, page.locator(".chart").first, "Download SVG"))
    dots = chart.findall(".//{*}g[@class='row']/{*}circle[@class='dot']")
    assert len(dots) == 15
    assert dots[0].get("fill").startswith("rgb")


def test_a_swipe_on_a_chart_scrolls_the_page(visit, reports):
    page = visit(reports["fit"], **PHONE)
    chart = page.locator(".chart svg").first
    chart.scroll_into_view_if_needed()
    box, drawn, top = chart.bounding_box(), chart.inner_html(), page.evaluate("scrollY")
    assert box["width"] > 340
    touch = page.context.new_cdp_session(page)
    for kind, y in (("touchStart", 400), ("touchMove", 300), ("touchMove", 200), ("touchEnd", 0)):
        points = [{"x": 200, "y": box["y"] + y}] if y else []
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function(f"() => scrollY > {top + 100}")
    assert chart.inner_html() == drawn


def test_a_phone_shows_the_rates_and_a_tap_shows_every_row(visit, reports):
    # Apart from the swipe: a tap on a page that still glides only stops it, and clicks nothing.
    board = section(visit(reports["fit"], **PHONE), "Leaderboard")
    rate = board.locator("td[data-label='Beats baseline']").first.bounding_box()
    assert 0 <= rate["x"] < rate["x"] + rate["width"] <= 390
    board.get_by_role("button", name="Show all").tap()
    assert len(names_in(board)) == 58


@pytest.mark.parametrize("kind", ["fit", "audit", "gate", "losses"])
def test_every_report_is_accessible_wide_and_light_or_narrow_and_dark(visit, reports, kind):
    for options, is_dark in (({}, False), (PHONE | {"color_scheme": "dark"}, True)):
        page = visit(reports[kind], **options)
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (paper != "rgb(255, 255, 255)") == is_dark
        assert fits_its_screen(page)
        assert serious_faults(page) == []


def test_print_has_every_row_and_no_chart_that_must_split(visit, reports):
    page = visit(reports["fit"], color_scheme="dark", viewport={"width": 700, "height": 1000})
    page.emulate_media(media="print")
    assert len(names_in(section(page, "Leaderboard"))) == 58
    assert page.locator(".tools:visible").count() == 0
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(28, 36, 48)"
    assert fits_its_screen(page)
    for chart in page.locator(".chart").all():
        assert chart.evaluate("chart => getComputedStyle(chart).breakInside") == "avoid"
        assert chart.bounding_box()["height"] < 950


def test_it_is_whole_without_scripts(visit, reports):
    page = visit(reports["fit"], java_script_enabled=False)
    assert len(names_in(section(page, "Leaderboard"))) == 58
    assert page.locator(".chart .row .dot:visible").count() == 15
    assert page.locator("button:visible, input:visible, select:visible").count() == 0


def test_a_gate_opens_with_its_decision_and_shows_each_category(visit, reports):
    page = visit(reports["gate"])
    assert page.locator(".finding p").inner_text().startswith("FAIL: 'new'")
    assert names_in(section(page, "The gate in each category")) == ["chat", "code"]


def test_anchoring_has_its_table(visit, tmp_path):
    votes = eh.Comparisons(**labelled(0, 300)[0])
    page = visit(report_of(eh.run_local(eh.Fit(votes, gold="human")), tmp_path))
    assert "what people prefer" in page.locator(".finding").inner_text()
    assert names_in(section(page, "Anchored to people"))


def test_names_stay_text(visit, tmp_path):
    pairs = HOSTILE * 60, (HOSTILE[1:] + HOSTILE[:1]) * 60
    given = eh.Comparisons(*pairs, [1, 0] * 90, category=[HOSTILE[0]] * 180)
    result = eh.run_local(eh.Fit(given, baseline=HOSTILE[0], by_category=True))
    page = visit(report_of(result, tmp_path))
    board = section(page, "Leaderboard")
    assert {*names_in(board)} == {*page.locator("option").all_text_contents()} == {*HOSTILE}
    assert page.locator("img").count() == 0
    saved = csv.DictReader(downloaded(page, board, "Download CSV").splitlines())
    assert f"'{HOSTILE[1]}" in [row["Model"] for row in saved]
    assert "<img" not in result._repr_html_()
    assert "&lt;b&gt;co" in result._repr_html_()


def test_prompts_answers_and_reasons_stay_text(visit, tmp_path):
    row = {"model_a": "new", "model_b": "old", "outcome": 0}
    row |= dict.fromkeys(["prompt_id", "prompt", "answer_a", "answer_b", "reason"], HOSTILE[0])
    with (tmp_path / "votes.csv").open("w") as file:
        csv.writer(file).writerows([row, row.values()])
    found = eh.losses(tmp_path / "votes.csv", candidate="new", baseline="old")
    page = visit(report_of(found, tmp_path))
    assert page.locator("article").inner_text().count(HOSTILE[0]) == 5
    assert page.locator("img").count() == 0


def test_the_policy_stops_a_script_that_is_not_the_pages_own(browser, reports, tmp_path):
    html = reports["gate"].read_text().replace("<main", "<script>ran = 1</script><main")
    (tmp_path / "changed.html").write_text(html)
    page = browser.new_page()
    page.goto((tmp_path / "changed.html").as_uri())
    assert page.evaluate("[typeof ran, typeof enhance]") == ["undefined", "function"]
