"""The model's design matrix, and its product with the parameters.

Vote n has the row x = (1[a] − 1[b], its control columns), and the parameters are
θ = (utilities, coefficients). With per-judge coefficients the votes are sorted by judge, and each
judge's section has its own run of coefficients. Only a small matrix is ever built; otherwise work
goes by index, a cache-sized block at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor

from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.tensors import block_rows, places_of, spans
from evenhand_server.stats.votes import Votes

# A prime, so that a sample does not fall in step with a regular layout of judges or pairs.
SAMPLE_STRIDE = 17
MOST_DENSE_WORK = 2_000_000


@dataclass(frozen=True)
class Block:
    rows: slice
    section: int
    model_a: Tensor
    model_b: Tensor
    pair: Tensor
    columns: Tensor
    outcome: Tensor
    weight: Tensor | None

    def weigh(self, values: Tensor) -> Tensor:
        return values if self.weight is None else values * self.weight


@dataclass(frozen=True)
class Design:
    """`votes` holds no abstention; `columns` is (controls, votes); `pair` is a·M + b."""

    votes: Votes
    columns: Tensor
    pair: Tensor
    section_starts: tuple[int, ...]
    monitor: Monitor = field(default_factory=Monitor)

    @classmethod
    def of(cls, votes: Votes, columns: Tensor, per_judge: bool, monitor: Monitor) -> Self:
        starts = [0, len(votes)]
        if per_judge:
            starts[1:] = votes.judges().bincount(minlength=votes.num_judges).cumsum(0).tolist()
        pair = votes.model_a.to(torch.long, copy=True).mul_(votes.num_models).add_(votes.model_b)
        return cls(votes, columns, pair, tuple(starts), monitor)

    @property
    def num_models(self) -> int:
        return self.votes.num_models

    @property
    def num_sections(self) -> int:
        return len(self.section_starts) - 1

    @cached_property
    def size(self) -> int:
        """How many parameters there are."""
        return self.num_models + self.num_sections * len(self.columns)

    @cached_property
    def tabled(self) -> bool:
        """Whether one look-up in a table of pairs beats two by model."""
        cells = self.num_sections * self.num_models**2
        return cells <= len(self.votes) and self.num_models <= 512

    @cached_property
    def matrix(self) -> Tensor | None:
        """The rows themselves, where there are so few that a call into torch costs more."""
        if len(self.votes) * (self.size**2 + 100) > MOST_DENSE_WORK:
            return None
        identity = torch.eye(
            self.num_models, self.size, dtype=torch.float64, device=self.pair.device
        )
        matrix = identity.index_select(0, self.votes.model_a)
        matrix -= identity.index_select(0, self.votes.model_b)
        for block in self.blocks():
            matrix[block.rows, self.terms(block.section)] = block.columns.T
        return matrix

    def zeros(self, *shape: int) -> Tensor:
        return self.columns.new_zeros(shape)

    def terms(self, section: int) -> slice:
        """Where a section's coefficients lie in θ."""
        start = self.num_models + section * len(self.columns)
        return slice(start, start + len(self.columns))

    @cached_property
    def _blocks(self) -> list[Block]:
        votes = self.votes
        return [
            Block(
                rows,
                section,
                votes.model_a[rows],
                votes.model_b[rows],
                self.pair[rows],
                self.columns[:, rows],
                votes.outcome[rows],
                None if votes.weight is None else votes.weight[rows],
            )
            for section, (start, stop) in enumerate(pairwise(self.section_starts))
            for rows in spans(start, stop, block_rows(self.columns.device))
        ]

    def blocks(self) -> Iterator[Block]:
        for block in self._blocks:
            self.monitor.check()
            yield block

    def logits(self, theta: Tensor, offset: Tensor | None = None) -> Iterator[tuple[Block, Tensor]]:
        """The model: u[a] − u[b] + coefficients·columns, plus any offset, block by block."""
        matrix, utility = self.matrix, theta[: self.num_models]
        gaps = (utility[:, None] - utility).view(-1) if self.tabled and matrix is None else None
        for block in self.blocks():
            if matrix is not None:
                logit = matrix[block.rows] @ theta
            elif gaps is not None:
                logit = gaps.index_select(0, block.pair)
            else:
                logit = utility.index_select(0, block.model_a)
                logit -= utility.index_select(0, block.model_b)
            if matrix is None and len(block.columns):
                logit.addmv_(block.columns.T, theta[self.terms(block.section)])
            if offset is not None:
                logit += offset[block.rows]
            yield block, logit

    @cached_property
    def sample(self) -> Self | None:
        """Every `SAMPLE_STRIDE`th vote, where that still leaves plenty for each parameter."""
        if len(self.votes) <= max(1 << 16, 40 * SAMPLE_STRIDE * self.size):
            return None
        starts = tuple(-(-start // SAMPLE_STRIDE) for start in self.section_starts)
        rows = torch.arange(0, len(self.votes), SAMPLE_STRIDE, device=self.pair.device)
        return self._take(rows, self.votes, starts)

    def reweighted(self, weight: Tensor, keep_rows: bool) -> Self:
        """Unless told to keep them, it leaves out the rows that now weigh nothing."""
        votes = replace(self.votes, weight=weight)
        if keep_rows:
            return replace(self, votes=votes)
        rows = places_of(weight > 0)
        starts = torch.searchsorted(rows, rows.new_tensor(self.section_starts)).tolist()
        return self._take(rows, replace(votes, prompt=None, judge=None), tuple(starts))

    def _take(self, rows: Tensor, votes: Votes, starts: tuple[int, ...]) -> Self:
        columns = self.columns.new_empty(len(self.columns), len(rows))
        for column, taken in zip(self.columns, columns, strict=True):
            torch.index_select(column, 0, rows, out=taken)
        pair = self.pair.index_select(0, rows)
        return replace(
            self, votes=votes.take(rows), columns=columns, pair=pair, section_starts=starts
        )
