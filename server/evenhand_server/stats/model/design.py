"""The model's design matrix, and its product with the parameters.

Vote n has the row x = (1[a] − 1[b], its control columns), and the parameters are
θ = (utilities, coefficients). With per-judge coefficients the votes are sorted by judge, and each
judge's section has its own run of coefficients. Only a small matrix is ever built; otherwise work
goes by index, a cache-sized block at a time.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor

from evenhand_server.stats.model.sparse_gram import Links
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.tensors import block_rows, spans

# A prime, so that a sample does not fall in step with a regular layout of judges or pairs.
SAMPLE_STRIDE = 17
# Up to this many votes, a pass over all of them is too cheap for a sample to pay.
MOST_UNSAMPLED_VOTES = 1 << 16
# With fewer votes than this for each parameter, a sample says too little about the whole.
LEAST_SAMPLE_PER_PARAMETER = 40
# Up to this many multiplications in a dense Hessian, the many calls of work by index cost more.
MOST_DENSE_WORK = 2_000_000
# What building and reading one dense row costs, counted in multiplications.
DENSE_ROW_OVERHEAD = 100
# The table of pairs is 2 MiB at this many models, and a larger one falls out of the cache.
MOST_TABLED_MODELS = 512
# With more models, and this many cells of a (models, models) matrix for each vote, none is built.
SPARSE_CELLS_PER_VOTE = 4
# Such a matrix is then 200 MB, and takes over a second to factorise.
MOST_DENSE_MODELS = 5_000


@dataclass(frozen=True)
class Block:
    """The design's votes at `rows`, all of one section and few enough to stay in cache."""

    rows: slice
    section: int
    model_a: Tensor
    model_b: Tensor
    pair: Tensor
    columns: Tensor
    outcome: Tensor
    weight: Tensor | None

    def weigh(self, values: Tensor) -> Tensor:
        """Each vote's value times its weight. Without weights, `values` itself."""
        return values if self.weight is None else values * self.weight


