"""Fits of millions of votes: how they grow with prompts, and their bootstrap with no controls."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

import evenhand as eh
from benchmarks.common import interleaved, one_core
from benchmarks.workloads import MILLION, MODELS, against, fitting
from tests.support.simulation import arrays

ARENA_VOTES, ARENA_MODELS, REPLICATES = 1_600_000, 130, 100


def with_prompts(votes):
    prompts = np.random.default_rng(0).integers(votes // 10, size=votes)
    return fitting(arrays(0, votes, MODELS, 1), prompt_id=prompts)


@one_core()
def many_prompts(card, _):
    large, small = with_prompts(10 * MILLION), with_prompts(MILLION)
    against(card, "10M votes on 1M prompts", large, small, "a tenth of both", 17, rounds=2)


def by_counts_and_lbfgs(a, b, outcome, models):
    """Each utility's standard error by FastChat's method: resample distinct rows, and refit."""
    keys = (a.astype(np.int64) * models + b) * 3 + (2 * outcome).astype(np.int64)
    keys, counts = np.unique(keys, return_counts=True)
    (a, b), outcome = np.divmod(keys // 3, models), keys % 3 / 2

    def loss_and_gradient(utility, weight):
        p = expit(utility[a] - utility[b])
        residual = weight * (p - outcome)
        loss = -weight @ (outcome * np.log(p) + (1 - outcome) * np.log1p(-p))
        return loss, np.bincount(a, residual, models) - np.bincount(b, residual, models)

    total, start = counts.sum(), np.zeros(models)
    draws = np.random.default_rng(0).multinomial(total, counts / total, REPLICATES) / total
    settings = {"jac": True, "method": "L-BFGS-B", "options": {"gtol": 1e-6, "maxiter": 100}}
    fits = [minimize(loss_and_gradient, start, (draw,), **settings).x for draw in draws]
    return np.std(fits, axis=0, ddof=1)


@one_core()
def bootstrap_of_counts(card, _):
    a, b, outcome, _ = arrays(0, ARENA_VOTES, ARENA_MODELS, 0)
    outcome[::4] = 0.5

    def ours():
        task = eh.Fit(eh.Comparisons(a, b, outcome), controls=[], bootstrap=REPLICATES)
        rows = eh.run_local(task, device="cpu").summary.leaderboard
        return np.array([row.utility.high - row.utility.low for row in rows]) / (2 * 1.96)

    (seconds, theirs), errors = interleaved(
        3, ours, lambda: by_counts_and_lbfgs(a, b, outcome, ARENA_MODELS)
    )
    # The two draw different resamples, so only their mean errors can be compared.
    gap = abs(errors[0].mean() / errors[1].mean() - 1)
    assert gap < 0.05, f"the standard errors differ by {gap:.0%}"
    figure = f"{1e3 * seconds:,.0f} ms; counts and L-BFGS {1e3 * theirs:,.0f} ms"
    figure += f"; {theirs / seconds:.1f}x; mean errors agree to {gap:.1%}"
    card.add("100 bootstrap fits of 1.6M votes, no controls", figure, "2x", theirs >= 2 * seconds)


PARTS = (many_prompts, bootstrap_of_counts)
