"""Votes, tasks and results behave as values."""

import copy
import inspect
import json
import pickle

import numpy as np
import pytest
import torch
from google.protobuf.json_format import MessageToDict

import evenhand as eh
from evenhand._core.tasks.kinds import KINDS
from evenhand._core.tasks.options import declared
from evenhand.v1 import results_pb2, tasks_pb2
from tests.support import ROOT
from tests.support.command import command
from tests.support.simulation import FAMILIES, simulate


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_votes_do_not_change_with_the_callers_arrays(kind):
    a, b = kind(np.zeros(4, np.int32)), kind(np.ones(4, np.int32))
    outcome, own = kind(np.array([1.0, 1, 1, 0])), kind(np.array([1.0, 2, 3, 4]))
    votes = eh.Comparisons(a, b, outcome, length_difference=own, features={"own": own})
    before, controls = copy.deepcopy(votes), ["own"]
    task = eh.Fit(votes, controls=controls)
    for array in (a, b, outcome, own):
        array[:] = 0
    controls.clear()
    frame = votes.to_pandas()
    frame.iloc[:, 2] = 0.5
    assert eh.run_local(task).summary == eh.run_local(eh.Fit(before, controls=["own"])).summary
    assert votes == before != eh.Comparisons(a, b, outcome)


def test_an_option_set_afterwards_is_not_ignored():
    task = eh.Fit(eh.Comparisons([0], [1], [1]))
    task.ridge = 2
    assert eh.run_local(task).summary.settings.ridge == 2


def test_joined_parts_equal_the_whole():
    columns, _ = simulate(0, votes=300, models=8, per_prompt=2)
    columns["prompt_id"] = np.char.add("p", columns["prompt_id"].astype(str))
    cuts = (slice(0, 3), slice(3, 3), slice(3, 101), slice(101, None))
    parts = [eh.Comparisons(**{name: c[cut] for name, c in columns.items()}) for cut in cuts]
    assert len(parts[0].models) < 8
    assert eh.Comparisons.concat(parts) == eh.Comparisons(**columns)


def test_columns_that_only_some_sets_have_get_their_natural_values():
    full = {"weight": [2], "judge": ["j"], "category": ["c"], "order_known": [False]}
    joined = eh.Comparisons.concat(
        [
            eh.Comparisons(["x"], ["y"], [1], length_a=[5], length_b=[3], prompt_id=[7], **full),
            eh.Comparisons(["z", "z"], ["x", "x"], [0, None], length_difference=[4, 1]),
            eh.Comparisons(["y"], ["z"], [1], length_difference=[0], prompt_id=["7"]),
        ]
    )
    assert joined.to_pandas().drop(columns="outcome").to_dict("list") == {
        "model_a": ["x", "z", "z", "y"],
        "model_b": ["y", "x", "x", "z"],
        "length_difference": [2, 4, 1, 0],
        "prompt_id": ["7", "(vote 1)", "(vote 2)", "7"],
        "judge": ["j", "(none)", "(none)", "(none)"],
        "category": ["c", "(none)", "(none)", "(none)"],
        "weight": [2, 1, 1, 1],
        "order_known": [False, True, True, True],
    }


def test_a_bias_that_only_some_sets_measure_is_never_left_in_by_default():
    measured = eh.Comparisons([0], [1], [1], length_difference=[3], features={"own": [1]})
    joined = eh.Comparisons.concat([measured, eh.Comparisons([1], [2], [0])])
    for votes in (joined, eh.Comparisons.concat([joined, measured])):
        for controls, name in ((None, "length"), (["own"], "own")):
            with pytest.raises(eh.InputError, match=f"set 1 .* the {name} control"):
                eh.Fit(votes, controls=controls)
    assert eh.run_local(eh.Fit(joined, controls=[])).models == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        (eh.Comparisons([0], [1], [1]), "name them in all"),
        (eh.Comparisons(["X"], ["y"], [1]), "differ only in letter case"),
        ("votes.csv", "list of at least one Comparisons"),
    ],
)
def test_sets_that_cannot_be_matched_are_refused(other, complaint):
    with pytest.raises(eh.InputError, match=complaint):
        eh.Comparisons.concat([eh.Comparisons(["x"], ["y"], [1]), other])


