"""The gate: rerun, by category, and on votes that would flatter a worse candidate."""

import numpy as np
import pytest
from scipy import special, stats

import evenhand as eh
from evenhand._core.gate.boundary import anytime_critical
from tests.support.fits import fit, record, warned
from tests.support.simulation import by_category, duel, stacked
from tests.support.unfair import UNFAIR

RATES = {"chat": 0.75, "code": 0.25, "maths": 0.75, "trivia": 0.5}


def fit_of(columns, **options):
    return fit(eh.Comparisons(**columns), baseline="old", **options)


def errors_wide(rate, result):
    """How many of the result's standard errors the interval reaches below its estimate."""
    error = result.standing("new").rating.standard_error * np.log(10) / 400
    return (special.logit(rate.estimate) - special.logit(rate.low)) / error


def test_the_known_values_of_the_boundary():
    found = [anytime_critical(n) for n in (100, 400, 2000)]
    assert found == pytest.approx([3.185, 3.038, 3.181], abs=5e-4)


def test_an_anytime_gate_counts_the_prompts_of_the_side_with_fewer():
    result = fit_of(stacked(duel(0, 0.6, 100), duel(1, 0.5, 400, "old", "other")))
    decision = eh.gate(result, "new", anytime=True, allow="BEST_OF_MANY")
    assert errors_wide(decision.vs_baseline, result) == pytest.approx(3.185, abs=5e-4)
    assert decision.anytime


@pytest.mark.parametrize(("wins", "decision"), [(29, "inconclusive"), (30, "pass")])
def test_nothing_is_decided_under_thirty_prompts(wins, decision):
    result = fit(record(("new", "old", wins, 0)), baseline="old")
    assert eh.gate(result, "new").decision == "pass"
    found = eh.gate(result, "new", anytime=True)
    assert (found.decision, found.prompts_needed) == (decision, 30 - wins)
    # The profile bound of a sweep, at the same threshold.
    low = np.exp(-(anytime_critical(wins) ** 2) / (2 * wins))
    assert found.vs_baseline.low == pytest.approx(low, abs=1e-3)


def test_the_prompts_that_an_anytime_gate_asks_for_are_about_enough():
    def decide(count, **options):
        wins = round(0.6 * count)
        return eh.gate(fit(record(("a", "b", wins, count - wins)), baseline="b"), "a", **options)

    total = 50 + decide(50, anytime=True).prompts_needed
    assert decide(total + 10, anytime=True).decision == "pass"
    assert decide(total - 15, anytime=True).decision == "inconclusive"
    assert "--anytime" in decide(50).reason
    assert "--anytime" not in decide(50, anytime=True).reason


def test_the_reason_has_the_raw_rate_against_the_baseline_beside_the_adjusted_one():
    columns = duel(0, 0.7, 200)
    raw = np.mean((columns["model_a"] == "new") == (columns["outcome"] == 1))
    decision = eh.gate(fit_of(stacked(columns, duel(1, 0.9, 50, baseline="weak"))), "new")
    assert decision.raw_rate == pytest.approx(raw)
    rates = f"{decision.vs_baseline.estimate:.1%} of the time (raw {raw:.1%}"
    assert f"{rates} in only the 800 votes between the two)" in decision.reason


@pytest.fixture(scope="module")
def categorised():
    return fit_of(by_category(0, RATES, 120), by_category=True)


def test_a_regressed_category_fails_the_gate_by_name(categorised):
    decision = eh.gate(categorised, "new")
    assert decision.vs_baseline.low > 0.5
    assert (decision.decision, decision.warnings[-1].code) == ("fail", "CATEGORY_REGRESSED")
    assert "below 50.0% in 'code'" in decision.reason
    assert [part.decision for part in decision.categories] == [
        "pass",
        "fail",
        "pass",
        "inconclusive",
    ]
    assert eh.gate(categorised, "new", by_category=False).decision == "pass"


@pytest.mark.parametrize("options", [{"category_at_least": 0.2}, {"allow": "category_regressed"}])
def test_a_lower_bar_or_a_waiver_lets_a_category_through(categorised, options):
    assert eh.gate(categorised, "new", by_category=True, **options).decision == "pass"


@pytest.mark.parametrize(
    ("anytime", "critical"),
    [(False, stats.t.ppf(1 - 0.025 / 4, 119)), (True, np.sqrt(4 / 3 * np.log(4 / 0.0125**2)))],
)
def test_categories_share_the_five_percent(categorised, anytime, critical):
    for part in eh.gate(categorised, "new", by_category=True, anytime=anytime).categories:
        found = errors_wide(part.vs_baseline, categorised.categories[part.category])
        assert found == pytest.approx(critical, abs=1e-4)


