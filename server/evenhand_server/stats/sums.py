"""Sums over a design's votes, each fed a value v for every vote of a block."""

from typing import Protocol

from torch import Tensor

from evenhand_server.stats.design import Block, Design


class Sum(Protocol):
    def add(self, block: Block, values: Tensor) -> None: ...

    def total(self) -> Tensor: ...


def row_sum(design: Design) -> Sum:
    """Σ v·x."""
    return _RowSumByIndex(design) if design.matrix is None else _Plain(design.matrix, outer=False)


def gram_sum(design: Design) -> Sum:
    """Σ v·x·xᵀ."""
    return _GramByIndex(design) if design.matrix is None else _Plain(design.matrix, outer=True)


class _Plain:
    def __init__(self, matrix: Tensor, outer: bool) -> None:
        self._matrix, self._outer = matrix, outer
        self._sum = matrix.new_zeros((matrix.shape[1],) * (2 if outer else 1))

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


class _RowSumByIndex:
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
