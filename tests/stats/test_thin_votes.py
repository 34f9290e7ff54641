"""Profile bounds where nearly every model is one-sided: in batches, and within a budget."""

import math

import numpy as np
import pytest
import torch

import evenhand as eh
from evenhand_server.stats.intervals import batched_profile, budget, elimination
from evenhand_server.stats.intervals.batched_profile import BatchedProfile
from evenhand_server.stats.intervals.bounds import Intervals
from evenhand_server.stats.intervals.covariance import estimate_covariance
from evenhand_server.stats.intervals.elimination import Elimination
from evenhand_server.stats.intervals.profile import Profile
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.solve.fit import fit
from tests.support.simulation import arrays


def thin_fit(votes, models, controls=1, per_judge=False, ridge=1e-4):
    a, b, y, columns = map(torch.from_numpy, arrays(1, votes, models, controls))
    extras = {}
    if per_judge:
        y[::7] = 0.5
        number = torch.arange(votes)
        extras = {"judge": number % 2, "num_judges": 2, "weight": 0.5 + (number % 3).double()}
    return fit(Votes(models, a, b, y, **extras), columns, ridge=ridge, per_judge=per_judge)


@pytest.mark.parametrize("iterations", [60, 6])
@pytest.mark.parametrize("shape", [(5, 3, 0), (14, 16), (40, 12, 1, True), (30, 9, 2, False, 1.0)])
def test_a_batched_profile_equals_one_refit_at_a_time(shape, iterations, monkeypatch):
    monkeypatch.setattr(batched_profile, "MOST_ITERATIONS", iterations)
    monkeypatch.setattr(batched_profile, "MOST_CELLS", 1500)
    monkeypatch.setattr(elimination, "LEAST_CELLS_SPARED", 1)
    monkeypatch.setattr(elimination, "FEWEST_UNKNOWNS", 1)
    fitted = thin_fit(*shape)
    covariance, votes = estimate_covariance(fitted).model_based, fitted.design.votes
    batched, plain = BatchedProfile(fitted, covariance), Profile(fitted, lambda c: c @ covariance)
    identity = torch.eye(fitted.design.size, dtype=torch.float64)
    contrasts = identity[votes.model_a[:5]] - identity[votes.model_b[:5]]
    rise = torch.tensor([2, 4, 9, 80, 3e6], dtype=torch.float64)
    np.testing.assert_allclose(
        batched.bounds(contrasts, rise), plain.bounds(contrasts, rise), rtol=1e-6, atol=1e-6
    )
    at_zero = plain.rises_at_zero(contrasts)
    assert batched.excludes_zero(contrasts, at_zero - 1e-5).all()
    assert not batched.excludes_zero(contrasts, at_zero + 1e-5).any()


