"""Solves many positive definite systems that have the same few nonzero cells.

A model with few opponents is cheap to eliminate, and models that never met can be eliminated
together. A few such rounds leave a small dense core for Cholesky's method. The right-hand sides
ride along as further columns. The last axis of every tensor here counts the systems.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# Eliminating an unknown updates a cell for each pair of its neighbours, so it may have this many.
MOST_NEIGHBOURS = 24
# A round has a fixed cost, so it must spare the core this many cells, of a system this large.
LEAST_CELLS_SPARED, FEWEST_UNKNOWNS = 250, 48


class _Round(NamedTuple):
    """Each link joins a `pivot` to a `neighbour`, with its own `cell` and the pivot's `diagonal`.

    Each update takes the product of the links `one` and `other` from a `target` cell.
    """

    pivot: Tensor
    neighbour: Tensor
    cell: Tensor
    diagonal: Tensor
    one: Tensor
    other: Tensor
    target: Tensor


class Elimination:
    """A plan for systems whose nonzero cells are in the symmetric mask `pattern`.

    A system is stored as `count` values. `cells[i, j]` is the place of its cell (i, j), and the
    columns past the last unknown are its right-hand `sides`.
    """

    def __init__(self, pattern: Tensor, sides: int) -> None:
        size = len(pattern)
        filled = np.ones((size + sides, size + sides), dtype=bool)
        filled[:size, :size] = pattern.cpu().numpy() | np.eye(size, dtype=bool)
        is_left, plans = np.ones(size + sides, dtype=bool), []
        while size >= FEWEST_UNKNOWNS and len(pivots := _pivots(filled, is_left, size)):
            is_left[pivots] = False
            row, neighbour = (filled[pivots] & is_left).nonzero()
            one, other = np.triu(row[:, None] == row).nonzero()
            filled[neighbour[one], neighbour[other]] = True
            filled[neighbour[other], neighbour[one]] = True
            plans.append((pivots[row], neighbour, one, other))
        # All the cells that stay zero share place 0.
        upper = np.triu(filled)
        cells = upper.cumsum().reshape(upper.shape) * upper
        cells = np.maximum(cells, cells.T)

        def tensor(array: NDArray[Any]) -> Tensor:
            return torch.from_numpy(np.ascontiguousarray(array)).to(pattern.device)

        self._rounds = []
        for pivot, near, one, other in plans:
            links = pivot, near, cells[pivot, near], cells[pivot, pivot]
            updates = one, other, cells[near[one], near[other]]
            self._rounds.append(_Round(*map(tensor, (*links, *updates))))
        self.count, self.cells = int(cells.max()) + 1, tensor(cells[:size])
        self._core = tensor(is_left[:size].nonzero()[0])
        self._core_cells = tensor(cells[is_left][:, is_left][:-sides].T.ravel())
        self._ends = -torch.eye(sides, dtype=torch.float64, device=pattern.device)[:, :, None]

    def solve(self, values: Tensor) -> Tensor:
        """From (count, systems) values, which it overwrites, to (unknowns, sides, systems).

        A system that is not positive definite gets a solution that is not finite.
        """
        ratios = []
        for each in self._rounds:
            links = values.index_select(0, each.cell)
            ratios.append(links / values.index_select(0, each.diagonal).clamp_(min=0))
            products = ratios[-1].index_select(0, each.one).mul_(links.index_select(0, each.other))
            values.index_add_(0, each.target, products, alpha=-1)
        size, systems, kept = len(self.cells), values.shape[1], len(self._core)
        core = values.index_select(0, self._core_cells).T.contiguous().view(systems, -1, kept).mT
        factor, failed = torch.linalg.cholesky_ex(core[:, :, :kept])
        half = torch.linalg.solve_triangular(factor, core[:, :, kept:], upper=False)
        solved = torch.linalg.solve_triangular(factor.mT, half, upper=True).permute(1, 2, 0)
        found = values.new_zeros(size + len(self._ends), len(self._ends), systems)
        found[self._core], found[size:] = solved.where(failed == 0, torch.nan), self._ends
        for each in reversed(self._rounds):
            known = found.index_select(0, each.neighbour).mul_(ratios.pop()[:, None])
            found.index_add_(0, each.pivot, known, alpha=-1)
        return found[:size]


def _pivots(filled: NDArray[Any], is_left: NDArray[Any], size: int) -> NDArray[Any]:
    """Unknowns with few neighbours, no two of them linked, or none if a round would not pay."""
    left, chosen = int(is_left[:size].sum()), list[int]()
    neighbours = (filled[:size, :size] & is_left[:size]).sum(1) - 1
    is_free = is_left[:size] & (neighbours <= MOST_NEIGHBOURS)
    for unknown in neighbours.argsort(stable=True).tolist():
        if is_free[unknown] and len(chosen) < left - 1:
            chosen.append(unknown)
            is_free &= ~filled[unknown, :size]
    pays = left**2 - (left - len(chosen)) ** 2 >= LEAST_CELLS_SPARED
    return np.array(chosen if pays else [], dtype=int)