def test_a_doubt_about_a_failing_category_does_not_pass_the_whole():
    columns = by_category(0, RATES, 120)
    columns["outcome"][(columns["category"] == "code") & (columns["prompt_id"] % 5 == 0)] = np.nan
    result = fit_of(columns, by_category=True)
    assert "LOW_COVERAGE" in warned(result.categories["code"])
    assert eh.gate(result, "new", by_category=True).decision == "fail"


def test_a_category_without_the_baseline_or_the_candidate_is_listed_and_rated():
    pairs = {"both": ("new", "old"), "no new": ("other", "old"), "no old": ("new", "other")}
    parts = [duel(0, 0.7, 100, *pair) | {"category": [c] * 400} for c, pair in pairs.items()]
    result = fit_of(stacked(*parts), by_category=True)
    row = result.categories["no old"].standing("new")
    assert (row.rating.low > 1000, row.HasField("vs_baseline")) == (True, False)
    decision = eh.gate(result, "new", by_category=True)
    assert (decision.decision, "2 of 3 cannot be decided" in decision.reason) == ("pass", True)
    assert [(part.vs_baseline.estimate, part.reason) for part in decision.categories[1:]] == [
        (None, f"{name!r} has no vote with an outcome") for name in ("new", "old")
    ]


def test_options_that_would_have_no_effect_are_named(categorised):
    with pytest.raises(eh.InputError, match="with by_category off"):
        eh.gate(categorised, "new", by_category=False, category_at_least=0.4)
    unused = {"length_shape": "tanh", "seed": 1, "per_judge": True}
    result = fit_of(duel(0, 0.6, 30), controls=[], **unused)
    assert {(w.code, w.message.split()[2]) for w in result.warnings} == {
        ("OPTION_UNUSED", name) for name in unused
    }
    with pytest.raises(eh.InputError, match="needs a fit with categories"):
        eh.gate(result, "new", by_category=True)


def test_a_gate_through_the_service_decides_as_a_local_one(client):
    sets = [by_category(0, RATES, 60), *(make(0) for make in UNFAIR)]
    for columns in sets:
        by = {"by_category": "category" in columns}
        task = eh.Fit(eh.Comparisons(**columns), baseline="old", **by)
        remote, local = client.run(task), eh.run_local(task)
        for anytime in (False, True):
            expected = eh.gate(local, "new", anytime=anytime, **by)
            assert eh.gate(remote, "new", anytime=anytime, **by) == expected


@pytest.mark.parametrize("make", UNFAIR)
def test_votes_that_flatter_a_worse_candidate_do_not_pass_it(make):
    # The first seed on which, left alone, the fault would get the candidate through.
    results = (fit_of(make(seed)) for seed in range(20))
    result = next(r for r in results if eh.gate(r, "new", allow=UNFAIR[make].split()))
    decision = eh.gate(result, "new")
    assert decision.decision == "inconclusive"
    assert {*decision.blocked_by} == {*UNFAIR[make].split()}


def test_votes_that_are_uneven_by_chance_still_pass():
    others = duel(1, 0.65, 300, baseline="ref"), duel(2, 0.5, 300, "old", "ref")
    columns = stacked(duel(0, 0.65, 300, position=0.3), *others)
    columns["weight"] = np.random.default_rng(0).integers(0, 4, 3600)
    columns["outcome"][::25] = np.nan
    result = fit_of(columns)
    assert "balanced" in [check.name for check in eh.gate(result, "new").checks]
    assert (eh.gate(result, "new").decision, warned(result)) == ("pass", {})


