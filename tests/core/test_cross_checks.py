"""A gate with no flags: what stops a candidate that is no better, and what it then says."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from junitparser import JUnitXml

import evenhand as eh
from tests.support import gate_cases as cases
from tests.support import reference
from tests.support.command import command
from tests.support.simulation import sigmoid

# An equal model passes one time in forty by chance. `benchmarks.default_gate` measures the rates.
SEEDS = range(2)


def fit(table, **options):
    return eh.run_local(eh.Fit(eh.read(table), baseline="old", **options))


def check(decision, name):
    return next(each for each in decision.checks if each.name == name)


@pytest.mark.parametrize("case", cases.NO_BETTER)
def test_a_candidate_that_is_no_better_does_not_pass(case, tmp_path):
    assert not any(cases.decide(case(seed, 500)) for seed in SEEDS)
    assert not cases.decide(cases.among_many(case, 0, 500))
    assert not cases.decide_on_a_board(case(0, 500), eh.open_board("b", tmp_path / "b.sqlite"))


@pytest.mark.parametrize("case", cases.BETTER)
def test_a_better_candidate_passes(case, tmp_path):
    assert cases.decide(case(0, 1000))
    assert cases.decide(cases.among_many(case, 0, 1000))
    assert cases.decide_on_a_board(case(0, 1500), eh.open_board("b", tmp_path / "b.sqlite"))


@pytest.mark.parametrize(
    ("case", "code"),
    [
        (cases.answers_cut_short, "LENGTH_SHAPE"),
        (cases.rare_disasters, "MEAN_SCORE"),
        (cases.easier_prompts_through_a_third, "UNBALANCED"),
        (cases.one_judge_is_kin, "ONE_JUDGE"),
        (cases.always_shown_first, "ONE_SIDED_ORDER"),
    ],
)
def test_a_waiver_lets_it_through_and_shows_what_it_overrode(case, code, client):
    task = eh.Fit(eh.read(case(0, 500)), baseline="old")
    result = eh.run_local(task)
    stopped, waived = eh.gate(result, "new"), eh.gate(result, "new", allow=code)
    assert (stopped.blocked_by, waived.decision) == ([code], "pass")
    assert {waiver.code for waiver in waived.waivers} == {code}
    assert waived.waivers[0].overrode in stopped.reason
    assert eh.gate(client.run(task), "new") == stopped


@pytest.mark.parametrize("how", ["anytime", "pin", "bootstrap", "gold"])
def test_cross_checks_hold_however_the_fit_is_made(how):
    table, options = cases.one_judge_is_kin(0, 3000), {}
    if how == "pin":
        earlier = cases.pairs(1, 500, 0.4, names=("other", "old")).assign(judge="j1")
        options["pin"] = fit(earlier)
    if how == "bootstrap":
        options["bootstrap"] = 30
    if how == "gold":
        table = cases.answers_cut_short(0, 3000)
        labels = table[(table.model_a == "new") & (table.prompt_id < 1500)]
        table = cases.joined(table, labels.assign(judge="human"))
        options = {"gold": "human", "controls": ["length"]}
    result, code = fit(table, **options), "LENGTH_SHAPE" if how == "gold" else "ONE_JUDGE"
    decision = eh.gate(result, "new", anytime=how == "anytime")
    assert (decision.vs_baseline.low > 0.5, code in decision.blocked_by) == (True, True)


def test_a_refitted_reading_is_what_a_fit_of_those_votes_gives():
    table = cases.one_judge_is_kin(0, 400)
    decision = eh.gate(fit(table), "new")
    for name, alone in {
        "without each judge": fit(table[table.judge != "j0"]),
        "each judge's own biases": fit(table, per_judge=True),
        "linear length": fit(table, length_shape="linear"),
    }.items():
        found, expected = check(decision, name).vs_baseline, alone.standing("new").vs_baseline
        assert (found.estimate, found.low) == pytest.approx(
            (expected.estimate, expected.low), abs=1e-3
        )
    assert check(decision, "without each judge").subject == "j0"


def test_the_mean_score_is_the_paired_difference_over_twice_the_range():
    table = cases.rare_disasters(0, 400)
    by_model = table.pivot(index="prompt_id", columns="model", values="score")
    rates = 0.5 + (by_model.new - by_model.old) / (2 * np.ptp(table.score))
    found = check(eh.gate(fit(table), "new"), "mean score").vs_baseline
    assert (found.estimate, found.standard_error) == pytest.approx(
        (rates.mean(), rates.sem()), 1e-3
    )


def test_a_taste_for_length_that_only_the_candidates_votes_show_is_not_diluted():
    own = cases.pairs(0, 1000, 0.48, wordiness=1.4, per_character=0.002)
    others = [
        cases.pairs(n, 1000, 0.35, per_character=0, names=(f"m{n}", "old"), first_prompt=1000 * n)
        for n in (1, 2, 3)
    ]
    decision = cases.decide(cases.joined(own, *others))
    assert (decision.vs_baseline.low > 0.5, decision.blocked_by) == (True, ["LENGTH_SHAPE"])
    alone = fit(own).standing("new").vs_baseline.estimate
    found = check(decision, "own taste for length").vs_baseline.estimate
    assert found == pytest.approx(alone, abs=0.03)


def test_prompts_that_are_easy_against_one_opponent_are_not_hidden_by_others():
    others = [cases.pairs(n, 500, 0.3, names=(f"m{n}", "old")) for n in range(8)]
    decision = cases.decide(cases.joined(cases.easier_prompts_through_a_third(0, 500), *others))
    assert (decision.decision, check(decision, "same opponents").holds) == ("inconclusive", False)


def test_the_best_of_many_needs_a_wider_interval_unless_it_was_chosen_beforehand():
    results = [fit(cases.the_best_of_twelve_equals(seed, 200)) for seed in range(30)]
    lucky = [r for r in results if eh.gate(r, cases.candidate_of(r), allow="BEST_OF_MANY")]
    decisions = [eh.gate(result, cases.candidate_of(result)) for result in lucky]
    stopped = [each for each in decisions if each.blocked_by == ["BEST_OF_MANY"]]
    assert len(stopped) >= max(3, len(lucky) - 1)
    assert all(each.best_of > 9 for each in stopped)


def test_blank_answers_earn_no_credit_on_the_leaderboard():
    table = cases.blank_answers(0, 4000)
    truth = 0.68 * 2 / 3
    assert fit(table).standing("new").vs_baseline.estimate == pytest.approx(truth, abs=0.02)
    assert fit(table, length_shape="linear").standing("new").vs_baseline.low > 0.5


def test_a_retired_judges_taste_is_not_applied_to_its_successors_votes():
    result = fit(cases.a_retired_judge_loved_length(0, 2000))
    assert result.standing("new").vs_baseline.estimate == pytest.approx(0.46, abs=0.025)
    by_judge = {effect.judge: effect.coefficient.estimate for effect in result.effects}
    mean = 0.8 * by_judge["retired"] + 0.2 * by_judge["j"]
    assert result.length_coefficient == pytest.approx(mean)


def test_known_families_are_controlled_for_unasked_or_else_stop_a_pass():
    table = cases.one_judge_is_kin(0, 1000)
    families = {"new": "a", "j0": "a", "old": "b", "j1": "c", "j2": "d"}
    result = fit(table, families=families)
    assert result.standing("new").vs_baseline.estimate == pytest.approx(0.49, abs=0.025)
    alone = eh.gate(fit(table[table.judge == "j0"], families=families), "new")
    assert alone.blocked_by == ["CONTROL_DROPPED"]


def test_a_plain_fail_is_a_fail_although_the_rate_is_extrapolated():
    random = np.random.default_rng(0)
    own, other = cases.lengths(random, 300, 60), cases.lengths(random, 300, 2000)
    result = fit(cases.both_orders(random, np.full(300, -3.0), own, other))
    assert [warning.code for warning in result.warnings] == ["EXTRAPOLATED"]
    assert eh.gate(result, "new").decision == "fail"


def test_one_voter_cannot_move_a_rank():
    honest = cases.pairs(0, 1000, 0.44).assign(voter=lambda table: table.prompt_id.astype(str))
    stuffed = cases.pairs(1, 5000, 1 - 1e-9, first_prompt=1000).assign(voter="fan")
    result = fit(cases.joined(honest, stuffed))
    assert [row.model for row in result.leaderboard] == ["old", "new"]
    assert [warning.code for warning in result.warnings] == ["BUSY_VOTERS"]


@pytest.mark.parametrize("column", ["voter", "judge"])
def test_voters_and_prompts_are_clustered_as_statsmodels_does(column):
    random = np.random.default_rng(0)
    voter = random.permutation(np.arange(2000) % 200)
    table = cases.pairs(0, 1000, 0.55, per_character=0)
    table["outcome"] = np.where(voter % 4 == 0, table.model_a == "new", table.outcome)
    table[column] = [f"v{number}" for number in voter]
    clusters = np.column_stack([table.prompt_id, voter])
    _, covariance = reference.logistic_fit(table, pd.DataFrame(), groups=clusters)
    found = fit(table, controls=[], ridge=0).standing("new").utility.standard_error
    assert found == pytest.approx(covariance.new.new**0.5, rel=2e-3)


def test_every_format_lists_the_cross_checks(tmp_path):
    cases.one_judge_is_kin(0, 500).to_csv(path := tmp_path / "votes.csv", index=False)
    gate = ("gate", path, "--candidate", "new", "--baseline", "old")
    checks = json.loads(command(*gate, "--format", "json").stdout)["checks"]
    (failed,) = (each for each in checks if not each["holds"])
    interval = f"{failed['vs_baseline']['low']:.1%} to {failed['vs_baseline']['high']:.1%}"
    printed = [command(*gate, "--format", style).stdout for style in ("table", "markdown", "junit")]
    assert JUnitXml.fromstring(printed[-1]).errors == 1
    command(*gate, "--report", tmp_path / "report.html")
    for text in (*printed, (tmp_path / "report.html").read_text()):
        assert interval in text
        assert all(each["name"].split("'")[0] in text for each in checks)


def test_a_small_category_that_collapses_stops_a_pass_although_it_cannot_fail():
    decisions = [cases.decide(cases.one_category_collapses(seed, 140)) for seed in range(12)]
    assert sum(each.blocked_by == ["CATEGORY_REGRESSED"] for each in decisions) >= 2
    assert not any(decisions)


def test_a_wordy_equal_does_not_pass_on_a_taste_for_length_that_levels_off():
    decision = cases.decide(cases.a_judge_whose_taste_levels_off(0, 2000))
    assert decision.vs_baseline.low > 0.5
    assert [check.name for check in decision.checks if not check.holds] == ["longer by any amount"]
    assert list(decision.blocked_by) == ["LENGTH_SHAPE"]


@pytest.mark.parametrize("width", [0.05, 0.15, 0.35])
def test_a_taste_for_length_that_levels_off_leaves_no_bias_in_its_cross_check(width):
    votes = cases.a_judge_whose_taste_levels_off(0, 2000)
    # Each outcome is the judge's exact chance, so any lead that is left is bias and not luck.
    votes["outcome"] = sigmoid(np.tanh(np.log(votes.length_a / votes.length_b) / width))
    checks = {each.name: each.vs_baseline.estimate for each in cases.decide(votes).checks}
    assert checks["linear length"] > 0.55
    assert checks["longer by any amount"] == pytest.approx(0.5, abs=0.003)


@pytest.mark.parametrize(
    ("case", "prompts", "code"),
    [
        (cases.a_judge_whose_taste_levels_off, 150, "LENGTH_SHAPE"),
        (cases.a_judge_that_likes_bold_text, 300, "STYLE"),
    ],
)
def test_a_bias_too_small_to_prove_still_passes_no_equal_model(case, prompts, code):
    decisions = [cases.decide(case(seed, prompts)) for seed in range(40)]
    assert sum(each.passed for each in decisions) <= 2
    assert sum(each.blocked_by == [code] for each in decisions) >= 5


@pytest.mark.parametrize("seed", [19, 34, 36])
def test_other_models_votes_do_not_hide_a_taste_for_formatting(seed):
    # With these seeds, the style effect of all the votes together leaves "new" clearly ahead.
    decision = cases.decide(cases.among_many(cases.a_judge_that_likes_bold_text, seed, 500))
    assert list(decision.blocked_by) == ["STYLE"]


def test_the_forecast_for_a_second_look_is_what_an_anytime_gate_forecasts():
    votes = cases.like_lengths(1, 60)
    again = cases.decide(votes, anytime=True).prompts_needed
    said = re.search(r"--anytime, which needs about ([\d,]+)", cases.decide(votes).reason)
    assert int(said[1].replace(",", "")) == pytest.approx(again, rel=0.15)
