"""Controls of the user's own, from `features=` and from files."""

import json

import numpy as np
import pandas as pd
import pytest

import evenhand as eh
from tests.support import reference
from tests.support.command import command
from tests.support.simulation import sigmoid, simulate

OWN = ["citations", "latency"]


def cited(count=1500):
    """Votes swayed by a small count and by a time in nanoseconds, and the same as a frame."""
    columns, _ = simulate(0, votes=count, per_prompt=3)
    random = np.random.default_rng(1)
    features = {
        "citations": (random.poisson(3, count) - random.poisson(3, count)) / 1e4,
        "latency": random.normal(0, 2e9, count),
    }
    logit = columns["outcome"] - 0.5 + 3e3 * features["citations"] - 2e-10 * features["latency"]
    columns["outcome"] = (random.random(count) < sigmoid(logit)).astype(float)
    return eh.Comparisons(**columns, features=features), pd.DataFrame(columns | features)


def assert_matches_statsmodels(result, frame, columns):
    """statsmodels cannot take such scales as they are, so it gets them at RMS 1."""
    scale = np.sqrt((columns**2).mean())
    expected, covariance = reference.logistic_fit(frame, columns / scale)
    found = reference.parameters(result)
    for name in expected.index:
        assert found[name].estimate * scale.get(name, 1) == pytest.approx(expected[name], abs=1e-6)
    # statsmodels also corrects for the number of parameters.
    ratio = (len(frame) - len(expected) + 1) / (len(frame) - 1)
    for name in columns:
        error = (covariance[name][name] * ratio) ** 0.5
        assert found[name].standard_error * scale[name] == pytest.approx(error, abs=1e-6)


def test_two_scales_agree_with_statsmodels_locally_and_through_the_service(client):
    votes, frame = cited()
    task = eh.Fit(votes, controls=[*OWN, "length"], ridge=0)
    columns = reference.control_columns(frame, ["length"]).join(frame[OWN])
    for result in (eh.run_local(task), client.run(task)):
        assert [effect.control for effect in result.effects] == ["length", *OWN]
        assert_matches_statsmodels(result, frame, columns)
        row = result.leaderboard[0]
        assert row.raw_win_rate + sum(m.change for m in row.adjustments) == pytest.approx(
            row.win_rate
        )


def test_each_judge_gets_its_own_coefficient():
    votes, frame = cited()
    columns = {f"{j} citations": frame.citations * (frame.judge == j) for j in ("j0", "j1", "j2")}
    result = eh.run_local(eh.Fit(votes, controls=["citations"], per_judge=True, ridge=0))
    assert_matches_statsmodels(result, frame, pd.DataFrame(columns))


def test_an_audit_measures_declared_features_and_a_files_only_when_named(tmp_path):
    votes, _ = cited()
    votes.write(tmp_path / "votes.csv")

    def measured(given, **options):
        effects = eh.run_local(eh.Audit(given, **options)).effects
        return {effect.control: effect.coefficient for effect in effects if effect.judge == "j0"}

    found = measured(votes)
    assert list(found) == ["length", "position", *OWN]
    assert found["latency"].high < 0 < found["citations"].low
    assert list(measured(eh.read(tmp_path / "votes.csv"))) == ["length", "position"]
    assert measured(eh.read(tmp_path / "votes.csv"), controls=list(found)) == found


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_features_survive_a_file(tmp_path, suffix):
    votes, _ = cited(60)
    votes.write(tmp_path / f"votes{suffix}")
    assert eh.read(tmp_path / f"votes{suffix}") == votes


def test_features_survive_arbitration_on_the_right_side(client):
    votes = eh.Comparisons(
        ["b", "a"], ["a", "b"], [1, 0], prompt_id=[0, 0], features={"links.n": [3, -3]}
    )
    frame = client.run(eh.Arbitrate(votes)).comparisons.to_pandas()
    assert frame[["model_a", "links.n_difference"]].values.tolist() == [["a", -3]]


@pytest.mark.slow
def test_the_command_takes_them_from_a_file(tmp_path):
    votes, frame = cited()
    frame = frame.assign(**{"Citations A": frame.citations + 1, "Citations B": 1, "notes_a": "x"})
    frame.rename(columns={"latency": "slower"}).to_csv(tmp_path / "votes.csv", index=False)
    flags = ["--control", "Citations,latency", "--column", "latency_difference=slower"]
    printed = json.loads(command("fit", tmp_path / "votes.csv", *flags, "--format", "json").stdout)
    expected = eh.run_local(eh.Fit(votes, controls=OWN)).effects
    assert [effect["coefficient"]["estimate"] for effect in printed["effects"]] == pytest.approx(
        [effect.coefficient.estimate for effect in expected], rel=1e-6
    )


