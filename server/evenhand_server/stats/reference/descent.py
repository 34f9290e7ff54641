"""The reference solver: plain gradient descent on the length-controlled Bradley-Terry model."""

import math
from collections.abc import Sequence
from typing import TypedDict

import torch
from torch import Tensor

from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.reference.tiles import TiledGradient, tiling_pays
from evenhand_server.stats.tensors import descent_block_rows, net_by_model, ratio, spans, sum_by

# A slope of the mean loss below this, with Δ scaled to RMS 1, counts as the optimum.
SETTLED_SLOPE = 1e-7


class LengthDebiasedFit(TypedDict):
    """β, then σ(u[a] − u[b]) as (votes,), then the win rates as (models,)."""

    length_coefficient: float
    debiased_probabilities: Tensor
    model_win_rates: Tensor


def length_debiased_fit(
    num_models: int,
    model_a: Tensor | Sequence[int],
    model_b: Tensor | Sequence[int],
    length_differences: Tensor | Sequence[float],
    outcomes: Tensor | Sequence[float],
    steps: int,
    learning_rate: float,
) -> LengthDebiasedFit:
    """Fit p = σ(u[a] − u[b] + β·Δ) by full-batch descent on the mean cross-entropy.

    From zeros it makes exactly `steps` steps, centring u after each. It never rescales, penalises
    or stops early. The probabilities are σ(u[a] − u[b]); a model's win rate is their mean over its
    votes, or 0.5 without any. Tensors are float64 on the device of `outcomes`.
    """
    device = outcomes.device if isinstance(outcomes, Tensor) else None
    a, b, delta, y = (
        torch.as_tensor(column, dtype=torch.float64, device=device).detach()
        for column in (model_a, model_b, length_differences, outcomes)
    )
    if y.ndim != 1 or not a.shape == b.shape == delta.shape == y.shape:
        raise ValueError("model_a, model_b, length_differences and outcomes must be equally long")
    if num_models < 0 or steps < 0 or not 0 <= learning_rate < math.inf:
        raise ValueError("num_models, steps and learning_rate must be finite and not negative")
    for name, ids in (("model_a", a), ("model_b", b)):
        in_range = (ids >= 0) & (ids < num_models) & (ids == ids.floor())
        _require(name, in_range, f"an id from 0 to {num_models - 1}")
    _require("length_differences", delta.isfinite(), "finite")
    _require("outcomes", (y >= 0) & (y <= 1), "between 0 and 1")

    votes = Votes(num_models, a.long(), b.long(), y)
    utility, beta, _ = descend(votes, delta, steps, learning_rate, Monitor())
    debiased = (utility[votes.model_a] - utility[votes.model_b]).sigmoid()
    models = torch.cat([votes.model_a, votes.model_b])
    wins = sum_by(models, torch.cat([debiased, 1 - debiased]), num_models)
    return {
        "length_coefficient": float(beta),
        "debiased_probabilities": debiased,
        "model_win_rates": ratio(wins, torch.bincount(models, minlength=num_models), 0.5),
    }


def _require(name: str, valid: Tensor, wanted: str) -> None:
    """Raise a `ValueError` that names the first entry of `name` that is not `valid`."""
    if not valid.all():
        raise ValueError(f"{name}[{int((~valid).nonzero()[0])}] must be {wanted}")


def descend(
    votes: Votes, delta: Tensor, steps: int, learning_rate: float, monitor: Monitor
) -> tuple[Tensor, Tensor, bool]:
    """Make `steps` gradient steps from zero on the mean loss, centring u after each.

    `votes` holds no abstention and no weights; `delta` is each vote's length difference. Returns
    the utilities, β, and whether they are at the optimum.
    """
    utility, beta = delta.new_zeros(votes.num_models), delta.new_zeros(())
    if not len(votes):
        return utility, beta, True
    tiled = tiling_pays(votes, steps)
    gradient = TiledGradient(votes, delta) if tiled else _PlainGradient(votes, delta)
    rate = learning_rate / len(votes)
    for step in range(steps):
        monitor.report("descending", step / steps)
        utility_gradient, beta_gradient = gradient.at(utility, beta)
        utility = utility - rate * utility_gradient
        utility -= utility.mean()
        beta = beta - rate * beta_gradient
    utility_gradient, beta_gradient = gradient.at(utility, beta)
    scaled = ratio(beta_gradient, delta.square().mean().sqrt())
    steepest = torch.maximum(utility_gradient.abs().max(), scaled.abs()) / len(votes)
    return utility, beta, bool(steepest < SETTLED_SLOPE)


class _PlainGradient:
    """The gradient of the summed loss: Σ (p − y)·(1[a] − 1[b]) for u, and Σ (p − y)·Δ for β."""

    def __init__(self, votes: Votes, delta: Tensor) -> None:
        self._a, self._b, self._size = votes.model_a, votes.model_b, votes.num_models
        # The outcomes' share of the gradient never changes.
        self._won = net_by_model(self._a, self._b, votes.outcome, self._size)
        self._length_won = votes.outcome @ delta
        # Every step reuses these buffers, a cache-sized block at a time.
        parts = list(spans(0, len(votes), descent_block_rows(delta.device)))
        self._p, self._length_expected = delta.new_empty(len(votes)), delta.new_empty(len(parts))
        self._blocks = [
            (self._p[rows], delta[rows].contiguous(), self._length_expected[number])
            for number, rows in enumerate(parts)
        ]

    def at(self, utility: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient for u, as (models,), and for β, as a scalar."""
        torch.sub(utility.index_select(0, self._a), utility.index_select(0, self._b), out=self._p)
        for p, delta, length_expected in self._blocks:
            p.addcmul_(delta, beta).sigmoid_()  # p = σ(u[a] − u[b] + β·Δ)
            torch.dot(p, delta, out=length_expected)
        expected = net_by_model(self._a, self._b, self._p, self._size)
        return expected - self._won, self._length_expected.sum() - self._length_won
