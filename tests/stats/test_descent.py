import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from evenhand_server.stats import length_debiased_fit
from tests.support.known_answers import DESCENT


def autograd_fit(models, a, b, delta, y, steps, rate):
    u = torch.zeros(models, dtype=torch.float64, requires_grad=True)
    beta = torch.zeros((), dtype=torch.float64, requires_grad=True)
    for _ in range(steps):
        loss = torch.nn.functional.binary_cross_entropy_with_logits(u[a] - u[b] + beta * delta, y)
        du, dbeta = torch.autograd.grad(loss, [u, beta])
        with torch.no_grad():
            u -= rate * du
            u -= u.mean()
            beta -= rate * dbeta
    p = torch.sigmoid(u[a] - u[b]).detach()
    shares = [torch.cat([p[a == m], 1 - p[b == m]]) for m in range(models)]
    return beta.item(), p.tolist(), [s.mean().item() if len(s) else 0.5 for s in shares]


def assert_matches(fit, expected, tolerance):
    for got, wanted in zip(fit.values(), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=tolerance, rtol=0)


@pytest.mark.parametrize(("arguments", "expected"), DESCENT)
def test_known_answers(arguments, expected):
    fit = length_debiased_fit(*arguments)
    assert_matches(fit, expected, 1e-6)
    assert type(fit["length_coefficient"]) is float
    assert fit["debiased_probabilities"].dtype == fit["model_win_rates"].dtype == torch.float64


@given(
    st.integers(0, 999), st.integers(1, 6), st.integers(1, 400), st.integers(0, 40), st.floats(0, 1)
)
def test_matches_autograd_tiled_or_not(seed, models, votes, steps, rate):
    random = torch.Generator().manual_seed(seed)
    a, b = torch.randint(models, (2, votes), generator=random)
    delta = torch.randn(votes, generator=random, dtype=torch.float64)
    y = torch.rand(votes, generator=random, dtype=torch.float64).mul(4).round() / 4
    arguments = (models, a, b, delta, y, steps, rate)
    assert_matches(length_debiased_fit(*arguments), autograd_fit(*arguments), 1e-10)


@pytest.mark.parametrize("models", [7, 300])
def test_matches_autograd_across_blocks(models):
    random = torch.Generator().manual_seed(0)
    a, b = torch.randint(models, (2, 140_000), generator=random)
    delta, y = torch.rand(2, 140_000, generator=random, dtype=torch.float64)
    arguments = (models, a, b, delta, y, 20, 0.5)
    assert_matches(length_debiased_fit(*arguments), autograd_fit(*arguments), 1e-10)


def test_no_votes_leave_everything_at_zero():
    assert_matches(length_debiased_fit(2, [], [], [], [], 5, 0.1), (0, [], [0.5, 0.5]), 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2, [0], [1, 0], [0], [1], 1, 0.1), "equally long"),
        ((2, [0, -1], [1, 0], [0, 0], [1, 1], 1, 0.1), r"model_a\[1\]"),
        ((2, [0], [1], [np.inf], [1], 1, 0.1), r"length_differences\[0\]"),
        ((2, [0], [1], [0], [2], 1, 0.1), r"outcomes\[0\]"),
        ((2, [0], [1], [0], [1], -1, 0.1), "steps"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        length_debiased_fit(*arguments)
