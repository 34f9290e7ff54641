"""Pinned fits: old scores stay, new ones are honest, and drift is caught."""

import json

import numpy as np
import pytest
import statsmodels.api as sm

import evenhand as eh
from tests.support import unfair
from tests.support.command import command
from tests.support.simulation import FAMILIES, by_category, duel, meetings, simulate, stacked

OLD = [0, 1, 2, 3]
UTILITY = np.array([0, 0.8, -0.4, 0.2, 0, 0, 0, 0, 0.6, -0.3])
EARLIER = meetings(0, OLD, OLD, UTILITY, 400)
LATER = meetings(1, [8, 9], OLD, UTILITY, 400)


def fit(*parts, **options):
    return eh.run_local(eh.Fit(eh.Comparisons(**stacked(*parts)), **options))


def codes(result):
    return [warning.code for warning in result.warnings]


def without_ranks(result, model):
    row = next(r for r in json.loads(result.to_json())["leaderboard"] if r["model"] == model)
    return {name: row[name] for name in row if not name.startswith(("rank", "pinned"))}


@pytest.mark.parametrize("given", [[EARLIER, LATER], [LATER, EARLIER], [LATER]])
@pytest.mark.parametrize(
    "options",
    [{}, {"baseline": "m0"}, {"length_shape": "tanh", "controls": ["length", "position"]}],
)
def test_only_ranks_move(given, options):
    pin = eh.FitResult.from_json(fit(EARLIER, **options).to_json())
    result = fit(*given, pin=pin)
    for model in pin.models:
        assert without_ranks(result, model) == without_ranks(pin, model)
    assert list(result.effects) == list(pin.effects)
    assert result.summary.settings == pin.summary.settings
    assert [row.model for row in result.leaderboard][:2] == ["m1", "m8"]
    assert [row.rank for row in result.leaderboard] == [1, 2, 3, 4, 5, 6]
    assert [row.model for row in result.leaderboard if not row.pinned] == ["m8", "m9"]
    assert all(row.rank_best <= row.rank <= row.rank_worst for row in result.leaderboard)
    assert codes(result) == []


def test_a_new_model_is_as_statsmodels_has_it_plus_the_pins_error():
    def design(part, models):
        sides = [(part["model_a"] == f"m{m}") * 1.0 - (part["model_b"] == f"m{m}") for m in models]
        return np.column_stack([*sides, part["length_a"] - part["length_b"]])

    def glm(part, x, offset=None):
        model = sm.GLM(part["outcome"], x, sm.families.Binomial(), offset=offset)
        return model.fit(cov_type="cluster", cov_kwds={"groups": part["prompt_id"]})

    old, x_old = glm(EARLIER, design(EARLIER, OLD[1:])), design(LATER, OLD[1:])

    def new(parameters):
        return glm(LATER, design(LATER, [8, 9])[:, :2], x_old @ parameters)

    # How the new utilities follow each pinned parameter, by finite differences.
    steps = np.diag(old.bse / 100)
    slopes = np.array([new(old.params + step).params - new(old.params).params for step in steps])
    slopes = slopes.T / steps.diagonal()
    variances = np.diag(new(old.params).cov_params() + slopes @ old.cov_params() @ slopes.T)

    result = fit(LATER, pin=fit(EARLIER, baseline="m0", length_shape="linear"))
    ratings = [result.standing(model).rating for model in ("m8", "m9")]
    per_point = np.log(10) / 400
    gaps = [(rating.estimate - 1000) * per_point for rating in ratings]
    assert gaps == pytest.approx(new(old.params).params, abs=1e-5)
    errors = [rating.standard_error * per_point for rating in ratings]
    assert errors == pytest.approx(np.sqrt(variances), rel=5e-3)


def test_without_its_covariance_a_pin_gives_wider_intervals():
    pin = fit(EARLIER, baseline="m0")
    exact = fit(LATER, pin=pin).standing("m8").rating
    pin.summary.basis.ClearField("covariance")
    bounded = fit(LATER, pin=pin).standing("m8").rating
    assert bounded.estimate == exact.estimate
    assert exact.standard_error < bounded.standard_error < 1.5 * exact.standard_error


def test_the_length_scale_is_held():
    longer = LATER | {side: 3 * LATER[side] for side in ("length_a", "length_b")}
    pin = fit(EARLIER, length_shape="tanh")
    delta = EARLIER["length_a"] - EARLIER["length_b"]
    assert pin.summary.basis.length_scale == pytest.approx(np.sqrt(np.mean(delta**2)))
    assert fit(longer, pin=pin).summary.basis.length_scale == pin.summary.basis.length_scale
    pin.summary.ClearField("basis")
    with pytest.raises(eh.InputError, match="lacks its length scale"):
        fit(LATER, pin=pin)


