"""Sums over a design's votes, where vote n has the row x and a value v from the caller.

`_Plain` multiplies by the dense matrix. The others get the same sums without building it.
"""

from typing import Protocol

from torch import Tensor

from evenhand_server.stats.model.design import Block, Design
from evenhand_server.stats.model.sparse_gram import SparseGram


class Sum(Protocol):
    """A running sum: `add` each block with a value for each of its votes, and read `total` once."""

    def add(self, block: Block, values: Tensor) -> None: ...

    def total(self) -> Tensor: ...


def row_sum(design: Design) -> Sum:
    """An empty sum of v·x, whose total is (parameters,)."""
    return _RowSumByIndex(design) if design.matrix is None else _Plain(design.matrix, outer=False)


def gram_sum(design: Design) -> Sum:
    """An empty sum of v·x·xᵀ, whose total is (parameters, parameters)."""
    return _GramByIndex(design) if design.matrix is None else _Plain(design.matrix, outer=True)


class _Plain:
    """Σ v·x·xᵀ if `outer` is set, and otherwise Σ v·x, from the dense matrix."""

    def __init__(self, matrix: Tensor, outer: bool) -> None:
        self._matrix, self._outer = matrix, outer
        size = matrix.shape[1]
        self._sum = matrix.new_zeros((size, size) if outer else (size,))

    def add(self, block: Block, values: Tensor) -> None:
        x = self._matrix[block.rows]
        if self._outer:
            self._sum.addmm_(x.T * values, x)
        else:
            self._sum.addmv_(x.T, values)

    def total(self) -> Tensor:
        return self._sum


class SideTotals:
    """Sums a value of each vote by section and model, apart for the A and the B side."""

    def __init__(self, design: Design) -> None:
        self._design = design
        # A section's totals are a table of pairs, or else one row for each side.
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
        """The totals as A and as B, each as (sections, models)."""
        if self._design.tabled:
            return self._totals.sum(2), self._totals.sum(1)
        return self._totals[:, 0], self._totals[:, 1]

    def sides(self) -> tuple[Tensor, Tensor]:
        """The totals as A and as B over all sections, each as (models,)."""
        as_a, as_b = self.by_section()
        return as_a.sum(0), as_b.sum(0)

    def net(self) -> Tensor:
        """Each model's total as A less its total as B."""
        as_a, as_b = self.sides()
        return as_a - as_b


class _RowSumByIndex:
    """Σ v·x: each model's net total of v, then each column's product with v."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._models = SideTotals(design)
        self._sum = design.zeros(design.size)

    def add(self, block: Block, values: Tensor) -> None:
        self._models.add(block, values)
        if self._design.num_controls:
            self._sum[self._design.terms(block.section)].addmv_(block.columns, values)

    def total(self) -> Tensor:
        self._sum[: self._design.num_models] = self._models.net()
        return self._sum


class _TermSums:
    """The parts of Σ v·x·xᵀ that involve a control. Of controls by controls, only the lower half is
    summed."""

    def __init__(self, design: Design) -> None:
        self._design, count = design, design.num_controls
        self._crossed = [SideTotals(design) for _ in range(count)]
        self._controls = design.zeros(design.num_sections, count, count)

    def add(self, block: Block, values: Tensor) -> None:
        for control, totals in enumerate(self._crossed):
            weighted, so_far = block.columns[control] * values, slice(control + 1)
            totals.add(block, weighted)
            self._controls[block.section, control, so_far].addmv_(block.columns[so_far], weighted)

    def rows(self) -> Tensor:
        """The sum's last rows, as (terms, parameters)."""
        design, models, count = self._design, self._design.num_models, len(self._crossed)
        rows = design.zeros(design.size - models, design.size)
        for control, totals in enumerate(self._crossed):
            as_a, as_b = totals.by_section()
            rows[control::count, :models] = as_a - as_b
        for section, controls in enumerate(self._controls + self._controls.tril(-1).mT):
            rows[section * count : (section + 1) * count, design.terms(section)] = controls
        return rows


class _GramByIndex:
    """Σ v·x·xᵀ. Its models' block is the graph Laplacian of the pairs' totals."""

    def __init__(self, design: Design) -> None:
        self._design, self._terms = design, _TermSums(design)
        self._gram = design.zeros(design.size, design.size)
        # With few votes a pair, it is quicker to enter each both ways round than to transpose.
        self._pairs = None if design.is_sparse else design.zeros(design.num_models**2)

    def add(self, block: Block, values: Tensor) -> None:
        if self._pairs is None:
            a, b, negated = block.model_a.long(), block.model_b.long(), -values
            for cells in (b.add(a, alpha=len(self._gram)), a.add(b, alpha=len(self._gram))):
                self._gram.view(-1).scatter_add_(0, cells, negated)
        else:
            self._pairs.scatter_add_(0, block.pair, values)
        self._terms.add(block, values)

    def total(self) -> Tensor:
        gram, models = self._gram, self._design.num_models
        laplacian = gram[:models, :models]
        if self._pairs is not None:
            pairs = self._pairs.view(models, models)
            laplacian.sub_(pairs).sub_(pairs.T)
        laplacian.diagonal().zero_().sub_(laplacian.sum(1))
        gram[models:] = self._terms.rows()
        gram[:models, models:] = gram[models:, :models].T
        return gram


class SparseGramSum:
    """The same sum, with no dense (models, models) block."""

    def __init__(self, design: Design) -> None:
        self._design, self._terms = design, _TermSums(design)
        self._weights = design.zeros(len(design.links.rows))

    def add(self, block: Block, values: Tensor) -> None:
        for entries in self._design.links.of_votes[:, block.rows]:
            self._weights.scatter_add_(0, entries, values)
        self._terms.add(block, values)

    def total(self, scale: Tensor | None = None) -> SparseGram:
        """With `scale`, in the solver's scaled parameters."""
        links, models, rows = self._design.links, self._design.num_models, self._terms.rows()
        if scale is not None:
            rows *= scale * scale[models:, None]
        weights = self._weights.index_fill_(0, links.diagonal, 0)
        crossed = rows[:, :models].T.contiguous()
        return SparseGram(links, weights, links.row_sums(weights), crossed, rows[:, models:])
