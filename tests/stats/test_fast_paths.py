"""Each fast path against the plain version: a dense design matrix and textbook Newton."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import stats

from evenhand_server.stats import tensors
from evenhand_server.stats.intervals import bootstrap
from evenhand_server.stats.intervals.bootstrap import replicates, replicates_in_batches
from evenhand_server.stats.intervals.bounds import Intervals
from evenhand_server.stats.intervals.covariance import estimate_covariance
from evenhand_server.stats.intervals.local_profile import LocalProfile
from evenhand_server.stats.intervals.profile import Profile
from evenhand_server.stats.intervals.ranks import ranges_by_overlap, ranks
from evenhand_server.stats.intervals.rates import win_rates
from evenhand_server.stats.intervals.student import t_critical
from evenhand_server.stats.model import clusters, controls, design
from evenhand_server.stats.model.graph import connections_in_table
from evenhand_server.stats.model.tallies import tallied
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.panel.subsets import own_slopes
from evenhand_server.stats.solve.fit import fit, refit
from tests.support.simulation import arrays, sigmoid


def problem(votes, models, controls, prompts=0):
    a, b, y, columns = arrays(3, votes, models, controls)
    prompt = (
        torch.from_numpy(np.random.default_rng(0).integers(prompts, size=votes))
        if prompts
        else None
    )
    given = Votes(models, *map(torch.from_numpy, (a, b, y)), prompt=prompt, num_prompts=prompts)
    scaled = columns.T / np.sqrt((columns**2).mean(1))
    return (
        given,
        torch.from_numpy(columns),
        np.hstack([np.eye(models)[a] - np.eye(models)[b], scaled]),
    )


def plain_newton(x, y, penalty, weight=1.0):
    theta = np.zeros(x.shape[1])
    for _ in range(14):
        p = sigmoid(x @ theta)
        hessian = x.T * (weight * p * (1 - p)) @ x + np.diag(penalty + 0 * theta)
        theta -= np.linalg.solve(hessian, x.T @ (weight * (p - y)) + penalty * theta)
    return theta, np.linalg.inv(hessian)


@pytest.mark.parametrize(
    ("votes", "models", "controls", "prompts"),
    [
        pytest.param(300, 8, 2, 0, id="small enough to build"),
        pytest.param(3000, 8, 0, 0, id="count table"),
        pytest.param(140_000, 8, 3, 0, id="pair table, blocks and a warm start"),
        pytest.param(3000, 80, 2, 0, id="no pair table"),
        pytest.param(3000, 8, 2, 700, id="dense clusters in chunks"),
        pytest.param(6000, 510, 1, 17_000, id="pairs of votes within prompts"),
        pytest.param(6000, 90, 2, 600, id="pairs of votes, and dense rows for large prompts"),
        pytest.param(6000, 520, 1, 0, id="conjugate gradients"),
    ],
)
def test_estimates_and_sandwich_equal_the_plain_version(
    votes, models, controls, prompts, monkeypatch
):
    monkeypatch.setattr(clusters, "CHUNK_CELLS", 1000)
    monkeypatch.setattr(clusters, "PAIRING_COST", 150 if models < 10 else 0)
    monkeypatch.setattr(clusters, "MOST_CELLS_PER_VOTE", 16 if models < 10 else 0)
    monkeypatch.setattr(design, "MOST_DENSE_WORK", 100_000)
    given, columns, x = problem(votes, models, controls, prompts)
    fitted = fit(given, columns, ridge=0.1, for_sandwich=True)
    assert (fitted.sums is not None) == (votes > 100_000)
    theta, inverse = plain_newton(x, given.outcome.numpy(), 0.1)
    np.testing.assert_allclose(fitted.optimum.theta, theta, atol=1e-8)

    scores, correction = x * (sigmoid(x @ theta) - given.outcome.numpy())[:, None], 1
    if prompts:
        used, prompt = np.unique(given.prompt, return_inverse=True)
        summed = np.zeros((len(used), x.shape[1]))
        np.add.at(summed, prompt, scores)
        scores, correction = summed, len(used) / (len(used) - 1)
        met = np.zeros((len(used), models))
        np.add.at(met, prompt, abs(x[:, :models]))
        assert fitted.prompts_by_model.tolist() == (met > 0).sum(0).tolist()
    expected = correction * inverse @ scores.T @ scores @ inverse
    for _ in range(2):  # The first must leave the fit's own sums as they were.
        np.testing.assert_allclose(estimate_covariance(fitted).robust, expected, atol=1e-8)


@pytest.mark.parametrize("models", [8, 520])
@pytest.mark.parametrize("per_judge", [(False, False), (False, True), (True, True)])
def test_a_refit_of_the_same_votes_equals_a_fresh_fit(models, per_judge):
    given, columns, _ = problem(6000, models, 2, prompts=700)
    rows = torch.arange(6000)
    outcome = given.outcome.masked_fill(rows % 11 == 0, torch.nan)
    given = replace(
        given, outcome=outcome, weight=(rows % 5).double(), judge=rows % 3, num_judges=3
    )
    near, other = fit(given, columns[:1], ridge=0.1, per_judge=per_judge[0]), columns.tanh()
    found = refit(near, given, other, per_judge=per_judge[1], tolerance=1e-8, same_votes=True)
    expected = fit(given, other, ridge=0.1, per_judge=per_judge[1])
    torch.testing.assert_close(found.parameters, expected.parameters)
    torch.testing.assert_close(found.rows, expected.rows)
    torch.testing.assert_close(found.prompts_by_model, expected.prompts_by_model)


@pytest.mark.parametrize("models", [8, 80])
def test_own_slopes_are_one_newton_step_for_each_model_alone(models):
    given, columns, x = problem(3000, models, 1)
    weight, column = 1.0 + np.arange(3000) % 3, columns[0].numpy()
    fitted = fit(replace(given, weight=torch.from_numpy(weight)), columns, ridge=0)
    p = sigmoid(np.c_[x[:, :models], column] @ fitted.parameters.numpy())
    for side, shift, widening in zip(x.T, *own_slopes(fitted, columns[0]), strict=False):
        own = np.stack([side, abs(side) * column])
        hessian = own * (weight * p * (1 - p)) @ own.T
        step = np.linalg.solve(hessian, own @ (weight * (given.outcome.numpy() - p)))
        assert float(shift) == pytest.approx(step[0], abs=1e-7)
        assert float(widening) ** 2 == pytest.approx(np.linalg.inv(hessian)[0, 0] * hessian[0, 0])


def test_win_rates_are_the_same_without_their_short_cuts(monkeypatch):
    given, columns, _ = problem(100_000, 8, 1)
    quick = fit(given, columns, ridge=50, for_sandwich=True)
    monkeypatch.setattr(design.Design, "tabled", False)
    expected = win_rates(fit(given, columns, ridge=50), columns[0])
    monkeypatch.undo()
    assert quick.sums
    torch.testing.assert_close(vars(win_rates(quick, columns[0])), vars(expected))


def test_each_bootstrap_replicate_equals_a_fresh_fit():
    given, columns, x = problem(3000, 6, 2, prompts=200)
    fitted = fit(given, columns, ridge=0.1)
    factor = torch.linalg.cholesky(fitted.objective.derivatives(fitted.optimum.theta, True)[1])
    generator = torch.Generator().manual_seed(1)
    for _, theta in replicates(fitted, factor, 4, seed=1):
        drawn = torch.randint(200, (200,), generator=generator).bincount(minlength=200)
        expected, _ = plain_newton(x, given.outcome.numpy(), 0.1, drawn[given.prompt].numpy())
        np.testing.assert_allclose(theta, expected, atol=1e-6)


@pytest.mark.parametrize(("votes", "prompts"), [(40, 0), (6000, 0), (6000, 200)])
def test_replicates_in_batches_equal_those_made_one_by_one(votes, prompts):
    given, columns, _ = problem(votes, 6, 2, prompts)
    given = replace(given, judge=torch.arange(votes) % 2, num_judges=2)
    fitted = fit(given, columns, ridge=0.1, per_judge=True)
    factor = torch.linalg.cholesky(fitted.objective.derivatives(fitted.optimum.theta, True)[1])
    expected = torch.stack([theta for _, theta in replicates(fitted, factor, 20, seed=1)])
    np.testing.assert_allclose(replicates_in_batches(fitted, factor, 20, 1), expected, atol=1e-5)


def with_ties_and_self_battles(weighted):
    given, columns, _ = problem(3000, 4, 0)
    given.outcome[::5], given.model_b[:100] = 0.5, given.model_a[:100]
    weight = torch.linspace(0.1, 3, 3000, dtype=torch.float64) if weighted else None
    return fit(replace(given, weight=weight), columns, ridge=0.1)


@pytest.mark.parametrize("weighted", [False, True])
def test_tallies_have_the_loss_and_derivatives_of_their_votes(weighted):
    plain = with_ties_and_self_battles(weighted).objective
    merged = replace(plain, design=tallied(plain.design))
    theta = torch.tensor([0.3, -1, 2, 0], dtype=torch.float64)
    assert len(merged.design.votes) <= 30
    assert merged.loss(theta) == pytest.approx(plain.loss(theta), rel=1e-12)
    torch.testing.assert_close(merged.derivatives(theta, True), plain.derivatives(theta, True))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_bootstrap_of_tallies_spreads_as_one_of_votes_does(weighted, monkeypatch):
    fitted = with_ties_and_self_battles(weighted)
    monkeypatch.setattr(tensors, "HOST", "none")  # In batches, which is quicker for so many.
    found, again, other = (estimate_covariance(fitted, 2000, seed).robust for seed in (1, 1, 2))
    assert torch.equal(found, again)
    assert not torch.equal(found, other)
    monkeypatch.setattr(bootstrap, "tallied", lambda _: None)
    expected = estimate_covariance(fitted, 2000, 1).robust
    # Each variance has a relative error of √(2/2000), or 3%.
    np.testing.assert_allclose(found.diagonal(), expected.diagonal(), rtol=0.14)


def test_votes_that_differ_by_a_control_a_prompt_or_a_soft_label_are_not_tallied():
    soft = problem(3000, 4, 0)
    soft[0].outcome[-1] = 0.7
    for given, columns, _ in (problem(3000, 4, 1), problem(3000, 4, 0, prompts=9), soft):
        assert tallied(fit(given, columns, ridge=0.1).design) is None


def test_a_counting_sort_equals_argsort():
    keys = torch.from_numpy(np.random.default_rng(0).integers(30_000, size=70_000, dtype=np.int32))
    assert torch.equal(tensors.counting_order(keys, 30_000).long(), keys.argsort(stable=True))


@pytest.mark.parametrize("count", [1, 2, 7, 1000])
def test_the_weighted_median_length_is_that_of_the_votes_repeated(count):
    random = np.random.default_rng(count)
    delta, weight = random.normal(0, 50, count).round(), random.integers(4, size=count)
    delta[0], weight[0] = 3, 1
    sides, outcome = torch.zeros(count, dtype=torch.int32), torch.ones(count, dtype=torch.float64)
    votes = Votes(2, sides, sides + 1, outcome, torch.tensor(weight).double())
    expected = np.median(np.repeat(abs(delta), weight * (delta != 0)))
    assert controls.median_length(votes, torch.tensor(delta)) == expected


def test_pairs_of_votes_equal_dense_rows_with_each_judges_own_terms_and_self_battles():
    given, columns, _ = problem(3000, 30, 2, prompts=1000)
    given.model_b[:200] = given.model_a[:200]
    given = replace(given, judge=torch.arange(3000) % 3, num_judges=3)
    by_prompt, values = fit(given, columns, ridge=0.1, per_judge=True).clusters, columns[0]
    np.testing.assert_allclose(
        by_prompt._paired_gram(values), by_prompt._dense_gram(values), atol=1e-9
    )
    assert torch.equal(by_prompt._shared.prompts_by_model(), by_prompt.prompts_by_model())


@pytest.mark.parametrize(("votes", "tolerance"), [(60, 1e-5), (20_000, 1e-3)])
@pytest.mark.parametrize("wins", [1, 40])
def test_a_local_profile_equals_refits_of_all_the_votes(votes, wins, tolerance):
    given, columns, _ = problem(votes + wins, 12, 1)
    given.model_a[:wins], given.outcome[:wins] = 12, 1
    fitted = fit(replace(given, num_models=13), columns, ridge=1e-4)
    covariance = estimate_covariance(fitted).model_based
    local, plain = LocalProfile(fitted, covariance), Profile(fitted, lambda c: c @ covariance)
    identity = torch.eye(14, dtype=torch.float64)
    contrasts, rise = identity[12] - identity[:4], torch.full((4,), 2.5, dtype=torch.float64)
    np.testing.assert_allclose(
        local.bounds(contrasts, rise), plain.bounds(contrasts, rise), atol=tolerance, rtol=tolerance
    )
    np.testing.assert_allclose(
        local.rises_at_zero(contrasts), plain.rises_at_zero(contrasts), rtol=tolerance
    )


def test_a_local_profile_follows_newcomers_that_only_the_ridge_holds():
    given, columns, _ = problem(2000, 12, 1)
    given.model_a[:3], given.model_b[:3] = torch.tensor([[12, 13, 14], [0, 12, 13]])
    given.outcome[:3] = 1
    fitted = fit(replace(given, num_models=15), columns, ridge=1e-4)
    covariance = estimate_covariance(fitted).model_based
    local, plain = LocalProfile(fitted, covariance), Profile(fitted, lambda c: c @ covariance)
    identity = torch.eye(16, dtype=torch.float64)
    contrasts, rise = identity[12:15] - identity[1], torch.tensor([2, 20, 80.0]).double()
    expected = plain.bounds(contrasts, rise)
    assert expected.max() > 1000
    np.testing.assert_allclose(local.bounds(contrasts, rise), expected, rtol=2e-3, atol=2e-3)


def test_bounds_stay_on_their_own_sides_when_rounding_spoils_a_slope(monkeypatch):
    given, columns, _ = problem(300, 4, 1)
    fitted = fit(given, columns, ridge=1e-4)
    contrast, profile = torch.eye(5, dtype=torch.float64)[:1], Profile(fitted, lambda c: c)
    centre = fitted.optimum.theta[0]
    monkeypatch.setattr(profile, "_holding", lambda _: lambda at: ((at - centre).abs(), 0 * at))
    low, high = profile.bounds(contrast, torch.tensor([2.0]).double())[:, 0] - centre
    assert (low.item(), high.item()) == pytest.approx((-2, 2))


@pytest.mark.parametrize("seed", range(20))
def test_groups_records_and_ranks_equal_those_by_definition(seed):
    random = torch.Generator().manual_seed(seed)
    beat = (torch.rand(12, 12, generator=random) < 0.04 + seed / 80).double()
    found, graph = connections_in_table(beat), nx.DiGraph(beat.numpy())
    tied = sorted(map(sorted, nx.strongly_connected_components(graph)))
    groups = sorted(
        map(sorted, nx.weakly_connected_components(graph)),
        key=lambda group: (-len(group), not graph.degree(group[0]), group),
    )
    for number, group in enumerate(groups):
        bulk = max((part for part in tied if part[0] in group), key=len)
        assert found.group[group].tolist() == [number] * len(group)
        assert found.provisional[group].tolist() == [len(bulk) > 1 and m not in bulk for m in group]
    ways = [[any(nx.edge_boundary(g, part)) for g in (graph, graph.reverse())] for part in tied]
    assert found.never_lost == [
        part for part, way in zip(tied, ways, strict=True) if way == [True, False]
    ]
    assert found.never_won == [
        part for part, way in zip(tied, ways, strict=True) if way == [False, True]
    ]

    utility, same = (
        torch.randint(5, (12,), generator=random).double(),
        found.group[:, None] == found.group,
    )
    assert torch.equal(
        ranks(utility, found.group), 1 + (same & (utility > utility[:, None])).sum(1)
    )
    above = same & (utility[:, None] - 1 > utility + 1)
    best, worst = ranges_by_overlap(utility - 1, utility + 1, found)
    assert torch.equal(best, 1 + above.sum(0))
    assert torch.equal(worst, same.sum(1) - above.sum(1))


def test_eliminated_prompt_effects_equal_a_column_for_each_prompt():
    given, columns, x = problem(1500, 5, 1, prompts=60)
    given.model_b[given.model_a != 0] = 0
    a, b = given.model_a.numpy(), given.model_b.numpy()
    x[:, :5] = np.eye(5)[a] - np.eye(5)[b]
    x = np.hstack([x, np.eye(60)[given.prompt] * -x[:, :1]])
    theta, inverse = plain_newton(x, given.outcome.numpy(), np.r_[[0.1] * 6, [1.5**-2] * 60])

    fitted = fit(given, columns, ridge=0.1, prompt_effects_around=0)
    np.testing.assert_allclose(fitted.optimum.theta, theta[:6], atol=1e-8)
    covariance = estimate_covariance(fitted)
    assert covariance.model_based[5, 5] == pytest.approx(inverse[5, 5])
    rates = sigmoid(theta[1:5, None] - theta[0] + theta[6:]).mean(1)
    np.testing.assert_allclose(Intervals(fitted, covariance).against(0)[1].estimate[1:], rates)


def test_t_quantiles_match_scipy():
    degrees = torch.tensor([1, 2, 3, 4, 10, 79, 1e6], dtype=torch.float64)
    np.testing.assert_allclose(t_critical(degrees), stats.t.ppf(0.975, degrees), rtol=2e-3)


@pytest.mark.parametrize("miss_rate", [0.05 / 8, 0.05 / 200])
def test_t_quantiles_match_scipy_far_in_the_tail(miss_rate):
    degrees = torch.tensor([1, 2, 8, 30, 1e6], dtype=torch.float64)
    expected = stats.t.ppf(1 - miss_rate / 2, degrees)
    np.testing.assert_allclose(t_critical(degrees, miss_rate), expected, rtol=2e-3)


@pytest.mark.parametrize("count", [1, 2, 7, 1000, 150_001])
@pytest.mark.parametrize("pattern", ["random", "few values", "in step with the sample"])
def test_the_median_length_is_numpys(count, pattern):
    delta = (
        np.random.default_rng(count).normal(0, 1000 if pattern == "random" else 2, count).round()
    )
    delta[:: controls.SAMPLE_STEP] += 9999 if pattern.startswith("in step") else 0.5
    sides = torch.zeros(count, dtype=torch.int32)
    votes = Votes(2, sides, sides + 1, torch.ones(count, dtype=torch.float64))
    assert controls.median_length(votes, torch.tensor(delta)) == np.median(abs(delta[delta != 0]))
