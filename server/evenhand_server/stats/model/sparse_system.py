"""Solves with a sparse Hessian, by conjugate gradients.

Where models meet many others, scaling by the diagonal is enough for a dozen steps to converge. On
a chain, it would take a step for each link. But a chain factorises with almost no fill, so when the
steps drag on, that factor takes the diagonal's place.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evenhand_server.stats.model.graph import Connections
from evenhand_server.stats.model.sparse_gram import SparseGram
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.tensors import ratio

# Steps with the diagonal alone before a factor is tried.
MOST_DIAGONAL_STEPS = 50
# In exact arithmetic there would be at most a step a parameter. Rounding asks for more.
MOST_STEPS_PER_PARAMETER = 5
# The multiplications allowed for a factor: about a second, in which no order to stop is heard.
MOST_FACTOR_WORK = 2e9
# A model with no more opponents than this may be part of a chain or a ladder.
THIN_OPPONENTS = 12
# A hub has this many times the opponents of the median model.
HUB_FACTOR, MOST_HUBS = 30, 128


class NoSolutionError(ArithmeticError):
    """The steps did not converge, so the matrix is as good as singular."""


@dataclass(frozen=True)
class SparseSystem:
    """The matrix `gram`, plus `ridge` on its diagonal, plus the term that centres each group."""

    gram: SparseGram
    connections: Connections
    ridge: float
    monitor: Monitor

    def times(self, columns: Tensor) -> Tensor:
        models = len(self.gram.degrees)
        product = self.gram.times(columns).add_(columns, alpha=self.ridge)
        product[:models] += self.connections.group_mean(columns[:models])
        return product

    def solve(self, columns: Tensor, tolerance: float) -> Tensor:
        """The solution for each of the (parameters, any) `columns`, to this relative residual."""
        links, columns = self.gram.links, columns.contiguous()
        found = (
            None
            if links.is_chain_like
            else self._steps(columns, tolerance, self._scaled, MOST_DIAGONAL_STEPS)
        )
        if found is None:
            links.is_chain_like, most = True, MOST_STEPS_PER_PARAMETER * len(columns)
            found = self._steps(columns, tolerance, self._factored, most)
        if found is None:
            raise NoSolutionError
        return found

    def _steps(
        self, columns: Tensor, tolerance: float, precondition: Callable[[Tensor], Tensor], most: int
    ) -> Tensor | None:
        """Preconditioned conjugate gradients (Hestenes and Stiefel, 1952), for all columns."""
        solution, residual = torch.zeros_like(columns), columns.clone()
        direction = precondition(residual)
        size = torch.linalg.vecdot(residual, direction, dim=0)
        enough = tolerance**2 * size
        for _ in range(most):
            self.monitor.check()
            is_open = ~(size <= enough)
            if not is_open.any():
                return solution
            image = self.times(direction)
            length = ratio(size * is_open, torch.linalg.vecdot(direction, image, dim=0))
            solution.addcmul_(direction, length)
            residual.addcmul_(image, length, value=-1)
            nudged, last_size = precondition(residual), size
            size = torch.linalg.vecdot(residual, nudged, dim=0)
            direction = nudged.addcmul_(direction, ratio(size * is_open, last_size))
        return None

    @cached_property
    def _inverse_diagonal(self) -> Tensor:
        of_models = self.gram.degrees + 1 / self.connections.sizes
        return 1 / (torch.cat([of_models, self.gram.terms.diagonal()]) + self.ridge)[:, None]

    def _scaled(self, columns: Tensor) -> Tensor:
        return columns * self._inverse_diagonal

    def _factored(self, columns: Tensor) -> Tensor:
        scaled, models = self._scaled(columns), len(self.gram.degrees)
        if self._factor:
            scaled[:models] = torch.from_numpy(self._factor.solve(columns[:models].cpu().numpy()))
        return scaled

    @cached_property
    def _factor(self) -> Any:
        """A sparse factor of the models' block, or of its chains alone. None if too costly."""
        from scipy import sparse
        from scipy.sparse import linalg

        links, group = self.gram.links, self.connections.group.cpu().numpy()
        parts = (links.rows, links.columns, self.gram.weights, self.gram.degrees)
        rows, columns, weights, degrees = (part.cpu().numpy() for part in parts)
        # Holding one model of each group stands in for the centring term, which is dense.
        diagonal, by_degree = degrees * (1 + 1e-12) + self.ridge, np.argsort(-degrees)
        diagonal[by_degree[np.unique(group[by_degree], return_index=True)[1]]] += 1
        is_thin = np.bincount(rows) <= THIN_OPPONENTS + 1
        for kept in (np.ones(len(rows), bool), is_thin[rows] | is_thin[columns]):
            pairs = sparse.csr_array(
                (weights[kept], (rows[kept], columns[kept])), (len(group),) * 2
            )
            matrix = sparse.diags_array(diagonal, format="csr") - pairs
            if _factor_work(matrix) <= MOST_FACTOR_WORK:
                options = {"SymmetricMode": True}
                return linalg.splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0, options=options)
        return None


def _factor_work(matrix: Any) -> float:
    """A bound on the multiplications: in a banded order, a row's fill stays within its band.

    Hubs, such as a baseline, would widen every band. They go last, and add themselves to each.
    """
    from scipy.sparse import csgraph

    opponents = np.diff(matrix.indptr)
    by_opponents = np.argsort(-opponents)
    hubs = int((opponents[by_opponents[:MOST_HUBS]] > HUB_FACTOR * np.median(opponents)).sum())
    rest = matrix[by_opponents[hubs:]][:, by_opponents[hubs:]]
    place = np.argsort(csgraph.reverse_cuthill_mckee(rest, symmetric_mode=True))
    widths = place - np.minimum.reduceat(place[rest.indices], rest.indptr[:-1])
    return float(np.square(widths + hubs, dtype=float).sum())
