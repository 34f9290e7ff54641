"""The reference solver: plain gradient descent on the length-controlled Bradley-Terry model."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import torch
from torch import Tensor

from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.tensors import block_rows, ratio, spans, sum_by
from evenhand_server.stats.votes import Votes

TILE = 16


class LengthDebiasedFit(TypedDict):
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
    if not valid.all():
        raise ValueError(f"{name}[{int((~valid).nonzero()[0])}] must be {wanted}")


def descend(
    votes: Votes, delta: Tensor, steps: int, learning_rate: float, monitor: Monitor
) -> tuple[Tensor, Tensor, bool]:
    """The utilities and β after `steps` steps, and whether they are at the optimum."""
    utility, beta = delta.new_zeros(votes.num_models), delta.new_zeros(())
    if not len(votes):
        return utility, beta, True
    tiles = _Tiles(votes, delta, tiled=steps >= 20 and len(votes) >= 8 * votes.num_models**2)
    rate = learning_rate / len(votes)
    for step in range(steps):
        monitor.report("descending", step / steps)
        utility_gradient, beta_gradient = tiles.gradient(utility, beta)
        utility = utility - rate * utility_gradient
        utility -= utility.mean()
        beta = beta - rate * beta_gradient
    utility_gradient, beta_gradient = tiles.gradient(utility, beta)
    scaled = ratio(beta_gradient, delta.square().mean().sqrt())
    steepest = torch.maximum(utility_gradient.abs().max(), scaled.abs()) / len(votes)
    return utility, beta, bool(steepest < 1e-7)


class _TileBlock(NamedTuple):
    delta: Tensor
    gaps: Tensor
    p: Tensor
    expected: Tensor
    length_expected: Tensor


class _Tiles:
    """Votes laid out so that a tile holds votes of one pair, which indexes u once a tile.

    Untiled, each vote is a tile of its own, and this is the textbook gradient.
    """

    def __init__(self, votes: Votes, delta: Tensor, tiled: bool) -> None:
        self.a, self.b, self.size = votes.model_a, votes.model_b, votes.num_models
        outcome = votes.outcome
        if tiled:
            # Turning every vote so that a <= b halves the pairs, and with them the padding.
            turned = self.a > self.b
            delta = torch.where(turned, -delta, delta)
            outcome = torch.where(turned, 1 - outcome, outcome)
            self.a, self.b = torch.minimum(self.a, self.b), torch.maximum(self.a, self.b)
        # The outcomes' share of the gradient never changes.
        self.won, self.length_won = self._net(outcome), outcome @ delta
        self.tile_pair: Tensor | None = None
        grid = self._tile(delta) if tiled else delta[:, None]

        # Every step reuses these. With only Δ and p in play, a block can be twice as long.
        width = grid.shape[1]
        parts = list(spans(0, len(grid), 2 * block_rows(delta.device) // width))
        self.gaps, self.expected = delta.new_empty(2, len(grid))
        self.length_expected, p = (
            delta.new_empty(len(parts)),
            delta.new_empty(grid[parts[0]].numel()),
        )
        self.blocks = [
            _TileBlock(
                grid[part].T.contiguous(),
                self.gaps[part],
                p[: grid[part].numel()].view(width, -1),
                self.expected[part],
                self.length_expected[number],
            )
            for number, part in enumerate(parts)
        ]

    def _tile(self, delta: Tensor) -> Tensor:
        """From here on `a` and `b` list the pairs that met, and `tile_pair` points into them."""
        pair, order = (self.a * self.size + self.b).int().sort()
        pairs, pair, counts = torch.unique_consecutive(pair, True, True)  # With inverse and counts.
        self.a, self.b = pairs // self.size, pairs % self.size
        tiles = (counts + TILE - 1) // TILE
        spare = tiles * TILE - counts
        self.tile_pair, self.padding = torch.repeat_interleave(tiles), spare.double()
        slots = (spare.cumsum(0) - spare).index_select(0, pair)
        slots += torch.arange(len(pair), device=pair.device)
        grid = delta.new_zeros(len(self.tile_pair) * TILE)
        return grid.scatter_(0, slots, delta.index_select(0, order)).view(-1, TILE)

    def _net(self, values: Tensor) -> Tensor:
        return sum_by(self.a, values, self.size) - sum_by(self.b, values, self.size)

    def gradient(self, utility: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
        """Of the summed loss: Σ (p − y)·(1[a] − 1[b]) and Σ (p − y)·Δ."""
        gap = utility.index_select(0, self.a) - utility.index_select(0, self.b)
        if self.tile_pair is None:
            self.gaps.copy_(gap)
        else:
            torch.index_select(gap, 0, self.tile_pair, out=self.gaps)
        for block in self.blocks:
            torch.addcmul(block.gaps, block.delta, beta, out=block.p).sigmoid_()
            torch.sum(block.p, 0, out=block.expected)
            torch.dot(block.p.view(-1), block.delta.view(-1), out=block.length_expected)
        expected = self.expected
        if self.tile_pair is not None:
            # An empty slot has Δ = 0, and so has added σ(gap).
            expected = (-self.padding * gap.sigmoid_()).scatter_add_(0, self.tile_pair, expected)
        return self._net(expected) - self.won, self.length_expected.sum() - self.length_won
