"""The parts of the tests on voters, against SciPy, statsmodels and exact sums."""

import numpy as np
import pytest
import statsmodels.api as sm
import torch
from scipy.special import expit, logit
from scipy.stats import binom, false_discovery_control

from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.panel.crowd import ask_the_others
from evenhand_server.stats.panel.small_fits import Rows, fit_each
from evenhand_server.stats.panel.voter_tests import HONEST_LEAN, lean_evidence, q_values

as_tensor = torch.from_numpy


def test_each_small_fit_equals_statsmodels_even_from_a_start_that_is_far_off():
    random = np.random.default_rng(0)
    group, x = random.integers(4, size=800), random.normal(size=(2, 800))
    y, weight = 1.0 * (random.random(800) < expit(x[0] * group)), random.uniform(0.1, 1, 800)
    offset = random.normal(size=800) + 6 * x[1] * (group == 1)
    rows = Rows(as_tensor(group), 4, as_tensor(y), as_tensor(weight))
    theta, best = fit_each(rows, as_tensor(offset), as_tensor(x), 0)
    for n in range(4):
        own = group == n
        model = sm.GLM(
            y[own], x.T[own], sm.families.Binomial(), offset[own], var_weights=weight[own]
        )
        expected = model.fit()
        assert theta[:, n].numpy() == pytest.approx(expected.params, abs=1e-4)
        assert float(best[n]) == pytest.approx(expected.llf)


@pytest.mark.parametrize(("count", "spread"), [(10, 0), (10, 2), (25, 1), (60, 0), (300, 1.5)])
def test_a_leans_p_value_is_never_below_the_exact_one_and_not_far_above(count, spread):
    logits = np.random.default_rng(0).normal(-1, spread, count)
    exact = np.ones(1)
    for chance in expit(logits + HONEST_LEAN):
        exact = np.convolve(exact, [1 - chance, chance])
    tail = exact[::-1].cumsum()[::-1]
    # Group k has k wins.
    wins, place = np.divmod(np.arange((count + 1) * count), count)
    rows = Rows(as_tensor(wins), count + 1, as_tensor(1.0 * (place < wins)), torch.ones(len(wins)))
    ours = (-lean_evidence(rows, as_tensor(logits[place]))).exp().numpy()
    assert (ours >= tail * (1 - 1e-9)).all()
    is_small = (ours < 0.05) & (tail > 1e-30)
    assert is_small.any()
    assert (ours[is_small] < 30 * tail[is_small]).all()


def test_the_evidence_of_a_lean_is_the_binomial_likelihood_ratio():
    rows = Rows(torch.zeros(100).long(), 1, 1.0 * (torch.arange(100) < 80), torch.ones(100))
    evidence = lean_evidence(rows, torch.full((100,), logit(0.2), dtype=torch.float64))
    expected = binom.logpmf(80, 100, 0.8) - binom.logpmf(80, 100, 1 / 3)
    assert float(evidence) == pytest.approx(expected, rel=1e-3)


def test_q_values_equal_scipys_on_the_weighted_p_values():
    random = np.random.default_rng(0)
    p, shares = random.random(200) ** 4 / 4, random.uniform(1, 3, 200)
    expected = false_discovery_control(p * shares.mean() / shares)
    assert q_values(as_tensor(p), as_tensor(shares)).numpy() == pytest.approx(expected)


def test_a_voters_own_votes_have_no_say_in_what_is_expected_of_them():
    random = np.random.default_rng(0)
    a, voter = random.integers(4, size=3000), random.integers(-100, 60, size=3000).clip(0)
    b = (a + random.integers(1, 4, size=3000)) % 4
    y, x = 1.0 * (random.random(3000) < expit(a - b)), as_tensor(random.normal(size=(1, 3000)))

    def gaps(outcome):
        votes = Votes(4, as_tensor(a), as_tensor(b), as_tensor(outcome))
        return ask_the_others(votes, x, as_tensor(voter), as_tensor(a % 2), Monitor()).gap.numpy()

    before, after = gaps(y), gaps(np.where(voter == 0, 1 - y, y))
    assert after[voter == 0] == pytest.approx(before[voter == 0])
    assert after[voter > 0] != pytest.approx(before[voter > 0])
    assert np.corrcoef(before, a - b)[0, 1] > 0.95
