"""The model's design matrix, never built, and the three products that every fit needs.

Vote n has the row x = (1[a] − 1[b], its control columns), and the parameters are
θ = (utilities, coefficients). With per-judge coefficients the votes are sorted by judge, and each
judge's section has its own run of coefficients. Work goes a cache-sized block at a time.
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
        utility = theta[: self.num_models]
        gaps = (utility[:, None] - utility).view(-1) if self.tabled else None
        for block in self.blocks():
            if gaps is not None:
                logit = gaps.index_select(0, block.pair)
            else:
                logit = utility.index_select(0, block.model_a)
                logit -= utility.index_select(0, block.model_b)
            if len(self.columns):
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


class SideTotals:
    """Sums a value of each vote by section and model, apart for the A and the B side."""

    def __init__(self, design: Design) -> None:
        self._design = design
        width = design.num_models if design.tabled else 2
        self._totals = design.zeros(design.num_sections, width, design.num_models)

    def add(self, block: Block, values: Tensor) -> None:
        totals = self._totals[block.section]
        if self._design.tabled:
            totals.view(-1).scatter_add_(0, block.pair, values)
        else:
            totals[0].index_add_(0, block.model_a, values)
            totals[1].index_add_(0, block.model_b, values)

    def by_section(self) -> tuple[Tensor, Tensor]:
        if self._design.tabled:
            return self._totals.sum(2), self._totals.sum(1)
        return self._totals[:, 0], self._totals[:, 1]

    def sides(self) -> tuple[Tensor, Tensor]:
        as_a, as_b = self.by_section()
        return as_a.sum(0), as_b.sum(0)

    def net(self) -> Tensor:
        as_a, as_b = self.sides()
        return as_a - as_b


class RowSum:
    """Σ v·x over the votes."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._models = SideTotals(design)
        self._sum = design.zeros(design.size)

    def add(self, block: Block, values: Tensor) -> None:
        self._models.add(block, values)
        if len(block.columns):
            self._sum[self._design.terms(block.section)].addmv_(block.columns, values)

    def total(self) -> Tensor:
        self._sum[: self._design.num_models] = self._models.net()
        return self._sum


class Gram:
    """Σ v·x·xᵀ over the votes."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._pairs = design.zeros(design.num_models, design.num_models)
        self._crossed = [SideTotals(design) for _ in range(len(design.columns))]
        self._controls = design.zeros(design.num_sections, len(self._crossed), len(self._crossed))

    def add(self, block: Block, values: Tensor) -> None:
        self._pairs.view(-1).scatter_add_(0, block.pair, values)
        for control, totals in enumerate(self._crossed):
            weighted, so_far = block.columns[control] * values, slice(control + 1)
            totals.add(block, weighted)
            self._controls[block.section, control, so_far].addmv_(block.columns[so_far], weighted)

    def total(self) -> Tensor:
        design, models = self._design, self._design.num_models
        gram = design.zeros(design.size, design.size)
        laplacian = gram[:models, :models].sub_(self._pairs).sub_(self._pairs.T)
        laplacian.diagonal().zero_().sub_(laplacian.sum(1))
        for control, totals in enumerate(self._crossed):
            as_a, as_b = totals.by_section()
            gram[models + control :: len(self._crossed), :models] = as_a - as_b
        gram[:models, models:] = gram[models:, :models].T
        for section, controls in enumerate(self._controls + self._controls.tril(-1).mT):
            gram[design.terms(section), design.terms(section)] = controls
        return gram
