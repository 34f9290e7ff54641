"""A sum of v·x·xᵀ over the votes, held in memory that grows with the votes and not the models².

Its models' block is a graph Laplacian: only pairs that met have an entry.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from evenhand_server.stats.model.votes import Votes


@dataclass
class Links:
    """The entries of a Laplacian, by row: each pair that met, both ways round, and the diagonal.

    `of_votes` is (2, votes): each vote's entries (a, b) and (b, a). `diagonal` has the (m, m).
    `is_chain_like` is set once the graph has proved to be more of a chain than a web.
    """

    starts: Tensor
    rows: Tensor
    columns: Tensor
    of_votes: Tensor
    diagonal: Tensor
    is_chain_like: bool = False

    @classmethod
    def of(cls, votes: Votes) -> Self:
        size, a, b = votes.num_models, votes.model_a.long(), votes.model_b.long()
        models = torch.arange(size + 1, device=a.device)
        keys = torch.cat([a * size + b, b * size + a, models[:-1] * (size + 1)])
        keys, places = torch.unique(keys, return_inverse=True)
        starts = torch.searchsorted(keys, models * size)
        rows = torch.repeat_interleave(starts.diff())
        columns = (keys - rows * size).int()
        return cls(starts.int(), rows, columns, places[:-size].view(2, len(a)), places[-size:])

    def matrix(self, values: Tensor) -> Tensor:
        """The sparse (models, models) matrix with these entries."""
        shape = (len(self.diagonal),) * 2
        with warnings.catch_warnings(action="ignore"):  # torch calls its sparse support beta
            return torch.sparse_csr_tensor(
                self.starts, self.columns, values, shape, device=values.device
            )

    def row_sums(self, values: Tensor) -> Tensor:
        return self.matrix(values) @ values.new_ones(len(self.diagonal))


@dataclass(frozen=True)
class SparseGram:
    """`weights` has each link's total, with 0 on the diagonal, and `degrees` their row sums.

    `crossed` is the block (models, terms), and `terms` the block (terms, terms).
    """

    links: Links
    weights: Tensor
    degrees: Tensor
    crossed: Tensor
    terms: Tensor

    @cached_property
    def _adjacency(self) -> Tensor:
        return self.links.matrix(self.weights)

    def times(self, columns: Tensor) -> Tensor:
        """Its product with a (parameters, any) matrix."""
        models = len(self.degrees)
        product = torch.empty_like(columns)
        utilities, top = columns[:models], product[:models]
        torch.mul(utilities, self.degrees[:, None], out=top)
        if columns.shape[1] == 1:  # Twice as quick as a matrix of one column.
            top[:, 0] -= self._adjacency @ utilities[:, 0]
        else:
            top.addmm_(self._adjacency, utilities, alpha=-1)
        if len(self.terms):
            top.addmm_(self.crossed, columns[models:])
            product[models:] = self.crossed.T @ utilities + self.terms @ columns[models:]
        return product