def test_another_baseline_gets_the_interval_that_the_pin_would_have_given():
    direct, pin = (
        fit(EARLIER, baseline="m2").standing("m1").vs_baseline,
        fit(EARLIER, baseline="m0"),
    )
    moved = fit(LATER, pin=pin, baseline="m2").standing("m1").vs_baseline
    assert (moved.low, moved.high) == pytest.approx((direct.low, direct.high), abs=1e-5)
    one_way = fit(LATER, pin=pin, baseline="m8").standing("m1").vs_baseline
    other_way = fit(LATER, pin=pin, baseline="m1").standing("m8").vs_baseline
    assert (one_way.low, one_way.high) == pytest.approx((1 - other_way.high, 1 - other_way.low))


def test_a_pinned_result_can_be_pinned_and_its_votes_are_known_again():
    second = fit(EARLIER, LATER, pin=fit(EARLIER, baseline="m0"))
    third = fit(EARLIER, LATER, meetings(2, [4], [8, 9], UTILITY, 300), pin=second)
    assert without_ranks(third, "m8") == without_ranks(second, "m8")
    assert (third.standing("m4").pinned, codes(third)) == (False, [])
    worse = meetings(3, [8], OLD, UTILITY - (np.arange(10) == 8), 150, first_prompt=400)
    assert codes(fit(EARLIER, LATER, worse, pin=second)) == ["DRIFT"]
    # In another order the pin's own votes are not told apart, and dilute the test.
    assert codes(fit(worse, EARLIER, LATER, pin=second)) == []


@pytest.mark.parametrize(
    ("later", "named"),
    [
        (meetings(1, [8, 9], OLD, UTILITY, 600, 0.002), "the length bias"),
        (meetings(1, [1], OLD, UTILITY * (np.arange(10) != 1), 200), "the strength of 'm1'"),
        (meetings(1, OLD, OLD, UTILITY / 4, 200), "how far apart"),
    ],
)
def test_drift_is_named_and_holds_the_gate(later, named):
    result = fit(EARLIER, later, pin=fit(EARLIER, baseline="m0"))
    (warning,) = result.warnings
    assert (warning.code, named in warning.message) == ("DRIFT", True)
    assert eh.gate(result, "m1").decision == "inconclusive"
    assert eh.gate(result, "m1", allow=["DRIFT"]).decision == "pass"
    assert eh.gate(fit(EARLIER, later, pin=result), "m1").decision == "inconclusive"


def test_a_pinned_pass_falls_when_the_votes_with_nothing_pinned_contradict_it():
    result = fit(EARLIER, LATER, pin=fit(EARLIER, baseline="m0"))
    evidence = next(each for each in result.summary.gate_evidence if each.model == "m1")
    (reading,) = (each for each in evidence.readings if each.check == "nothing pinned")
    free = fit(EARLIER, LATER, baseline="m0").standing("m1").vs_baseline
    assert reading.vs_baseline.estimate == pytest.approx(free.estimate, abs=1e-3)
    assert eh.gate(result, "m1").decision == "pass"
    reading.vs_baseline.low, reading.weak = 0.45, False
    assert "with no model's score pinned" in eh.gate(result, "m1").reason


@pytest.mark.parametrize(
    "make", [unfair.abstentions_hidden_in_weights, unfair.the_judge_changed_between_models]
)
@pytest.mark.parametrize("baseline", ["old", None])
def test_a_pin_launders_no_fault(make, baseline):
    pin = fit(make(0), baseline=baseline)
    result = fit(duel(0, 0.5, 50, "third"), pin=pin, baseline="old")
    assert eh.gate(result, "new").decision == "inconclusive"


def test_a_bias_that_the_pin_never_saw_holds_the_gate():
    pin = fit(EARLIER | {"length_b": EARLIER["length_a"]}, baseline="m0")
    assert "CONTROL_DROPPED" in eh.gate(fit(LATER, pin=pin), "m8").reason


def test_newcomers_that_are_unbeaten_or_apart():
    def votes(a, b, outcomes):
        lengths = {"length_a": np.ones(len(outcomes)), "length_b": np.ones(len(outcomes))}
        sides = {"model_a": [a] * len(outcomes), "model_b": [b] * len(outcomes)}
        return sides | lengths | {"outcome": outcomes, "prompt_id": np.arange(len(outcomes))}

    parts = (
        votes("sure", "m2", [1] * 100),
        votes("lucky", "m2", [1, 1]),
        votes("x", "y", [0, 1] * 9),
    )
    result = fit(*parts, pin=fit(EARLIER, baseline="m0"), order_unknown=True)
    decisions = [eh.gate(result, model).decision for model in ("sure", "lucky", "x")]
    assert decisions == ["pass", "inconclusive", "inconclusive"]
    assert [row.model for row in result.leaderboard if row.provisional] == ["sure", "lucky"]
    assert result.standing("x").vs_baseline.estimate is None
    # A provisional score is not worth keeping, so it is fitted again.
    later = fit(votes("lucky", "m2", [0, 1] * 50), pin=result).standing("lucky")
    assert later.rating.estimate == pytest.approx(result.standing("m2").rating.estimate, abs=0.1)


