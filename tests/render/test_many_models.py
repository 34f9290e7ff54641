"""Reports on many models, or on models with long names, in a real browser."""

import numpy as np
import pytest

import evenhand as eh
from tests.support.pages import PHONE, fits_its_screen, names_in, report_of, section
from tests.support.simulation import meetings

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def crowd():
    votes = meetings(0, range(200), range(200), np.linspace(1.5, -1.5, 200), 60)
    return eh.run_local(eh.Fit(eh.Comparisons(**votes)))


def compare(page, *models):
    for menu, model in zip(page.locator("select").all(), models, strict=True):
        menu.select_option(model)
    return page.locator("output").inner_text()


def test_every_table_has_all_of_200_models(visit, crowd, tmp_path):
    page = visit(report_of(crowd, tmp_path))
    order = [row.model for row in crowd.leaderboard]
    for title, names in (("Leaderboard", order), ("Head to head", order[:-1])):
        section(page, title).get_by_role("button", name="Show all").click()
        assert names_in(section(page, title)) == names
    assert "only the first" not in section(page, "Head to head").inner_text()


def test_a_result_with_only_some_leads_says_so(visit, crowd, tmp_path):
    cut = eh.FitResult.from_json(crowd.to_json())
    del cut.summary.leads[8:]
    page = visit(report_of(cut, tmp_path))
    assert "only the first 8 of the 199 leads" in section(page, "Head to head").inner_text()


def test_a_search_finds_several_names(visit, crowd, tmp_path):
    page = visit(report_of(crowd, tmp_path))
    for typed in ("m21, M187", "m21 m187", " m21,m187, ", "m21 vs m187"):
        page.get_by_role("searchbox").fill(typed)
        assert names_in(section(page, "Leaderboard")) == ["m21", "m187"]


def test_the_winner_is_named_first_and_has_no_minus(visit, crowd, tmp_path):
    page = visit(report_of(crowd, tmp_path))
    said = compare(page, "m187", "m21")
    assert said == compare(page, "m21", "m187")
    assert said.startswith("m21 is clearly ahead of m187, by ")
    assert "-" not in said


def test_back_and_reload_keep_the_pair_its_verdict_and_the_search(visit, crowd, tmp_path):
    page = visit(report_of(crowd, tmp_path))
    said = compare(page, "m187", "m21")
    page.get_by_role("searchbox").fill("m187")
    page.evaluate("window.isSameVisit = true")
    (tmp_path / "elsewhere.html").write_text("<p>Elsewhere")
    page.goto((tmp_path / "elsewhere.html").as_uri())
    for come_back in (page.go_back, page.reload):
        come_back()
        assert not page.evaluate("window.isSameVisit")
        assert [menu.input_value() for menu in page.locator("select").all()] == ["m187", "m21"]
        assert page.locator("output").inner_text() == said
        assert names_in(section(page, "Leaderboard")) == ["m187"]


@pytest.mark.parametrize(
    "pattern",
    [
        "acme-research/Llama-3.1-70B-Instruct-customer-support-sft-dpo-2025-03-14-checkpoint-{}000",
        "acme research, Llama 3.1 70B Instruct, rate {}, customer support, second run",
        "WMWM" * 10 + "{}" + "MWMW" * 10,
        "通义千问" * 8 + "{}" + "指令微调" * 8,
    ],
    ids=["at the end", "with spaces", "wide letters", "Chinese"],
)
def test_five_variants_of_a_long_name_are_told_apart(visit, tmp_path, pattern):
    names = [pattern.format(n) for n in range(5)]
    sides = np.array([(a, b) for a in range(5) for b in range(a)] * 40).T
    outcomes = np.random.default_rng(0).random(sides.shape[1]) < 0.8
    result = eh.run_local(eh.Fit(eh.Comparisons(*np.array(names)[sides], outcomes * 1.0)))
    page = visit(report_of(result, tmp_path), **PHONE)
    chart = page.locator(".chart svg").first
    for row, own in zip(chart.locator(".row").all(), result.leaderboard, strict=True):
        assert "".join(row.locator("text").all_text_contents()).startswith(own.model)
    overhang = "svg => svg.getBBox().x + svg.getBBox().width - svg.clientWidth"
    assert chart.evaluate(overhang) < 1
    assert fits_its_screen(page)
    best = repr(result.leaderboard[0].model)
    assert best in page.locator(".finding").inner_text()
    assert "".join(best.split()) in "".join(repr(result).split())  # A terminal wraps sentences.
    assert all(name in repr(result) for name in names)
    page.get_by_role("searchbox").fill(names[3])
    assert names_in(section(page, "Leaderboard")) == [names[3]]
