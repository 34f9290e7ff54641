"""Exact variances from a sparse Hessian: each contrast takes a solve, and no matrix is dense.

For a contrast c, z = H⁻¹c. Its model-based variance is c·z, and its robust one is zᵀBz, where B is
the sum of the scores' outer products.
"""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from evenhand_server.stats.model.design import Block
from evenhand_server.stats.model.sparse_gram import SparseGram
from evenhand_server.stats.model.sums import SparseGramSum
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.tensors import spans

# Of a solve's residual, and so about that of a variance.
TOLERANCE = 1e-8
# Contrasts to solve together. More share each pass over the links, but leave the cache.
COLUMNS_AT_ONCE = 16
# Multiplications in one chunk of a product of sparse matrices, which bounds its memory.
CHUNK_WORK = 1 << 22


class ScoreProducts(Protocol):
    """B = Σ s·sᵀ over the scores s. `work` counts the multiplications in `around`."""

    work: int

    def times(self, columns: Tensor) -> Tensor: ...

    def diagonal(self) -> Tensor:
        """The diagonal of the models' block of B."""

    def around(self, shares: Tensor) -> Tensor:
        """For each model, zᵀBz for the z that is 1 there, and its link's share at each opponent."""


class _ScoresByVote:
    work = 0

    def __init__(self, gram: SparseGram) -> None:
        self._gram = gram

    def times(self, columns: Tensor) -> Tensor:
        return self._gram.times(columns)

    def diagonal(self) -> Tensor:
        return self._gram.degrees

    def around(self, shares: Tensor) -> Tensor:
        """It leaves out the few votes between two of a model's opponents."""
        links, own = self._gram.links, self._gram.degrees
        with_opponents = links.row_sums(shares * self._gram.weights)
        return own - 2 * with_opponents + links.matrix(shares.square()) @ own


class _ScoresByCluster:
    """It keeps the scores, a row a cluster, with SciPy: torch cannot slice a sparse matrix.

    The clusters are the prompts and the voters. With both, the variance is the sum of the two
    kinds', which errs on the wide side: a vote's own square is in both.
    """

    def __init__(self, fitted: Fitted, residuals: Tensor) -> None:
        from scipy import sparse

        design, votes = fitted.design, fitted.design.votes
        assert design.num_sections == 1
        self._links, self._models, self._monitor = design.links, design.num_models, design.monitor
        places, values = [votes.model_a, votes.model_b], [residuals, -residuals]
        for term, column in enumerate(design.columns, self._models):
            places.append(torch.full_like(votes.model_a, term))
            values.append(residuals * column * fitted.objective.structure.scale[term])
        value, place = (torch.cat(part).cpu().numpy() for part in (values, places))

        def scores(cluster: Tensor) -> Any:
            sizes = cluster.bincount()
            used, rows = int(sizes.count_nonzero()), cluster.repeat(len(places)).cpu().numpy()
            # The usual small-sample correction for the number of clusters.
            corrected = value * (used / (used - 1) if used > 1 else 1.0) ** 0.5
            return sparse.csr_array((corrected, (rows, place)), (len(sizes), design.size))

        kinds = [scores(each) for each in (votes.prompt, votes.voter) if each is not None]
        self._scores = sparse.vstack(kinds, format="csr")
        self._by_model = self._scores.T.tocsr()[: self._models]
        self.work = int(
            np.diff(self._by_model.indptr) @ self._links.starts.diff().cpu().numpy().astype(int)
        )

    def times(self, columns: Tensor) -> Tensor:
        return self._tensor(self._scores.T @ (self._scores @ columns.cpu().numpy()))

    def diagonal(self) -> Tensor:
        return self._tensor(self._by_model.power(2).sum(1))

    def around(self, shares: Tensor) -> Tensor:
        from scipy import sparse

        links, models = self._links, self._models
        parts = shares.index_fill(0, links.diagonal, 1), links.columns, links.starts
        z = sparse.csr_array(
            tuple(part.cpu().numpy() for part in parts), (models, models), copy=True
        )
        z.eliminate_zeros()  # In place, which the copy keeps from reaching the links.
        squares = []
        for rows in spans(0, models, max(1, models * CHUNK_WORK // max(self.work, 1))):
            self._monitor.check()
            product = z[rows] @ self._by_model
            product.data **= 2
            squares.append(product @ np.ones(product.shape[1]))
        return self._tensor(np.concatenate(squares))

    def _tensor(self, array: Any) -> Tensor:
        return torch.from_numpy(array).to(self._links.rows.device)


class SparseSandwich:
    """The two parts of a fit's sandwich. Variances are (2, contrasts): robust, then model-based."""

    def __init__(self, fitted: Fitted) -> None:
        self._design, objective = fitted.design, fitted.objective
        residuals, squares = list[Tensor](), SparseGramSum(fitted.design)
        is_clustered = fitted.clusters is not None or fitted.design.votes.voter is not None

        def add(block: Block, residual: Tensor) -> None:
            if is_clustered:
                residuals.append(block.weigh(residual))
            else:
                squares.add(block, block.weigh(residual.square()))

        _, self.hessian = objective.sparse_derivatives(fitted.optimum.theta, add)
        self.score_products: ScoreProducts = (
            _ScoresByCluster(fitted, torch.cat(residuals))
            if is_clustered
            else _ScoresByVote(squares.total(objective.structure.scale))
        )

    def solve(self, columns: Tensor, tolerance: float = TOLERANCE) -> Tensor:
        return self.hessian.solve(columns, tolerance)

    def contrasts(self, i: Tensor, j: Tensor | None = None) -> Tensor:
        """As columns: each u[i] less u[j] or, without `j`, less the centre of its group."""
        columns, connections = (
            self._design.zeros(self._design.size, len(i)),
            self.hessian.connections,
        )
        if j is None:
            centres = torch.stack([connections.centre(model) for model in i.tolist()], 1)
            columns[: len(centres)] = -centres
        else:
            columns.scatter_(0, j.expand(1, len(i)), -1)
        return columns.scatter_add_(0, i[None], torch.ones_like(columns[:1]))

    def variances(self, i: Tensor, j: Tensor | None = None, tolerance: float = TOLERANCE) -> Tensor:
        """The variances of the `contrasts` of `i` and `j`."""
        found = self._design.zeros(2, len(i))
        for part in spans(0, len(i), COLUMNS_AT_ONCE):
            self._design.monitor.report("intervals", part.start / len(i))
            columns = self.contrasts(i[part], None if j is None else j.expand(len(i))[part])
            z = self.solve(columns, tolerance)
            found[:, part] = torch.stack(
                [(z * self.score_products.times(z)).sum(0), (z * columns).sum(0)]
            )
        return found.clamp_(min=0)
