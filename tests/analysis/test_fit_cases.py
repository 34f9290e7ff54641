"""Small inputs on which similar tools go wrong."""

import json

import numpy as np
import pytest
from scipy import stats

import evenhand as eh
from tests.support.fits import fit, record, warned
from tests.support.simulation import ALL_CONTROLS, FAMILIES, against_baseline, simulate


def test_repeating_votes_under_the_same_prompts_leaves_the_intervals():
    columns, _ = simulate(0, votes=400, per_prompt=4)
    once = fit(eh.Comparisons(**columns))
    thrice = fit(eh.Comparisons(**{name: np.tile(column, 3) for name, column in columns.items()}))
    for one, other in zip(once.leaderboard, thrice.leaderboard, strict=True):
        assert (one.utility.low, one.utility.high) == pytest.approx(
            (other.utility.low, other.utility.high), abs=1e-5
        )


def test_groups_that_never_met_are_not_compared():
    result = fit(record(("A", "B", 30, 10), ("C", "D", 25, 15)), baseline="A")
    assert warned(result) == {"DISCONNECTED": ["C", "D"]}
    c = result.standing("C")
    assert (c.group, c.rank, c.rank_best) == (1, 1, 1)
    assert not c.HasField("vs_baseline")
    assert not c.HasField("rating")
    decision = eh.gate(result, "C", allow=["DISCONNECTED"])
    assert decision.decision == "inconclusive"
    assert "DISCONNECTED" in decision.reason
    assert eh.gate(result, "B").decision == "fail"


def test_an_unbeaten_model_gets_finite_figures_and_a_wide_interval():
    result = fit(record(("A", "B", 10, 0), ("B", "C", 5, 5)))
    assert warned(result) == {"UNBEATEN": ["A"]}
    a = result.standing("A")
    assert a.rating.high - a.rating.low > 1000
    assert (a.rank_best, result.standing("B").rank_best) == (1, 2)


def test_a_group_that_never_lost_is_named_whole():
    matches = [("A", "B", 5, 5), ("C", "D", 5, 5), ("D", "E", 5, 5), ("B", "C", 6, 0)]
    assert warned(fit(record(*matches))) == {"UNBEATEN": ["A", "B"]}


def test_without_a_ridge_an_unbeaten_model_has_no_optimum():
    result = fit(record(("A", "B", 10, 0)), ridge=0, baseline="B")
    assert not result.converged
    assert "NOT_CONVERGED" in eh.gate(result, "A").reason


def test_a_constant_length_gap_cannot_be_told_from_the_model():
    votes = eh.Comparisons(
        ["A", "B"] * 50,
        ["B", "A"] * 50,
        [1, 0] * 45 + [0, 1] * 5,
        length_difference=[500, -500] * 50,
    )
    result = fit(votes, baseline="B")
    assert "CONTROL_DROPPED" in warned(result)
    assert eh.gate(result, "A").decision == "inconclusive"
    assert eh.gate(result, "A", allow=["CONTROL_DROPPED"]).decision == "pass"


def test_constant_and_repeated_controls_are_dropped_without_blocking_the_gate():
    columns, _ = simulate(0)
    columns |= {f"headers_{side}": np.zeros(2000) for side in "ab"}
    columns |= {f"bold_{side}": columns[f"lists_{side}"] for side in "ab"}
    result = fit(eh.Comparisons(**columns), controls=["style"], baseline="m4")
    dropped = {term.control: term.reason for term in result.summary.dropped_controls}
    assert dropped == {"headers": "constant", "bold": "redundant"}
    assert eh.gate(result, "m0").decision == "pass"


@pytest.mark.parametrize(
    ("wins", "losses", "decision"),
    [
        (100, 0, "pass"),
        (0, 100, "fail"),
        (2, 0, "inconclusive"),
        (4, 0, "inconclusive"),
        (1, 0, "inconclusive"),
    ],
)
def test_a_clean_sweep_decides_only_when_it_is_long(wins, losses, decision):
    result = fit(record(("new", "old", wins, losses)), baseline="old")
    assert eh.gate(result, "new").decision == decision


def test_sweeps_in_one_fit_are_bounded_by_the_binomial_likelihood():
    result = fit(record(("long", "old", 100, 0), ("short", "old", 2, 0)), baseline="old")
    low = np.exp(-(stats.t.ppf(0.975, 99) ** 2) / 200)
    assert result.standing("long").vs_baseline.low == pytest.approx(low, abs=1e-4)
    assert eh.gate(result, "short").decision == "inconclusive"


