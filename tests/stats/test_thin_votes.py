"""Profile bounds where nearly every model is one-sided: in batches, and within a budget."""

import math

import numpy as np
import pytest
import torch

import evenhand as eh
from evenhand_server.stats.intervals import batched_profile, budget
from evenhand_server.stats.intervals.batched_profile import BatchedProfile
from evenhand_server.stats.intervals.bounds import Intervals
from evenhand_server.stats.intervals.covariance import estimate_covariance
from evenhand_server.stats.intervals.profile import Profile
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.solve.fit import fit
from tests.support.simulation import arrays


def thin_fit(votes, models, controls=1, per_judge=False):
    a, b, y, columns = map(torch.from_numpy, arrays(1, votes, models, controls))
    extras = {}
    if per_judge:
        y[::7] = 0.5
        number = torch.arange(votes)
        extras = {"judge": number % 2, "num_judges": 2, "weight": 0.5 + (number % 3).double()}
    return fit(Votes(models, a, b, y, **extras), columns, ridge=1e-4, per_judge=per_judge)


@pytest.mark.parametrize("iterations", [400, 9])
@pytest.mark.parametrize("shape", [(5, 3, 0), (14, 16), (40, 12, 1, True)])
def test_a_batched_profile_equals_one_refit_at_a_time(shape, iterations, monkeypatch):
    monkeypatch.setattr(batched_profile, "MOST_ITERATIONS", iterations)
    monkeypatch.setattr(batched_profile, "MOST_CELLS", 1500)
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
