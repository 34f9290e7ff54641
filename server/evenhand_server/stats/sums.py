"""Sums over a design's votes, where vote n has the row x and a value v from the caller.

`_Plain` multiplies by the dense matrix. The others get the same sums without building it.
"""

from typing import Protocol

from torch import Tensor

from evenhand_server.stats.design import Block, Design


class Sum(Protocol):
    """A running sum: `add` each block with a value for each of its votes, then read the `total`."""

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
        if len(block.columns):
            self._sum[self._design.terms(block.section)].addmv_(block.columns, values)

    def total(self) -> Tensor:
        self._sum[: self._design.num_models] = self._models.net()
        return self._sum


class _GramByIndex:
    """Σ v·x·xᵀ in three parts: models by models, controls by models, and controls by controls.

    The first is the graph Laplacian of the pairs' totals. Of the last, only the lower half is
    summed.
    """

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
        """Assemble the three parts into one symmetric matrix."""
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
