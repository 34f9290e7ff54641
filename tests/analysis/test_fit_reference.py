"""Fits of real votes, against statsmodels and published figures."""

import pandas as pd
import pytest

import evenhand as eh
from benchmarks.alpacaeval import compare_with_published
from tests.support import ROOT, reference

VICUNA_FAMILY = {"gpt4": "o", "gpt35": "o", "claude": "a", "bard": "g", "vicuna-13b": "l"}
ALPACA, VICUNA = "alpacaeval2.parquet", "vicuna80_judges.csv"


def load(path):
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)


def assert_agrees(result, estimates, covariance):
    found = reference.parameters(result)
    assert found.keys() == set(estimates.index)
    for name, estimate in found.items():
        assert estimate.estimate == pytest.approx(estimates[name], abs=1e-6), name
        assert estimate.standard_error == pytest.approx(covariance[name][name] ** 0.5, rel=0.02), (
            name
        )


@pytest.mark.parametrize(
    ("file", "controls", "shape"),
    [
        *(
            (file, ["length"], shape)
            for file in (ALPACA, VICUNA)
            for shape in ("capped", "linear", "tanh", "relative")
        ),
        (ALPACA, [], "linear"),
        (ALPACA, ["length", "style"], "linear"),
        (VICUNA, ["position"], "linear"),
        (VICUNA, ["family"], "linear"),
        (VICUNA, ["length", "style", "position", "family"], "tanh"),
    ],
)
@pytest.mark.slow
def test_matches_statsmodels(data, file, controls, shape):
    frame = load(data / file)
    columns = reference.control_columns(frame, controls, shape, VICUNA_FAMILY)
    columns = columns.loc[:, (columns != 0).any()]
    families = VICUNA_FAMILY if "family" in controls else None
    task = eh.Fit(
        eh.read(data / file), controls=controls, length_shape=shape, families=families, ridge=0
    )
    assert_agrees(eh.run_local(task), *reference.logistic_fit(frame, columns))


def test_the_family_control_matches_statsmodels_on_alpacaeval(data):
    frame = load(data / ALPACA)
    names = {*frame.model_a, *frame.model_b, *frame.judge}
    # One judge and one opponent make kinship a property of the model, so half get another judge.
    frame["judge"] = frame.judge.where(frame.prompt_id % 2 == 0, "neutral")
    family = {name: "openai" if "gpt" in name else "other" for name in names} | {"neutral": "none"}
    columns = reference.control_columns(frame, ["family"], family=family)
    result = eh.run_local(eh.Fit(eh.read(frame), controls=["family"], families=family, ridge=0))
    assert_agrees(result, *reference.logistic_fit(frame, columns))


def test_per_judge_effects_match_statsmodels(data):
    frame, controls = load(data / VICUNA), ["length", "position", "family"]
    shared = reference.control_columns(frame, controls, "tanh", VICUNA_FAMILY)
    columns = {f"{j} {c}": shared[c] * (frame.judge == j) for j in VICUNA_FAMILY for c in controls}
    task = eh.Fit(
        eh.read(frame),
        controls=controls,
        length_shape="tanh",
        families=VICUNA_FAMILY,
        per_judge=True,
        ridge=0,
    )
    result = eh.run_local(task)
    assert_agrees(result, *reference.logistic_fit(frame, pd.DataFrame(columns)))
    assert result.length_coefficient is None


def test_unclustered_errors_and_differences_match_statsmodels(data):
    frame = load(data / VICUNA).drop(columns="prompt_id")
    columns = reference.control_columns(frame, ["length"])
    estimates, covariance = reference.logistic_fit(frame, columns, clustered=False)
    result = eh.run_local(eh.Fit(eh.read(frame), baseline="bard", ridge=0))
    assert_agrees(result, estimates, covariance)
    variance = covariance.gpt4.gpt4 + covariance.bard.bard - 2 * covariance.gpt4.bard
    rating = result.standing("gpt4").rating
    assert rating.estimate == pytest.approx(1000 + 173.7178 * (estimates.gpt4 - estimates.bard))
    assert rating.high - rating.low == pytest.approx(173.7178 * 3.92 * variance**0.5, rel=0.01)


@pytest.mark.parametrize("prompts", [20, 30])
def test_a_few_dozen_prompts_get_the_plain_sandwich(prompts):
    frame = pd.read_csv(ROOT / "examples" / "votes.csv").query("prompt_id < @prompts")
    expected = reference.logistic_fit(frame, reference.control_columns(frame, ["length"]))
    assert_agrees(eh.run_local(eh.Fit(eh.read(frame), ridge=0)), *expected)


def test_prompt_effects_come_close_to_alpacaevals_published_rates(data):
    ours = compare_with_published(data).loc["Evenhand"]
    assert ours["mean gap to published"] <= 1.0
    assert ours["Spearman with Arena Elo"] >= 0.97
    assert ours["gpt4_gamed"] < 9
    assert ours["spread of variants"] < 15


def test_the_default_shape_gives_truncated_answers_no_credit_on_alpacaeval(data):
    ours = compare_with_published(data).loc["The default"]
    figures = ours[["gpt4_gamed", "spread of variants", "Spearman with Arena Elo"]]
    assert figures.tolist() == pytest.approx([4.4, 8.6, 0.979], rel=0.01)


def test_the_gate_passes_no_model_that_people_put_clearly_lower_on_vicuna(data):
    votes, people = eh.read(data / VICUNA), eh.read(data / "vicuna80_human_votes.csv")
    clearly_lower = []
    for baseline in VICUNA_FAMILY:
        by_people = eh.run_local(eh.Fit(people, baseline=baseline, controls=[]))
        by_judges = eh.run_local(eh.Fit(votes, baseline=baseline))
        lower = [row.model for row in by_people.leaderboard if row.vs_baseline.high < 0.5]
        clearly_lower += [(model, baseline, eh.gate(by_judges, model).passed) for model in lower]
    assert len(clearly_lower) > 5
    assert [each for each in clearly_lower if each[2]] == []


def test_warnings_on_alpacaeval(data):
    votes = eh.read(data / ALPACA)
    result = eh.run_local(eh.Fit(votes, controls=["length", "position"]))
    warnings = {warning.code: warning for warning in result.warnings}
    assert warnings.keys() == {"CONTROL_DROPPED", "EXTRAPOLATED"}
    assert "position" in warnings["CONTROL_DROPPED"].message
    assert "gpt4_gamed" in warnings["EXTRAPOLATED"].models
    assert "claude-2" not in warnings["EXTRAPOLATED"].models
    gamed = result.standing("gpt4_gamed")
    assert (gamed.raw_win_rate, gamed.win_rate) == pytest.approx((0.037, 0.044), abs=1e-3)

    swinging = eh.run_local(eh.Fit(votes, steps=50, learning_rate=0.1))
    assert not swinging.converged
    assert [warning.code for warning in swinging.warnings] == ["NOT_CONVERGED"]
    assert not swinging.leaderboard[0].utility.HasField("low")
