"""Newton's method with a backtracking line search.

A step is measured by its *reach*: an upper bound on how far it moves any utility or logit.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from evenhand_server.stats.model.sparse_system import NoSolutionError
from evenhand_server.stats.solve.curvature import STALLED_SHRINK, Curvature, SparseCurvature
from evenhand_server.stats.solve.objective import Objective

# A guard against running for ever: even an unbeaten model needs only a few dozen.
MAX_ITERATIONS = 200
# The error allowed in a logit by default, far below the digits that are reported.
TOLERANCE = 1e-7

# A step this many times smaller than the tolerance ends the search with no further evidence.
NEGLIGIBLE_STEP_MARGIN = 10
# Below this reach the loss is nearly quadratic, so the last two steps predict the next.
PREDICTABLE_REACH = 1e-3
# With each step at most half the last, all that remain add up to at most twice the next.
REMAINING_STEPS_BOUND = 2
# A predicted fall in the loss this small is lost in rounding.
NOISE_DECREMENT = 1e-14
# A longer step is real movement along a flat direction, however little the loss falls.
NOISE_REACH = 1e-4

# The logistic loss has |f'''| <= f'', so a Newton step that moves no logit further than this
# always descends (Bach, 2010), and the loss itself need not be computed.
SAFE_REACH = 1.5
# σ is flat to rounding well within this distance, so the line search starts no further out.
LONGEST_REACH = 60.0
# Armijo's condition: the share of its predicted fall in the loss that a step must achieve.
SUFFICIENT_DECREASE = 0.1


@dataclass(frozen=True)
class Optimum:
    """Where a search ended. `factor` is the Cholesky factor of the last Hessian, if it is kept."""

    theta: Tensor
    iterations: int
    converged: bool
    factor: Tensor | None = None


def minimise(
    objective: Objective,
    start: Tensor,
    *,
    tolerance: float = TOLERANCE,
    factor: Tensor | None = None,
    hold: Tensor | None = None,
    most_iterations: int = MAX_ITERATIONS,
) -> Optimum:
    """Search from `start` until no logit is further than `tolerance` from its optimum.

    `factor` is the Cholesky factor of an approximate Hessian, to take the first steps with. With
    the vector `hold`, hold·θ keeps its value at `start`. The result is marked as not converged if
    a Hessian is singular or the iterations run out.
    """
    theta, last_reach = start, math.nan
    is_sparse = objective.is_sparse and factor is None
    curvature = SparseCurvature(objective) if is_sparse else Curvature(objective, factor)
    for iteration in range(1, most_iterations + 1):
        gradient = curvature.gradient_at(theta)
        try:
            step = _newton_step(curvature.solve, gradient, hold)
        except NoSolutionError:
            return Optimum(theta, iteration, converged=False)
        reach, decrement = objective.reach(step), float(gradient @ step)
        shrink = reach / last_reach

        if _has_converged(reach, shrink, decrement, tolerance):
            return Optimum(theta - step, iteration, converged=True, factor=curvature.factor)

        if reach > SAFE_REACH:
            step *= _line_search(objective, theta, step, reach, decrement)
        theta, last_reach = theta - step, reach
        curvature.drop_if_stale(reach, shrink, tolerance)
    return Optimum(theta, most_iterations, converged=False)


def _newton_step(
    solve: Callable[[Tensor], Tensor], gradient: Tensor, hold: Tensor | None
) -> Tensor:
    """H⁻¹·gradient, to be subtracted from θ, less any part that would change hold·θ."""
    step = solve(gradient)
    if hold is not None:
        along = solve(hold)
        step -= along * (hold @ step) / (hold @ along)
    return step


def _has_converged(reach: float, shrink: float, decrement: float, tolerance: float) -> bool:
    """Whether this step is the last one needed.

    `shrink` is its reach over that of the step before. On the first step it is NaN, which fails
    every comparison. `decrement` is gradient·step.
    """
    if NEGLIGIBLE_STEP_MARGIN * reach < tolerance:
        return True
    # Steps shrink geometrically or faster, so the next will reach at most reach·shrink.
    if reach < PREDICTABLE_REACH and REMAINING_STEPS_BOUND * reach * shrink < tolerance:
        return True
    # Where only the ridge curves the loss, rounding keeps the step from ever being tiny.
    return abs(decrement) < NOISE_DECREMENT and reach < NOISE_REACH and shrink > STALLED_SHRINK


def _line_search(
    objective: Objective, theta: Tensor, step: Tensor, reach: float, decrement: float
) -> float:
    """The share of `step` to take: halved until the loss falls enough or the reach is safe."""
    loss, size = objective.loss(theta), min(1.0, LONGEST_REACH / reach)
    while size * reach > SAFE_REACH:
        if objective.loss(theta - size * step) <= loss - SUFFICIENT_DECREASE * size * decrement:
            break
        size /= 2
    return size