HEADER = "model_a,model_b,outcome,"


@pytest.mark.parametrize(
    ("content", "differences"),
    [
        ("refs_a,refs_b\nx,y,1,3,1\n,,,,\ny,x,1,0,2", [2, -2]),
        ("refsA,refsB\nx,y,1,true,false\ny,x,1,no,no", [1, 0]),
        ("refs_a,refs_b,REFS DIFFERENCE\nx,y,1,3,1,2\ny,x,1,0,2,-2", [2, -2]),
        ('refs_difference\nx,y,"0,5","1.200"\ny,x,1,−2', [1200, -2]),
    ],
)
def test_ordinary_spellings_give_the_same_column(tmp_path, content, differences):
    (tmp_path / "v.csv").write_text(HEADER + content)
    assert eh.read(tmp_path / "v.csv").to_pandas().refs_difference.tolist() == differences


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("other\nx,y,1,3\ny,x,1,0", "control is 'refs'.*NAME_a and NAME_b"),
        ("refs_a\nx,y,1,3\ny,x,1,0", "v.csv: refs_a and refs_b go together"),
        ("refs_a,refs_b\nx,y,1,3,1\ny,x,1,,2", "v.csv, row 3: refs_a is empty"),
        ("refs_a,refs_b\nx,y,1,3,inf\ny,x,1,1,2", "v.csv, row 2: refs_b is inf"),
        ("refs_difference\nx,y,1,3\ny,x,1,many", "v.csv, row 3: refs_difference is 'many'"),
        (
            "refs_a,refs_b,refs_difference\nx,y,1,3,1,-2",
            "row 2: refs_difference is not refs_a minus",
        ),
        ("refs_a,refs_b\nx,y,1,3,1\ny,x,1,4,2", "refs is the constant 2"),
    ],
)
def test_a_bad_column_is_named_but_only_when_it_is_asked_for(tmp_path, content, complaint):
    (tmp_path / "v.csv").write_text(HEADER + content)
    votes = eh.read(tmp_path / "v.csv")
    assert eh.run_local(eh.Fit(votes)).votes == len(votes)
    with pytest.raises(eh.InputError, match=complaint):
        eh.run_local(eh.Fit(votes, controls=["refs"]))


def test_a_column_that_only_some_files_have_is_not_made_up():
    vote = {"model_a": "x", "model_b": "y", "outcome": 1}
    votes = eh.read([vote | {"refs_difference": 1}], pd.DataFrame([vote]))
    with pytest.raises(eh.InputError, match=r"DataFrame.* has no refs"):
        eh.Fit(votes, controls=["refs"])


@pytest.mark.parametrize(
    ("features", "complaint"),
    [
        ({"refs": [1, np.nan]}, "row 1.*refs is empty"),
        ({"refs": [-np.inf, 1]}, "row 0.*refs is -inf"),
        ({"refs": [1, "two"]}, "row 1.*refs is 'two'"),
        ({"refs": [1]}, "refs has length 1"),
        ({"Length": [1, 2]}, "cannot be called 'Length'"),
        ({"a,b": [1, 2]}, "cannot be called 'a,b'"),
        ({7: [1, 2]}, "cannot be called '7'"),
        ({"refs": [1, 2], "REFS": [1, 2]}, "too alike"),
        ([1, 2], "must be a dict"),
    ],
)
def test_bad_features_are_named(features, complaint):
    with pytest.raises(eh.InputError, match=complaint):
        eh.Comparisons([0, 1], [1, 0], [1, 0], features=features)


@pytest.mark.parametrize(
    ("column", "code", "decision"),
    [
        (np.zeros(200), "CONTROL_DROPPED", "pass"),
        (np.tile([2, -2], 100), "CONTROL_DROPPED", "inconclusive"),
        (np.tile([1, -1], 100) * np.linspace(4, 6, 200), "EXTRAPOLATED", "inconclusive"),
    ],
)
def test_they_earn_the_built_in_controls_warnings(column, code, decision):
    outcome = ([1, 0] * 9 + [0, 1]) * 10
    votes = eh.Comparisons(["n", "o"] * 100, ["o", "n"] * 100, outcome, features={"refs": column})
    result = eh.run_local(eh.Fit(votes, controls=["refs"], baseline="o"))
    ((found, message),) = [(warning.code, warning.message) for warning in result.warnings]
    assert (found, "refs" in message, eh.gate(result, "n").decision) == (code, True, decision)
    assert decision == "pass" or code in eh.gate(result, "n").reason
