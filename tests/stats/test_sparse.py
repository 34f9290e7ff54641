"""The sparse path against the dense one, on graphs of each kind."""

import math

import numpy as np
import pytest
import torch

from evenhand_server.stats.intervals import local_variances
from evenhand_server.stats.intervals.bounds import Intervals
from evenhand_server.stats.intervals.covariance import estimate_covariance
from evenhand_server.stats.intervals.sparse_intervals import SparseIntervals
from evenhand_server.stats.intervals.sparse_sandwich import SparseSandwich
from evenhand_server.stats.model import design, sparse_system
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.solve.fit import fit
from tests.support.graphs import GRAPHS, on_graph

MODELS, BASELINE, CANDIDATE = 700, 0, 5


def fitted_on(columns, controls=None, **options):
    a, b, y, delta, *prompt = map(torch.from_numpy, columns.values())
    prompts = {"prompt": prompt[0], "num_prompts": int(prompt[0].max()) + 1} if prompt else {}
    controls = delta[None] if controls is None else controls
    return fit(Votes(MODELS, a, b, y, **prompts | options), controls, ridge=1e-4)


def both_ways(monkeypatch, *given, **options):
    sparse = fitted_on(*given, **options)
    with monkeypatch.context() as patch:
        patch.setattr(design, "MOST_TABLED_MODELS", MODELS)
        dense = fitted_on(*given, **options)
    assert (sparse.design.is_sparse, dense.design.is_sparse) == (True, False)
    assert (sparse.optimum.converged, dense.optimum.converged) == (True, True)
    return sparse, dense


def sparse_intervals(fitted):
    sandwich = SparseSandwich(fitted)
    variances = local_variances.local_variances(fitted, sandwich, math.inf)
    return SparseIntervals(fitted, sandwich, variances, CANDIDATE), variances.is_exact


@pytest.mark.parametrize("prompts", [None, 3000])
@pytest.mark.parametrize("graph", GRAPHS)
def test_it_equals_the_dense_path(graph, prompts, monkeypatch):
    columns, _ = on_graph(graph, 0, MODELS, 80_000 if prompts else 40_000, prompts)
    sparse, dense = both_ways(monkeypatch, columns)
    np.testing.assert_allclose(sparse.parameters, dense.parameters, atol=1e-6)

    found, is_exact = sparse_intervals(sparse)
    expected = Intervals(dense, estimate_covariance(dense), profile=False)
    if graph in ("well mixed", "fringe", "star"):
        assert is_exact.sum() < 30
    group = dense.objective.structure.connections.group
    errors = [each.parameters().standard_error[:MODELS] for each in (found, expected)]
    np.testing.assert_allclose(*(part[dense.rated] for part in errors), rtol=0.01)
    np.testing.assert_allclose(*(part[dense.rated & is_exact] for part in errors), rtol=1e-5)
    np.testing.assert_allclose(found.parameters().low[-1], expected.parameters().low[-1], rtol=1e-6)

    errors = [each.against(BASELINE)[0].standard_error for each in (found, expected)]
    np.testing.assert_allclose(*(part[group == group[BASELINE]] for part in errors), rtol=0.01)
    np.testing.assert_allclose(errors[0][CANDIDATE], errors[1][CANDIDATE], rtol=1e-6)
    pairs = torch.arange(1, 9), torch.arange(2, 10)
    np.testing.assert_allclose(found.between(*pairs).low, expected.between(*pairs).low, atol=1e-5)

    (best, worst), (true_best, true_worst) = found.rank_ranges(), expected.rank_ranges()
    assert ((best <= true_best) & (worst >= true_worst))[dense.rated].all()
    assert graph != "well mixed" or (worst - best).double().mean() < 0.9 * MODELS


def test_runs_of_checkpoints_around_a_baseline_are_factorised(monkeypatch):
    monkeypatch.setattr(sparse_system, "MOST_FACTOR_WORK", 10 * MODELS)
    monkeypatch.setattr(sparse_system, "HUB_FACTOR", 10)
    assert SparseSandwich(fitted_on(on_graph("checkpoints", 0, MODELS, 20_000)[0])).hessian._factor


def test_the_spot_checks_catch_what_the_probes_miss(monkeypatch):
    fitted = fitted_on(on_graph("clustered", 0, MODELS, 40_000)[0])
    monkeypatch.setattr(local_variances, "MOST_MISSED", math.inf)
    assert sparse_intervals(fitted)[1].all()


def test_it_drops_the_same_controls_and_finds_the_same_records(monkeypatch):
    columns, _ = on_graph("fringe", 0, MODELS, 20_000)
    a, b, y, delta = columns.values()
    y[a == 7], y[b == 7], y[(a == 9) | (b == 9)], b[:3] = 1, 0, 0.5, a[:3]
    controls = torch.from_numpy(np.stack([delta, 2 * delta, a % 3.0 - b % 3, 0 * delta, a * 0 + 1]))
    weight = torch.from_numpy(np.random.default_rng(0).integers(0, 4, len(a))).double()
    sparse, dense = both_ways(monkeypatch, columns, controls, weight=weight)
    np.testing.assert_allclose(sparse.parameters, dense.parameters, atol=1e-5)
    found, expected = sparse.objective.structure, dense.objective.structure
    assert found.dropped == expected.dropped == {1: "redundant", 2: "confounded", 3: "constant"}
    assert found.connections.never_lost == expected.connections.never_lost
    assert [7] in found.connections.never_lost
    for name in ("appearances", "as_b", "with_itself", "wins"):
        np.testing.assert_allclose(
            getattr(found.pair_counts, name), getattr(expected.pair_counts, name)
        )


def test_a_candidate_that_never_lost_has_its_profile_bound(monkeypatch):
    columns, _ = on_graph("well mixed", 0, MODELS, 20_000)
    a, b, y, _ = columns.values()
    y[a == CANDIDATE], y[b == CANDIDATE] = 1, 0
    sparse, dense = both_ways(monkeypatch, columns)
    monkeypatch.setattr("evenhand_server.stats.intervals.budget.BUDGET", math.inf)
    intervals = Intervals(dense, estimate_covariance(dense))
    expected = float(intervals.against(BASELINE)[0].low[CANDIDATE])
    assert sparse_intervals(sparse)[0].against(BASELINE)[0].low[CANDIDATE] == pytest.approx(
        expected, abs=1e-4
    )
    assert expected > 0