def test_a_sweep_on_two_prompts_is_two_prompts_of_evidence():
    votes = eh.Comparisons(["new"] * 100, ["old"] * 100, [1] * 100, prompt_id=[0, 1] * 50)
    assert eh.gate(fit(votes, baseline="old"), "new").decision == "inconclusive"


@pytest.mark.parametrize(("ties", "least_width"), [(1, 0.9), (3, 0.9), (100, 0.015)])
def test_ties_alone_never_collapse_an_interval(ties, least_width):
    result = fit(eh.Comparisons(["a"] * ties, ["b"] * ties, [0.5] * ties), baseline="b")
    rate = result.standing("a").vs_baseline
    assert rate.high - rate.low > least_width
    assert eh.gate(result, "a").decision == "inconclusive"


def test_one_vote_between_two_groups_does_not_pin_their_distance():
    a, b = ["A"] * 400 + ["C"] * 400 + ["B"], ["B"] * 400 + ["D"] * 400 + ["C"]
    rate = fit(eh.Comparisons(a, b, [1, 0] * 400 + [0.5]), baseline="D").standing("A").vs_baseline
    assert rate.low < 0.05
    assert rate.high > 0.95


def test_a_control_that_decides_every_vote_is_bounded_on_one_side():
    votes = eh.Comparisons(
        [0, 1] * 40, [1, 0] * 40, [1, 1, 0, 0] * 20, length_difference=[2, 2, -2, -2] * 20
    )
    coefficient = fit(votes).effects[0].coefficient
    assert 0 < coefficient.low < coefficient.estimate < coefficient.high


