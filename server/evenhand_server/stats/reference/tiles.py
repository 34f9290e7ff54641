"""A faster gradient for the reference descent, for many votes among few models.

Most of the plain gradient's time goes on looking up u and adding to each model's total, once a
vote. Here the votes are laid out in tiles, each holding votes of one pair, so that both happen
once a tile. A pair's last tile is padded with empty slots.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.tensors import descent_block_rows, net_by_model, spans

# Votes in a tile: more would share each look-up further, but leave more slots empty.
TILE = 16
# Laying out the tiles takes a sort, which fewer steps do not earn back.
LEAST_STEPS = 20


def tiling_pays(votes: Votes, steps: int) -> bool:
    """Whether there are enough steps, and enough votes for the average pair to fill a tile."""
    pairs = votes.num_models**2 / 2
    return steps >= LEAST_STEPS and len(votes) >= TILE * pairs


class _Block(NamedTuple):
    """Views for a run of tiles: `delta` and `p` are (TILE, tiles), `gaps` and `expected` (tiles,).

    `expected` receives each tile's Σ p, and the scalar `length_expected` the block's Σ p·Δ.
    """

    delta: Tensor
    gaps: Tensor
    p: Tensor
    expected: Tensor
    length_expected: Tensor


class TiledGradient:
    """The gradient of the summed loss, equal but for rounding to the plain one in `descent`."""

    def __init__(self, votes: Votes, delta: Tensor) -> None:
        size = self._size = votes.num_models
        # Turning every vote so that a <= b halves the pairs, and with them the padding.
        turned = votes.model_a > votes.model_b
        delta = torch.where(turned, -delta, delta)
        outcome = torch.where(turned, 1 - votes.outcome, votes.outcome)
        a, b = votes.model_a.minimum(votes.model_b), votes.model_a.maximum(votes.model_b)
        # The outcomes' share of the gradient never changes.
        self._won, self._length_won = net_by_model(a, b, outcome, size), outcome @ delta

        pairs, self._tile_pair, self._padding, grid = _lay_out(a * size + b, delta)
        self._a, self._b = pairs // size, pairs % size

        # Every step reuses these buffers, and the blocks take turns with `p`.
        parts = list(spans(0, len(grid), descent_block_rows(delta.device) // TILE))
        self._gaps, self._expected = delta.new_empty(2, len(grid))
        self._length_expected = delta.new_empty(len(parts))
        p = delta.new_empty(grid[parts[0]].numel())
        self._blocks = [
            _Block(
                grid[part].T.contiguous(),
                self._gaps[part],
                p[: grid[part].numel()].view(TILE, -1),
                self._expected[part],
                self._length_expected[number],
            )
            for number, part in enumerate(parts)
        ]

    def at(self, utility: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient for u, as (models,), and for β, as a scalar."""
        gap = utility.index_select(0, self._a) - utility.index_select(0, self._b)
        torch.index_select(gap, 0, self._tile_pair, out=self._gaps)
        for block in self._blocks:
            torch.addcmul(block.gaps, block.delta, beta, out=block.p).sigmoid_()
            torch.sum(block.p, 0, out=block.expected)
            torch.dot(block.p.view(-1), block.delta.view(-1), out=block.length_expected)
        # An empty slot has Δ = 0, and so has added σ(gap), which must come off again.
        by_pair = (-self._padding * gap.sigmoid_()).scatter_add_(0, self._tile_pair, self._expected)
        expected = net_by_model(self._a, self._b, by_pair, self._size)
        return expected - self._won, self._length_expected.sum() - self._length_won


def _lay_out(vote_pair: Tensor, delta: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Sort the votes into tiles, given the number of each vote's pair and its Δ.

    Returns the distinct pairs, each tile's index among them, how many empty slots each pair has,
    and Δ as (tiles, TILE) with 0 in the empty slots.
    """
    in_order, order = vote_pair.int().sort()
    pairs, pair, counts = torch.unique_consecutive(
        in_order, return_inverse=True, return_counts=True
    )
    tiles = (counts + TILE - 1) // TILE
    spare = tiles * TILE - counts
    tile_pair = torch.repeat_interleave(tiles)
    # A vote's slot is its place in the sorted order, plus the empty slots of all earlier pairs.
    slots = (spare.cumsum(0) - spare).index_select(0, pair)
    slots += torch.arange(len(pair), device=pair.device)
    grid = delta.new_zeros(len(tile_pair) * TILE).scatter_(0, slots, delta.index_select(0, order))
    return pairs, tile_pair, spare.double(), grid.view(-1, TILE)
