"""Fits of more models than a dense covariance would hold, as a user makes them."""

import json
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np
import pytest
from typer.testing import CliRunner

import evenhand as eh
from evenhand._cli import app
from evenhand._core.gate.objections import MOST_EXACT_MODELS
from evenhand_server.limits import Limits
from evenhand_server.stats.model.design import MOST_DENSE_MODELS
from tests.support.graphs import on_graph

MODELS = 6000


@pytest.fixture(scope="module")
def votes():
    return eh.Comparisons(**on_graph("well mixed", 0, MODELS, 200_000)[0])


def test_intervals_cover_the_truth():
    columns, utility = on_graph("well mixed", 1, MODELS, 400_000)
    result = eh.run_local(eh.Fit(eh.Comparisons(**columns)))
    truth = utility - utility.mean()
    covered = [r.utility.low < truth[int(r.model)] < r.utility.high for r in result.leaderboard]
    assert 0.93 < np.mean(covered) < 0.97
    assert not result.summary.basis.covariance


def test_a_gate_near_its_bar_needs_the_exact_interval(votes, tmp_path):
    assert MOST_EXACT_MODELS == MOST_DENSE_MODELS
    task = eh.Fit(votes, baseline=0)
    result = eh.run_local(task)
    low = result.standing(7).vs_baseline.low
    gate = partial(eh.gate, candidate=7, allow=["BEST_OF_MANY"])
    assert gate(result, at_least=low / 2).decision == "pass"
    near = gate(result, at_least=0.99 * low)
    assert (near.decision, "exact='7'" in near.reason) == ("inconclusive", True)
    assert gate(eh.run_local(replace(task, exact=7)), at_least=0.99 * low).decision == "pass"

    votes.write(tmp_path / "votes.parquet")
    flags = ["--candidate", "7", "--baseline", "0", "--at-least", str(0.99 * low), "--format=json"]
    flags += ["--allow", "BEST_OF_MANY"]
    done = CliRunner().invoke(app, ["gate", str(tmp_path / "votes.parquet"), *flags])
    assert json.loads(done.stdout)["decision"] == "pass"


def swept_in_a_category(models, directly):
    """Model 1 wins 'chat' and loses all of 'safety', among many models with a few votes each."""
    others = np.repeat(np.arange(3, models), 2)
    rows = [(model, 0, model % 2, part) for model, part in zip(others, cycle(["chat", "safety"]))]
    rows += [(1, 0, n % 10 < 7, "chat") for n in range(1000)]
    rows += [(1, 0 if directly else 2, 0, "safety")] * 60
    rows += [(2, 0, n % 2, "safety") for n in range(100)]
    a, b, y, category = map(np.array, zip(*rows, strict=True))
    return eh.Comparisons(a, b, y.astype(float), category=category, order_known=[False] * len(a))


@pytest.mark.parametrize(
    ("models", "is_pinned", "directly"),
    [(30, False, True), (30, False, False), (30, True, True), (MODELS, False, False)],
)
def test_a_sweep_too_costly_to_profile_never_passes(models, is_pinned, directly, monkeypatch):
    monkeypatch.setattr("evenhand_server.stats.intervals.budget.BUDGET", 0)
    task = eh.Fit(swept_in_a_category(models, directly), baseline=0, by_category=True)
    if is_pinned:
        earlier = eh.Comparisons([2] * 100, [0] * 100, [0, 1] * 50, category=["safety"] * 100)
        task = replace(task, pin=eh.run_local(eh.Fit(earlier, baseline=0, by_category=True)))
    unsure = eh.gate(eh.run_local(task), 1, by_category=True)
    assert (unsure.decision, "exact='1'" in unsure.reason) == ("inconclusive", True)
    sure = eh.gate(eh.run_local(replace(task, exact=1)), 1, by_category=True)
    assert (sure.decision, sure.categories[1].decision) == ("fail", "fail")


@pytest.mark.parametrize("options", [{"bootstrap": 20}, {"steps": 0, "learning_rate": 0.1}])
def test_what_needs_a_dense_matrix_is_refused_by_name(votes, options):
    with pytest.raises(eh.InputError, match=f"with {next(iter(options))}.*MAX_DENSE_MODELS"):
        eh.run_local(eh.Fit(votes, **options))


def test_the_limit_on_dense_models_follows_a_small_limit_on_models(votes, monkeypatch):
    monkeypatch.setenv("EVENHAND_MAX_MODELS", str(MODELS))
    assert Limits.load().max_dense_models == MODELS
    monkeypatch.setenv("EVENHAND_MAX_MODELS", "200000")
    assert Limits.load().max_dense_models == MOST_DENSE_MODELS
    monkeypatch.setenv("EVENHAND_MAX_MODELS", str(MODELS - 1))
    with pytest.raises(eh.InputError, match="MAX_MODELS"):
        eh.run_local(eh.Fit(votes))


@pytest.mark.parametrize("count", [0, 3])
def test_very_many_models_with_hardly_any_votes(count):
    votes = eh.Comparisons([0] * count, [1] * count, [1, 0, 1][:count], num_models=60_000)
    result = eh.run_local(eh.Fit(votes, baseline=1))
    assert len(result.leaderboard) == 60_000
    assert result.standing(0).rank == (1 if count else None)


def test_a_voter_who_votes_again_and_again_adds_no_precision(votes):
    once = votes.to_pandas().assign(voter=lambda table: table.index.astype(str))
    twice = once.loc[once.index.repeat(2)]
    errors = [
        eh.run_local(eh.Fit(eh.read(table))).standing(7).utility.standard_error
        for table in (once, twice)
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.02)