def test_single_votes_without_prompt_ids_are_not_taken_for_repeats():
    columns = {name: column[::4] for name, column in duel(0, 0.6, 3000).items()}
    few = {name: columns[name] // 40 for name in ("length_a", "length_b")}
    alike = few | {"length_b": few["length_a"] + np.random.default_rng(0).integers(-3, 4, 3000)}
    for lengths in ({}, few, alike):
        assert warned(fit_of(columns | lengths | {"prompt_id": None})) == {}


def test_repeats_that_could_not_change_the_decision_only_warn():
    result = fit_of(duel(0, 0.85, 300) | {"prompt_id": None})
    assert (list(warned(result)), eh.gate(result, "new").decision) == (["REPEATED_VOTES"], "pass")


@pytest.mark.parametrize("fault", ["truncated", "unjudged", "small"])
def test_a_lost_category_that_cannot_be_measured_holds_the_whole_back(fault):
    columns = by_category(0, {"chat": 0.8}, 400)
    lost = duel(1, 0.5, 25, first_prompt=400) | {"category": np.full(100, "code")}
    lost["outcome"] = np.where(lost["model_a"] == "new", 0.0, 1.0)
    if fault == "truncated":
        for side in "ab":
            lost[f"length_{side}"][lost[f"model_{side}"] == "new"] = 30
    if fault == "unjudged":
        lost["outcome"][:] = np.nan
    result = fit_of(stacked(columns, lost), by_category=True)
    options = {"by_category": True, "anytime": fault == "small"}
    decision = eh.gate(result, "new", **options)
    assert (decision.decision, "in 'code'" in decision.reason) == ("inconclusive", True)
    assert eh.gate(result, "new", allow="CATEGORY_REGRESSED", **options).decision == "pass"


def test_a_candidate_that_is_always_first_passes_only_if_the_order_is_unknown_or_waived():
    votes = {"model_a": ["new"] * 50, "model_b": ["old"] * 50, "outcome": [1] * 45 + [0] * 5}
    stopped = eh.gate(fit_of(votes), "new")
    assert (stopped.blocked_by, "--order-unknown" in stopped.reason) == (["ONE_SIDED_ORDER"], True)
    assert eh.gate(fit_of(votes), "new", allow="ONE_SIDED_ORDER")
    assert eh.gate(fit_of(votes, order_unknown=True), "new")
    assert eh.gate(fit_of(votes | {"order_known": [False] * 50}), "new")


def test_a_weight_counts_in_every_warning_as_repeated_rows_do():
    columns = {
        "model_a": np.array(["new"] * 6),
        "model_b": np.array(["old"] * 5 + ["new"]),
        "outcome": np.array([1, 0, np.nan, 1, 0, 1]),
        "length_difference": np.array([100, 120, 100, 3000, -3000, 90]),
    }
    weight = np.array([4000, 3000, 2000, 1, 1, 7])
    repeated = fit_of({name: np.repeat(column, weight) for name, column in columns.items()})
    assert warned(repeated).keys() == {"EXTRAPOLATED", "LOW_COVERAGE", "SELF_BATTLES"}
    assert list(fit_of(columns | {"weight": weight}).warnings) == list(repeated.warnings)


def test_a_changed_judge_is_seen_in_a_file_an_audit_and_after_arbitration(tmp_path):
    columns = stacked(duel(0, 0.8, 60), duel(1, 0.5, 60, "other"))
    columns["judge_fingerprint"] = np.repeat(["aaaa", "bbbb"], 240)
    eh.Comparisons(**columns).write(tmp_path / "votes.jsonl")
    votes = eh.read(tmp_path / "votes.jsonl")
    verdicts = eh.run_local(eh.Arbitrate(votes))
    for result in (eh.run_local(eh.Audit(votes)), verdicts):
        assert "MIXED_JUDGE" in warned(result)
    for given in (votes, verdicts.comparisons):
        result = fit(given, baseline="old")
        assert eh.gate(result, "new").decision == "inconclusive"
        assert eh.gate(result, "new", allow="MIXED_JUDGE").decision == "pass"


def test_judges_with_one_known_set_up_each_are_not_mixed(tmp_path):
    columns = duel(0, 0.7, 60)
    votes = eh.Comparisons(**columns, judge_fingerprint=np.char.add(columns["judge"], "-set-up"))
    assert warned(fit(eh.Comparisons.concat([votes, eh.Comparisons(**columns)]))) == {}
    for name, rate in (("new", 0.8), ("old", 0.5)):
        eh.Comparisons(**duel(0, rate, 99, name, "ref") | {"judge": None}).write(
            tmp_path / f"{name}.csv"
        )
    assert warned(fit(eh.read(*tmp_path.glob("*.csv")), baseline="old")) == {}


@pytest.mark.parametrize("newcomers", [[("x", "r", 1, 0)], [("x", "p", 0, 1), ("y", "x", 0, 2)]])
@pytest.mark.parametrize("options", [{}, {"bootstrap": 200}])
def test_a_newcomer_leaves_the_others_alone(newcomers, options):
    matches = [("p", "q", 130, 70), ("p", "r", 155, 45), ("q", "r", 130, 70)]
    before, after = fit(record(*matches), **options), fit(record(*matches, *newcomers), **options)
    for name in "pqr":
        one, other = before.standing(name).rating, after.standing(name).rating
        assert (other.estimate, other.low, other.high) == pytest.approx(
            (one.estimate, one.low, one.high), abs=4 if options else 0.02
        )
    assert {row.model for row in after.leaderboard if row.provisional} == {m[0] for m in newcomers}
    assert "provisional" in repr(after)
    assert "provisional" not in repr(before)


def test_a_control_that_rests_on_self_battles_blocks_the_gate():
    votes = record(("new", "old", 80, 20), ("old", "old", 50, 50), order_known=True)
    result = fit(votes, controls=["position"], baseline="old")
    (warning,) = result.warnings
    assert (warning.code, warning.controls) == ("SELF_BATTLES", ["position"])
    assert "In 100 votes" in warning.message
    assert "position control was measured only on those votes" in warning.message
    assert eh.gate(result, "new").decision == "inconclusive"
    assert eh.gate(result, "new", allow="SELF_BATTLES").decision == "pass"
    both_orders = eh.Comparisons.concat([votes, record(("old", "new", 20, 80), order_known=True)])
    assert (
        eh.gate(fit(both_orders, controls=["position"], baseline="old"), "new").decision == "pass"
    )
