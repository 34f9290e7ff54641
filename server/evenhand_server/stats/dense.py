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


def _strips(count: int, work_each: int) -> list[slice]:
    """Splits `count` rows or columns, each of which takes `work_each` multiplications."""
    return list(spans(0, count, max(NARROWEST_STRIP, STRIP_WORK // max(work_each, 1))))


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


def cholesky(matrix: Tensor, monitor: Monitor) -> Tensor | None:
    """The lower Cholesky factor, or None if the matrix is not positive definite."""
    strips = _strips(len(matrix), matrix.numel() // 2)
    factor: Tensor
    if len(strips) <= 1:
        monitor.check()
        factor, failed = torch.linalg.cholesky_ex(matrix)
        return None if failed else factor
    factor = torch.zeros_like(matrix).T  # By columns, as LAPACK's solvers want it.
    for strip in strips:
        monitor.check()
        done, width = factor[strip.start :, : strip.start], strip.stop - strip.start
        rest = matrix[strip.start :, strip].addmm(done, done[:width].T, alpha=-1)
        corner, failed = torch.linalg.cholesky_ex(rest[:width])
        if failed:
            return None
        factor[strip, strip] = corner
        factor[strip.stop :, strip] = torch.linalg.solve_triangular(
            corner.T, rest[width:], upper=True, left=False
        )
    return factor


def cholesky_inverse(factor: Tensor, monitor: Monitor) -> Tensor:
    """(L·Lᵀ)⁻¹ from the lower factor L. Each strip follows from the inverse of those after it."""
    strips = _strips(len(factor), factor.numel())
    if len(strips) <= 1:
        monitor.check()
        return torch.cholesky_inverse(factor)
    inverse = factor.new_empty(factor.shape)
    for strip in reversed(strips):
        monitor.check()
        corner, later = factor[strip, strip], slice(strip.stop, None)
        loads = torch.linalg.solve_triangular(corner, factor[later, strip], upper=False, left=False)
        below = (inverse[later, later] @ loads).neg_()
        own = torch.cholesky_inverse(corner) - loads.T @ below
        inverse[strip, strip] = (own + own.T) / 2
        inverse[later, strip], inverse[strip, later] = below, below.T
    return inverse