@pytest.mark.parametrize("losses", [0, 1, 2, 4, 12])
def test_a_lopsided_record_on_twenty_prompts_passes(losses):
    outcome = np.ones(200)
    outcome[np.arange(losses) * 13] = 0
    votes = eh.Comparisons(["new"] * 200, ["old"] * 200, outcome, prompt_id=np.arange(200) // 10)
    assert eh.gate(fit(votes, baseline="old", order_unknown=True), "new", at_least=0.8)


def test_near_equal_models_could_hold_any_rank():
    result = fit(record(("A", "B", 11, 9), ("B", "C", 11, 9), ("A", "C", 12, 8)))
    assert [(row.rank, row.rank_best, row.rank_worst) for row in result.leaderboard] == [
        (1, 1, 3),
        (2, 1, 3),
        (3, 1, 3),
    ]


def test_a_judge_that_fails_on_long_answers_blocks_the_gate():
    columns, _ = simulate(0, models=8)
    own = np.where(
        columns["model_a"] == "m0",
        columns["length_a"],
        (columns["model_b"] == "m0") * columns["length_b"],
    )
    columns["outcome"][own > np.quantile(own[own > 0], 0.8)] = np.nan
    result = fit(eh.Comparisons(**columns), baseline="m7")
    assert warned(result) == {"LOW_COVERAGE": ["m0"]}
    assert (
        result.abstentions
        == result.standing("m0").abstentions
        == np.isnan(columns["outcome"]).sum()
    )
    assert len(result.debiased_probabilities) == result.votes == 2000
    assert eh.gate(result, "m0").decision == "inconclusive"
    assert eh.gate(result, "m0", allow="low_coverage").decision == "pass"


def test_lengths_that_never_overlap_block_the_gate():
    random = np.random.default_rng(0)
    votes = eh.Comparisons(
        ["a"] * 300,
        ["b"] * 300,
        random.random(300) < 0.8,
        length_difference=random.normal(900, 150, 300),
    )
    assert "EXTRAPOLATED" in eh.gate(fit(votes, baseline="b"), "a").reason


def test_the_prompts_that_the_gate_asks_for_are_about_enough():
    def decide(scale):
        return eh.gate(fit(record(("a", "b", 11 * scale, 9 * scale)), baseline="b"), "a")

    needed = decide(5).prompts_needed
    assert decide(round((100 + 1.1 * needed) / 20)).decision == "pass"
    assert decide(round((100 + 0.8 * needed) / 20)).decision == "inconclusive"


def test_a_model_without_votes_has_even_odds_and_no_rank():
    result = fit(eh.Comparisons([0, 0, 0], [2, 2, 2], [1, 1, 0], num_models=3))
    assert result.model_win_rates == pytest.approx([2 / 3, 0.5, 1 / 3], abs=1e-4)
    assert [(row.model, row.HasField("rank")) for row in result.leaderboard] == [
        ("0", True),
        ("2", True),
        ("1", False),
    ]
    assert sum(row.utility.estimate for row in result.leaderboard[:2]) == pytest.approx(0, abs=1e-9)
    assert result.leaderboard[2].utility.estimate is None


def test_a_model_meeting_itself_informs_only_the_length_effect():
    result = fit(
        eh.Comparisons([0] * 4, [0] * 4, [1, 1, 1, 0], length_difference=[10] * 4), ridge=0
    )
    assert result.length_coefficient == pytest.approx(np.log(3) / 10)
    assert (result.leaderboard[0].votes, result.leaderboard[0].win_rate) == (8, 0.5)


@pytest.mark.parametrize("votes", [([], [], []), ([0], [1], [None])])
@pytest.mark.parametrize("options", [{}, {"steps": 3, "learning_rate": 0.1}, {"bootstrap": 20}])
def test_a_set_with_no_outcome_is_valid(votes, options):
    result = fit(eh.Comparisons(*votes, num_models=2), **options)
    assert result.model_win_rates.tolist() == [0.5, 0.5]
    assert result.length_coefficient == 0


def test_the_adjustments_add_up_from_raw_to_adjusted():
    columns, _ = simulate(2)
    result = fit(eh.Comparisons(**columns), controls=ALL_CONTROLS, families=FAMILIES, ridge=0)
    for row in result.leaderboard:
        as_a, as_b = columns["model_a"] == row.model, columns["model_b"] == row.model
        for rate, values in (
            (row.raw_win_rate, columns["outcome"]),
            (row.win_rate, result.debiased_probabilities),
        ):
            assert rate == pytest.approx(np.r_[values[as_a], 1 - values[as_b]].mean())
        assert row.raw_win_rate + sum(move.change for move in row.adjustments) == pytest.approx(
            row.win_rate
        )
    longest = {move.control: move.change for move in result.standing("m2").adjustments}
    assert min(longest, key=longest.get) == "length"


def test_each_category_gets_the_board_of_its_own_votes():
    columns, _ = simulate(1)
    category = np.where(
        (columns["model_a"] != "m1") & (columns["model_b"] != "m1") & (columns["prompt_id"] < 999),
        "code",
        "chat",
    )
    result = fit(eh.Comparisons(**columns, category=category), by_category=True, baseline="m2")
    alone = fit(
        eh.Comparisons(**{n: c[category == "code"] for n, c in columns.items()}), baseline="m2"
    )
    assert list(result.categories) == ["chat", "code"]
    assert list(result.categories["code"].leaderboard) == list(alone.leaderboard)


@pytest.mark.parametrize("prompt_effects", [False, True])
@pytest.mark.slow
def test_the_bootstrap_is_seeded_and_agrees_with_the_sandwich(prompt_effects):
    votes = eh.Comparisons(**against_baseline(0, prompts=150)[0])

    def error(**options):
        result = fit(votes, baseline="m0", prompt_effects=prompt_effects, **options)
        return result.standing("m2").vs_baseline.standard_error

    assert error(bootstrap=20, seed=1) == error(bootstrap=20, seed=1) != error(bootstrap=20, seed=2)
    assert error(bootstrap=300) == pytest.approx(error(), rel=0.15)


def test_a_weighted_row_counts_as_that_many_votes_in_the_bootstrap():
    votes = eh.Comparisons([0, 0], [1, 1], [1, 0], weight=[600, 400])
    error = fit(votes, baseline=1, bootstrap=300).standing(0).vs_baseline.standard_error
    assert error == pytest.approx((0.24 / 1000) ** 0.5, rel=0.15)


def test_json_keeps_zeros_and_echoes_the_defaults():
    printed = json.loads(fit(record(("a", "b", 3, 2))).to_json())
    assert (printed["votes"], printed["abstentions"], printed["warnings"]) == (5, 0, [])
    assert printed["settings"]["ridge"] == 1e-4
    assert printed["leaderboard"][0]["utility"].keys() == {
        "estimate",
        "standard_error",
        "low",
        "high",
    }