@dataclass(frozen=True)
class Design:
    """The votes to fit, none of them an abstention, with their controls.

    `columns` is (controls, votes). `pair` numbers each vote's ordered pair as a·num_models + b.
    Section s holds the votes from `section_starts[s]` up to `section_starts[s + 1]`.
    """

    votes: Votes
    columns: Tensor
    pair: Tensor
    section_starts: tuple[int, ...]
    monitor: Monitor = field(default_factory=Monitor)

    @classmethod
    def of(cls, votes: Votes, columns: Tensor, per_judge: bool, monitor: Monitor) -> Self:
        """A design of one section, or with `per_judge` one a judge, for votes sorted by judge."""
        starts = [0, len(votes)]
        if per_judge:
            starts[1:] = votes.judges().bincount(minlength=votes.num_judges).cumsum(0).tolist()
        pair = votes.model_a.to(torch.long, copy=True).mul_(votes.num_models).add_(votes.model_b)
        return cls(votes, columns, pair, tuple(starts), monitor)

    def with_columns(self, columns: Tensor) -> Self:
        """The same votes and sections with other controls."""
        design = replace(self, columns=columns)
        if self.is_sparse:
            vars(design)["links"] = self.links  # Fills the cache, which saves a sort.
        return design

    def logits(self, theta: Tensor) -> Iterator[tuple[Block, Tensor]]:
        """The model: yield each block with its votes' logits, u[a] − u[b] + coefficients·columns.

        `theta` is in natural units. The logits are new tensors, which the caller may overwrite.
        """
        if self.matrix is not None:
            yield from self._logits_by_matrix(self.matrix, theta)
        elif self.tabled:
            yield from self._logits_by_pair_table(theta)
        else:
            utility = theta[: self.num_models]
            for block in self.blocks():
                logit = utility.index_select(0, block.model_a)
                logit -= utility.index_select(0, block.model_b)
                if self.num_controls:
                    logit.addmv_(block.columns.T, theta[self.terms(block.section)])
                yield block, logit

    def joined(self, blocks: Iterable[tuple[Block, Tensor]]) -> Tensor:
        """One value a vote, from what `logits` yields."""
        whole = self.columns.new_empty(len(self.votes))
        for block, values in blocks:
            whole[block.rows] = values
        return whole

    def _logits_by_matrix(self, matrix: Tensor, theta: Tensor) -> Iterator[tuple[Block, Tensor]]:
        """A short cut for few votes: one product with the dense rows."""
        for block in self.blocks():
            yield block, matrix[block.rows] @ theta

    def _logits_by_pair_table(self, theta: Tensor) -> Iterator[tuple[Block, Tensor]]:
        """A short cut for few models: work out u[a] − u[b] once for each pair, and look it up."""
        utility = theta[: self.num_models]
        gaps = (utility[:, None] - utility).view(-1)
        for block in self.blocks():
            logit = gaps.index_select(0, block.pair)
            if self.num_controls:
                logit.addmv_(block.columns.T, theta[self.terms(block.section)])
            yield block, logit

    @property
    def num_models(self) -> int:
        return self.votes.num_models

    @property
    def num_controls(self) -> int:
        return self.columns.shape[0]

    @property
    def num_sections(self) -> int:
        return len(self.section_starts) - 1

    @cached_property
    def size(self) -> int:
        """How many parameters there are."""
        return self.num_models + self.num_sections * self.num_controls

    @cached_property
    def tabled(self) -> bool:
        """Whether one look-up in a table of pairs beats two by model."""
        cells = self.num_sections * self.num_models**2
        return cells <= len(self.votes) and self.num_models <= MOST_TABLED_MODELS

    @cached_property
    def is_sparse(self) -> bool:
        """Whether the models are so many that it pays to hold only the pairs that met."""
        models = self.num_models
        is_thin = models > MOST_DENSE_MODELS or models**2 > SPARSE_CELLS_PER_VOTE * len(self.votes)
        return models > MOST_TABLED_MODELS and is_thin

    @cached_property
    def links(self) -> Links:
        return Links.of(self.votes)

    @cached_property
    def matrix(self) -> Tensor | None:
        """The dense (votes, parameters) matrix, or None where working by index is quicker."""
        if (1 + len(self.votes)) * (self.size**2 + DENSE_ROW_OVERHEAD) > MOST_DENSE_WORK:
            return None
        matrix = self._model_rows(self.votes.model_a, self.votes.model_b)
        for block in self.blocks():
            matrix[block.rows, self.terms(block.section)] = block.columns.T
        return matrix

    def dense_rows(self, rows: Tensor) -> Tensor:
        """The rows x of these votes, as (rows, parameters)."""
        matrix = self._model_rows(self.votes.model_a[rows], self.votes.model_b[rows])
        for section, (start, stop) in enumerate(pairwise(self.section_starts)):
            is_inside = (rows >= start) & (rows < stop)
            matrix[:, self.terms(section)] = (self.columns[:, rows] * is_inside).T
        return matrix

    def _model_rows(self, model_a: Tensor, model_b: Tensor) -> Tensor:
        """Dense rows with +1 for A and −1 for B, and zeros for the controls."""
        identity = torch.eye(
            self.num_models, self.size, dtype=torch.float64, device=self.pair.device
        )
        return identity.index_select(0, model_a).sub_(identity.index_select(0, model_b))

    def zeros(self, *shape: int) -> Tensor:
        return self.columns.new_zeros(shape)

    def terms(self, section: int) -> slice:
        """Where a section's coefficients lie in θ."""
        start = self.num_models + section * self.num_controls
        return slice(start, start + self.num_controls)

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
        """Yield the votes a block at a time, checking before each for an order to stop."""
        for block in self._blocks:
            self.monitor.check()
            yield block

    @cached_property
    def sample(self) -> Self | None:
        """A design of every `SAMPLE_STRIDE`th vote, or None if there are too few to sample."""
        needed = LEAST_SAMPLE_PER_PARAMETER * SAMPLE_STRIDE * self.size
        if len(self.votes) <= max(MOST_UNSAMPLED_VOTES, needed):
            return None
        starts = tuple(math.ceil(start / SAMPLE_STRIDE) for start in self.section_starts)
        rows = torch.arange(0, len(self.votes), SAMPLE_STRIDE, device=self.pair.device)
        return self._take(rows, self.votes, starts)

    def reweighted(self, weight: Tensor, keep_rows: bool) -> Self:
        """A copy with a new `weight` for each vote.

        Unless `keep_rows` is set, it leaves out the votes of weight 0, and all ids but the models'.
        """
        votes = replace(self.votes, weight=weight)
        if keep_rows:
            return replace(self, votes=votes)
        rows = (weight > 0).nonzero()[:, 0]
        starts = torch.searchsorted(rows, rows.new_tensor(self.section_starts)).tolist()
        return self._take(rows, replace(votes, prompt=None, judge=None, voter=None), tuple(starts))

    def _take(self, rows: Tensor, votes: Votes, starts: tuple[int, ...]) -> Self:
        """A design of the given `rows` of `votes`, with sections that begin at `starts`."""
        columns = self.columns.new_empty(self.num_controls, len(rows))
        for column, taken in zip(self.columns, columns, strict=True):
            torch.index_select(column, 0, rows, out=taken)
        pair = self.pair.index_select(0, rows)
        return replace(
            self, votes=votes.take(rows), columns=columns, pair=pair, section_starts=starts
        )
