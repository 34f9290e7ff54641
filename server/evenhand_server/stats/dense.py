"""Dense linear algebra in strips, so that an order to stop is heard between them.

One call into LAPACK cannot be interrupted, and with 5,000 parameters it takes many seconds. The
strips do the same arithmetic in all. A matrix that fits in one strip takes the single call.
"""

from functools import partial

import torch
from torch import Tensor

from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.tensors import spans

# Multiplications between two checks for a stop: about a third of a second of one core.
STRIP_WORK = 1 << 32
# In a narrower strip, moving the numbers takes longer than multiplying them.
NARROWEST_STRIP = 32
# A wider strip of a triangle spends more on its corner than it gains in speed.
WIDEST_STRIP = 192


def _strips(count: int, work_each: int) -> list[slice]:
    """Splits `count` rows or columns, each of which takes `work_each` multiplications."""
    return list(spans(0, count, max(NARROWEST_STRIP, STRIP_WORK // max(work_each, 1))))


def _triangle_strips(matrix: Tensor) -> list[slice]:
    """Splits the columns of a matrix of which only the lower half is worked on."""
    width = min(WIDEST_STRIP, STRIP_WORK // max(matrix.numel(), 1))
    return list(spans(0, len(matrix), max(NARROWEST_STRIP, width)))


def product(first: Tensor, *others: Tensor, monitor: Monitor) -> Tensor:
    """The product of these matrices, taken from left to right."""
    for other in others:
        result = first.new_empty(len(first), other.shape[1])
        for rows in _strips(len(first), other.numel()):
            monitor.check()
            torch.mm(first[rows], other, out=result[rows])
        first = result
    return first


def solve(matrix: Tensor, right: Tensor, monitor: Monitor) -> Tensor:
    """matrix⁻¹ @ right, for a matrix that is positive definite, or would be but for rounding."""
    if (factor := cholesky(matrix, monitor)) is not None:
        solved = partial(torch.cholesky_solve, input2=factor)
    else:
        solved = partial(torch.linalg.lu_solve, *torch.linalg.lu_factor(matrix))
    result = torch.empty_like(right)
    for columns in _strips(right.shape[1], matrix.numel()):
        monitor.check()
        result[:, columns] = solved(right[:, columns])
    return result


def cholesky(matrix: Tensor, monitor: Monitor, overwrite: bool = False) -> Tensor | None:
    """The lower Cholesky factor, or None if the matrix is not positive definite.

    With `overwrite`, the factor may take the matrix's memory.
    """
    strips = _triangle_strips(matrix)
    factor: Tensor
    if len(strips) <= 1:
        monitor.check()
        factor, failed = torch.linalg.cholesky_ex(matrix)
        return None if failed else factor
    factor = (matrix if overwrite else matrix.clone()).T  # By columns, as LAPACK's solvers want it.
    for strip in strips:
        monitor.check()
        done, width = factor[strip.start :, : strip.start], strip.stop - strip.start
        rest = factor[strip.start :, strip].addmm_(done, done[:width].T, alpha=-1)
        corner, failed = torch.linalg.cholesky_ex(rest[:width])
        if failed:
            return None
        factor[: strip.start, strip], factor[strip, strip] = 0, corner
        factor[strip.stop :, strip] = torch.linalg.solve_triangular(
            corner.T, rest[width:], upper=True, left=False
        )
    return factor


def cholesky_inverse(factor: Tensor, monitor: Monitor) -> Tensor:
    """(L·Lᵀ)⁻¹ from the lower factor L. Each strip follows from the inverse of those after it."""
    strips = _triangle_strips(factor)
    if len(strips) <= 1:
        monitor.check()
        return torch.cholesky_inverse(factor)
    inverse = factor.new_empty(factor.shape)
    for strip in reversed(strips):
        monitor.check()
        corner, later = factor[strip, strip], slice(strip.stop, None)
        loads = _loads(factor, strip)
        below = (inverse[later, later] @ loads).neg_()
        own = torch.cholesky_inverse(corner) - loads.T @ below
        inverse[strip, strip] = (own + own.T) / 2
        inverse[later, strip], inverse[strip, later] = below, below.T
    return inverse


def sandwich(bread: Tensor, middle: Tensor, monitor: Monitor) -> Tensor:
    """bread·middle·bread for symmetric matrices: the lower half a strip at a time, then mirrored.

    Working from the Cholesky factor takes fewer steps, but loses a digit on unbeaten models.
    """
    result = torch.empty_like(middle)
    for rows in _triangle_strips(middle):
        monitor.check()
        strip = bread[rows] @ middle @ bread[:, : rows.stop]
        result[rows, : rows.stop], result[: rows.stop, rows] = strip, strip.T
    return result


def _loads(factor: Tensor, strip: slice) -> Tensor:
    """The multiples of the strip's rows that elimination takes from each later row."""
    corner, below = factor[strip, strip], factor[strip.stop :, strip]
    loads: Tensor = torch.linalg.solve_triangular(corner, below, upper=False, left=False)
    return loads