@pytest.mark.parametrize("shape", [(130, 60), (80, 8, 3, True), (200, 4, 1, False, 0.0)])
def test_a_batched_profile_needs_few_steps_at_each_level_of_a_gate(shape, monkeypatch):
    fitted = thin_fit(*shape)
    covariance, votes = estimate_covariance(fitted).model_based, fitted.design.votes
    batched, plain = BatchedProfile(fitted, covariance), Profile(fitted, lambda c: c @ covariance)
    identity = torch.eye(fitted.design.size, dtype=torch.float64)
    contrasts = identity[votes.model_a[:2]] - identity[votes.model_b[:2]]
    rises = torch.tensor([[3, 2], [50, 20], [17, 60]], dtype=torch.float64)
    expected = [plain.bounds(contrasts, rise) for rise in rises]
    monkeypatch.setattr(batched_profile, "MOST_ITERATIONS", 15)
    monkeypatch.delattr(Profile, "bounds")
    for rise, bounds in zip(rises, expected, strict=True):
        np.testing.assert_allclose(batched.bounds(contrasts, rise), bounds, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("density", [0, 0.01, 0.03, 1])
def test_elimination_equals_a_dense_solve_and_marks_what_has_no_solution(density):
    random, size = np.random.default_rng(0), 90
    links = np.triu(random.random((size, size)) < density, 1) * random.normal(size=(3, size, size))
    matrices = links + links.transpose(0, 2, 1)
    matrices += np.eye(size) * (abs(matrices).sum(1, keepdims=True) + 0.01)
    sides, plan = random.normal(size=(3, size, 2)), Elimination(torch.tensor(matrices[0] != 0), 2)
    expected = np.linalg.solve(matrices, sides)
    loneliest = (matrices[0] != 0).sum(1).argmin()
    matrices[2, loneliest, loneliest] = -1
    values = torch.zeros(plan.count, 3, dtype=torch.float64)
    values[plan.cells] = torch.tensor(np.concatenate([matrices, sides], 2)).permute(1, 2, 0)
    found = plan.solve(values).permute(2, 0, 1)
    np.testing.assert_allclose(found[:2], expected[:2], atol=1e-10)
    assert not found[2].isfinite().all()


@pytest.mark.parametrize("whole", [0, math.inf])
def test_bounds_over_the_budget_contain_the_profile_bounds(whole, monkeypatch):
    a, b, y, columns = map(torch.from_numpy, arrays(1, 40, 12, 1))
    a[:8], y[:8] = 12, 1  # A newcomer with enough prompts to decide, and one without.
    a[8], y[8] = 13, 0
    fitted = fit(Votes(14, a, b, y), columns, ridge=1e-4)
    covariance = estimate_covariance(fitted)
    full = Intervals(fitted, covariance)
    for name in ("THIN_BUDGET", "FREE_WORK", "FREE_WORK_A_VOTE"):
        monkeypatch.setattr(budget, name, 0)
    monkeypatch.setattr(budget, "BUDGET", whole)
    cut, baseline = Intervals(fitted, covariance), int(covariance.prompts[:12].argmax())
    assert cut.unprofiled(baseline)[13]
    assert not full.unprofiled(baseline).any()
    assert cut.unprofiled(baseline)[12] == (not whole)
    for wide, exact in zip(
        *((each.parameters(), *each.against(baseline)) for each in (cut, full)), strict=True
    ):
        assert (wide.low <= exact.low + 1e-9).all()
        assert (wide.high >= exact.high - 1e-9).all()
    (best, worst), (exact_best, exact_worst) = cut.rank_ranges(), full.rank_ranges()
    assert (best <= exact_best).all()
    assert (worst >= exact_worst).all()


def test_leaderboards_share_one_budget():
    alone = budget.allowance(0)
    with budget.shared_among(4), budget.shared_among(50):
        shared = budget.allowance(0)
    assert 200 * (shared.every - budget.FREE_WORK) == budget.THIN_BUDGET
    assert 200 * (shared.deciding - budget.FREE_WORK) == budget.BUDGET
    assert budget.allowance(0) == alone


def test_a_sweep_among_too_many_thin_models_still_decides_a_gate():
    a, b, y, _ = arrays(0, 200, 100, 0)
    a, b = np.r_[a, [100] * 40, [101] * 2], np.r_[b, [0] * 42]
    votes = eh.Comparisons(a, b, np.r_[y, [1] * 42], order_known=[False] * len(a))
    result = eh.run_local(eh.Fit(votes, baseline=0))
    assert eh.gate(result, 100).decision == "pass"
    thin = eh.gate(result, 101)
    assert (thin.decision, "exact='101'" in thin.reason) == ("inconclusive", True)


@pytest.mark.parametrize("losses", [5, 30])
@pytest.mark.parametrize("opponent", [0, 2])
@pytest.mark.parametrize("shorter_by", [0, 400])
def test_wider_bounds_never_pass_a_candidate_that_is_swept_in_a_thin_category(
    losses, opponent, shorter_by, monkeypatch
):
    random = np.random.default_rng(0)
    rows = [(1, 0, n % 10 < 7, "chat", 0) for n in range(600)]
    rows += [(1, opponent, 0, "safety", -shorter_by)] * losses
    rows += [(2, 0, n % 2, "safety", 0) for n in range(40)]
    a, b, y, category, delta = map(np.array, zip(*rows, strict=True))
    delta += random.integers(-100, 100, len(a))
    votes = eh.Comparisons(
        a, b, y.astype(float), category=category, length_difference=delta, order_known=a < 0
    )
    for name in ("BUDGET", "THIN_BUDGET", "FREE_WORK", "FREE_WORK_A_VOTE"):
        monkeypatch.setattr(budget, name, 0)
    result = eh.run_local(eh.Fit(votes, baseline=0))
    for anytime in (False, True):
        decision = eh.gate(result, 1, anytime=anytime)
        assert (decision.decision, *decision.blocked_by) == ("inconclusive", "CATEGORY_REGRESSED")
        assert "exact='1'" in decision.reason