@pytest.fixture(scope="module")
def results():
    votes = eh.Comparisons(**simulate(0, votes=600, per_prompt=30)[0], category=["a", "b"] * 300)
    fit = eh.Fit(votes, baseline="m4", by_category=True)
    return [eh.run_local(t) for t in (fit, eh.Audit(votes, families=FAMILIES), eh.Arbitrate(votes))]


def test_results_load_again_from_their_json(results):
    for result in results:
        assert type(result).from_json(result.to_json()).summary == result.summary
    loaded = eh.FitResult.from_json(json.dumps({"result": json.loads(results[0].to_json())}))
    assert eh.gate(loaded, "m0") == eh.gate(results[0], "m0")
    with pytest.raises(eh.InputError, match="came from JSON"):
        _ = eh.ArbitrationResult.from_json(results[2].to_json()).verdicts


@pytest.mark.slow
def test_the_commands_json_brings_its_verdicts_back():
    path = ROOT / "examples" / "votes.csv"
    loaded = eh.ArbitrationResult.from_json(command("arbitrate", path, "--format", "json").stdout)
    assert loaded.verdicts == eh.run_local(eh.Arbitrate(eh.read(path))).verdicts


def test_other_json_is_no_fit(results):
    later = json.dumps(json.loads(results[0].to_json()) | {"telepathy": 1})
    for text in ("", "[]", "{}", '{"result": 3}', "fit.json", results[1].to_json(), later):
        with pytest.raises(eh.InputError, match="JSON"):
            eh.FitResult.from_json(text)


def test_an_unknown_figure_is_none(results):
    votes = eh.Comparisons([0, 0, 2, 2], [1, 1, 3, 3], [1, 0, 1, 0], num_models=5)
    result = eh.run_local(eh.Fit(votes, baseline=0))
    for rate in (result.standing(2).vs_baseline, eh.gate(result, 2).vs_baseline):
        assert (rate.estimate, rate.low, rate.high, rate.standard_error) == (None,) * 4
    assert (result.standing(4).rank, result.leaderboard[-1].utility.estimate) == (None, None)
    assert result.standing(0).utility.estimate == pytest.approx(0)
    by_descent = eh.run_local(eh.Fit(votes, steps=1, learning_rate=1)).standing(0).utility
    assert (by_descent.estimate, by_descent.low) == (0, None)
    assert results[1].judges[0].gold_accuracy is None


def test_rows_still_serve_as_messages(results):
    whole = results_pb2.FitSummary(leaderboard=results[0].leaderboard)
    assert whole.leaderboard == results[0].summary.leaderboard
    assert type(eh.gate(results[0], "m0", by_category=True).message) is results_pb2.GateDecision
    no_baseline = eh.run_local(eh.Fit(eh.Comparisons([0, 0], [1, 1], [1, 0])))
    row, message = no_baseline.leaderboard[0], no_baseline.summary.leaderboard[0]
    assert not isinstance(row, results_pb2.Standing)
    results_pb2.Standing().CopyFrom(row.message)
    assert row == message == pickle.loads(pickle.dumps(row)) == copy.deepcopy(row)
    assert (MessageToDict(row), str(row)) == (MessageToDict(message), str(message))
    assert results_pb2.Standing.FromString(row.SerializeToString()) == row
    assert ("rating" in row, row.vs_baseline.HasField("low")) == (True, False)


@pytest.mark.parametrize("task", [eh.Fit, eh.Audit, eh.Arbitrate])
def test_the_protos_the_sdk_and_the_command_have_the_same_options(task):
    names = set(declared(KINDS[task.__name__.lower()].options))
    message = getattr(tasks_pb2, f"{task.__name__}Task")
    assert names == set(message.DESCRIPTOR.fields_by_name)
    assert names == set(inspect.signature(task).parameters) - {"votes"}
    usage = command(task.__name__.lower(), "--help").stdout
    assert all(
        f"--{name.replace('_', '-').replace('controls', 'control')}" in usage for name in names
    )
