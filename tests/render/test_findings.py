"""The sentences that a result opens with claim no more than its intervals allow."""

import numpy as np
import pytest

import evenhand as eh
from evenhand._render.pages.comparing import comparer
from evenhand._render.tables.results import finding
from tests.support.simulation import duel, meetings, stacked


def fit(columns, **options):
    return eh.run_local(eh.Fit(eh.Comparisons(**columns), **options))


def said(result):
    return " ".join(finding(result.summary))


def test_a_leader_is_clear_only_where_its_interval_is():
    assert said(fit(duel(0, 0.8, 200))).startswith("'new' is clearly the best of 2")
    close = said(fit(duel(0, 0.5, 30), baseline="old"))
    assert close.startswith("No model is clearly the best")
    assert "'new' is too close to call" in close


def test_a_warning_on_the_leader_takes_away_the_claim():
    votes = duel(0, 0.8, 200)
    votes["outcome"] = np.where(votes["prompt_id"] % 3, votes["outcome"], np.nan)
    assert "clearly the best" not in said(fit(votes))
    assert "in doubt: see LOW_COVERAGE" in said(fit(votes))


def test_a_newcomer_with_one_win_is_not_called_the_best():
    votes = {"model_a": ["a"] * 100 + ["lucky"], "model_b": ["b"] * 101}
    assert "'lucky'" not in said(fit(votes | {"outcome": [1] * 80 + [0] * 20 + [1]}))


def test_groups_that_never_met_are_not_ranked_together():
    apart = stacked(duel(0, 0.8, 200), duel(1, 0.9, 100, "x", "y"))
    assert "No votes link it to 2 other models" in said(fit(apart))


def test_without_controls_nothing_is_called_adjusted(tmp_path):
    eh.write_report(fit(duel(0, 0.8, 50), controls=[], baseline="old"), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Nothing is adjusted" in page
    assert "removed" not in page
    assert "Adjusted" not in page


def test_a_lead_is_what_a_fit_against_the_next_model_gives():
    votes = meetings(0, range(4), range(4), np.array([0, 0.8, -0.4, 0.2]), 200)
    result = fit(votes)
    order = [row.model for row in result.leaderboard]
    assert [lead.over for lead in result.summary.leads] == order[1:]
    for lead in result.summary.leads:
        rating = fit(votes, baseline=lead.over).standing(lead.model).rating
        ends = [rating.low - 1000, rating.high - 1000]
        assert [lead.points.low, lead.points.high] == pytest.approx(ends, abs=1e-3)


def test_an_audit_gives_each_judge_one_verdict(data):
    votes, families = eh.read(data / "vicuna80_judges.csv"), data / "vicuna80_families.toml"
    verdicts = said(eh.run_local(eh.Audit(votes, families=families)))
    assert verdicts.startswith("No judge is flagged")
    assert "clear but smaller favouritism for 'bard', 'gpt35', 'gpt4', 'vicuna-13b'." in verdicts
    assert said(eh.run_local(eh.Audit(votes))).startswith("These votes cannot measure")


def test_a_bias_that_is_still_in_the_ratings_takes_away_every_claim(tmp_path):
    votes = {"model_a": ["new"] * 200, "model_b": ["old"] * 200, "outcome": [1, 1, 1, 0] * 50}
    result = fit(votes, controls=["position"], baseline="old")
    assert "clearly" not in said(result)
    eh.write_report(result, tmp_path / "report.html")
    assert ">clearly ahead<" not in (tmp_path / "report.html").read_text()


def test_a_gates_page_gives_no_second_verdict(tmp_path):
    result = fit(duel(0, 0.8, 20), baseline="old")
    decision = eh.gate(result, "new", anytime=True)
    for given, has_verdict in ((None, True), (decision, False)):
        eh.write_report(result, tmp_path / "report.html", decision=given)
        assert (">clearly ahead<" in (tmp_path / "report.html").read_text()) == has_verdict


def test_the_page_compares_no_model_on_thin_evidence():
    result = fit(stacked(duel(0, 0.8, 200), duel(1, 0.6, 200, "third"), duel(2, 0.8, 9, "thin")))
    assert {name for name, *_ in comparer(result.summary).models} == {"new", "old", "third"}