def test_each_judge_keeps_its_coefficients():
    columns = simulate(0, 6000)[0]
    options = {"per_judge": True, "controls": ["length", "family"], "families": FAMILIES}
    is_new = (columns["model_a"] == "m4") | (columns["model_b"] == "m4")
    pin = fit({name: column[~is_new] for name, column in columns.items()}, **options)
    rest = {name: column[is_new & (columns["judge"] == "j1")] for name, column in columns.items()}
    result = fit(rest, pin=pin, bootstrap=30)
    assert sorted(map(str, result.effects)) == sorted(map(str, pin.effects))
    with pytest.raises(eh.InputError, match="no coefficients for the judge 'j7'"):
        fit(rest | {"judge": np.full(len(rest["judge"]), "j7")}, pin=pin)


def test_categories_are_pinned_and_their_drift_holds_the_gate():
    earlier = by_category(0, {"code": 0.75, "maths": 0.75}, 200)
    pin = fit(earlier, baseline="old", by_category=True)
    worse = duel(5, 0.2, 60, first_prompt=900) | {"category": np.full(240, "code")}
    better = duel(6, 0.99, 60, first_prompt=990) | {"category": np.full(240, "prose")}
    result = fit(worse, better, pin=pin, by_category=True)
    assert list(result.categories) == ["code", "prose", "maths"]
    for name, board in pin.categories.items():
        assert without_ranks(result.categories[name], "new") == without_ranks(board, "new")
    assert "DRIFT" in codes(result.categories["code"])
    assert eh.gate(result, "new", by_category=True).decision == "inconclusive"


def test_a_category_pinned_undecided_cannot_hide_a_later_regression():
    earlier = stacked(
        by_category(0, {"chat": 0.9}, 300),
        duel(3, 0.4, 12, first_prompt=500) | {"category": np.full(48, "code")},
    )
    later = duel(4, 0.3, 300, first_prompt=900) | {"category": np.full(1200, "code")}
    pin = fit(earlier, baseline="old", by_category=True)
    assert eh.gate(pin, "new", by_category=True).decision == "pass"
    result = fit(earlier, later, pin=pin, by_category=True)
    decision = eh.gate(result, "new", by_category=True, allow="DRIFT")
    assert (decision.decision, "in 'code'" in decision.reason) == ("inconclusive", True)


def test_a_pinned_model_does_not_pass_checks_whose_votes_are_missing():
    pin = fit(EARLIER, baseline="m0")
    assert (
        "the pinned result was fitted" in eh.gate(fit(LATER, pin=pin, baseline="m2"), "m1").reason
    )
    assert eh.gate(fit(EARLIER, LATER, pin=pin, baseline="m2"), "m1").decision == "pass"
    later = LATER | {"category": np.full(len(LATER["outcome"]), "chat")}
    decision = eh.gate(fit(later, pin=pin, by_category=True), "m1", by_category=True)
    assert (decision.decision, "the pinned result was fitted" in decision.reason) == (
        "inconclusive",
        True,
    )


def test_a_pin_without_length_takes_votes_with_lengths_only_if_told_to():
    pin = fit(EARLIER, controls=[])
    with pytest.raises(eh.InputError, match="does not control for length"):
        fit(LATER, pin=pin)
    assert not fit(LATER, pin=pin, controls=[]).effects


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"controls": []}, "controls is not as in the pin"),
        ({"length_shape": "tanh"}, "length_shape is not as in the pin"),
        ({"per_judge": True}, "per_judge is not as in the pin"),
        ({"prompt_effects": True, "baseline": "m0"}, "does not take prompt_effects"),
        ({"steps": 3, "learning_rate": 0.1}, "does not take steps"),
        ({"pin": 5}, "give a FitResult"),
        ({"pin": "absent.json"}, "cannot be read"),
        ({"pin": __file__}, "not JSON"),
    ],
)
def test_what_a_pin_does_not_allow_is_refused_by_name(options, message):
    with pytest.raises(eh.InputError, match=message):
        fit(LATER, **{"pin": fit(EARLIER)} | options)


def test_votes_that_are_not_about_the_pin_are_refused():
    pin = fit(EARLIER)
    with pytest.raises(eh.InputError, match="none of the pin's models"):
        fit(duel(0, 0.5, 10), pin=pin)
    with pytest.raises(eh.InputError, match="letter case"):
        fit(duel(0, 0.5, 10, "M1", "m0"), pin=pin)
    del pin.summary.basis.covariance[-1]
    with pytest.raises(eh.InputError, match="are not consistent"):
        fit(LATER, pin=pin)


@pytest.mark.slow
def test_the_published_score_stays_through_the_command(data, service, tmp_path):
    before, after = (data / "cases" / f"{name}.csv" for name in ("before", "after"))
    pin, server = tmp_path / "pin.json", ("--server", service.address)
    pin.write_text(command("fit", before, "--baseline", "base", "--format", "json", *server).stdout)
    assert "53.6%" in command("fit", after, "--baseline", "base", *server).stdout
    done = command("gate", after, "--pin", pin, "--candidate", "m1", *server)
    assert "60.2%" in done.stdout
    assert (done.returncode, "DRIFT" in done.stdout) == (3, True)
