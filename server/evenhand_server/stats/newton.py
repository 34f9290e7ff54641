"""Newton's method with a line search, reusing a Hessian for as long as it serves."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand_server.stats.objective import Objective

MAX_ITERATIONS = 200
# The logistic loss has |f'''| <= f'', so a Newton step that moves no logit further than this
# always descends (Bach, 2010), and the loss itself need not be computed.
SAFE_REACH = 1.5
LONGEST_REACH = 60.0


@dataclass(frozen=True)
class Optimum:
    theta: Tensor
    iterations: int
    converged: bool


def factorise(hessian: Tensor) -> Tensor | None:
    """The Cholesky factor, or None where some direction has no curvature to speak of."""
    factor, failed = torch.linalg.cholesky_ex(hessian)
    return None if failed or not factor.diagonal().min() > 3e-6 else factor


def solve(factor: Tensor, vector: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, vector[:, None], upper=False)
    solution: Tensor = torch.linalg.solve_triangular(factor.mT, half, upper=True)
    return solution[:, 0]


def minimise(
    objective: Objective,
    start: Tensor,
    *,
    tolerance: float = 1e-8,
    factor: Tensor | None = None,
    hold: Tensor | None = None,
) -> Optimum:
    """Start with `factor` for the Hessian's if given, and keep hold·θ where it is."""
    theta, last_reach = start, float("inf")
    for iteration in range(1, MAX_ITERATIONS + 1):
        gradient, hessian = objective.derivatives(theta, hessian=factor is None)
        if hessian is not None:
            factor = factorise(hessian)
        if factor is None:
            return Optimum(theta, iteration, converged=False)
        step = solve(factor, gradient)
        if hold is not None:
            along = solve(factor, hold)
            step -= along * (hold @ step) / (hold @ along)
        reach, decrement = objective.reach(step), float(gradient @ step)
        # Where only the ridge curves the loss, rounding keeps the step from ever being tiny.
        if reach < tolerance or (abs(decrement) < 1e-14 and last_reach / 2 < reach < 1e-4):
            return Optimum(theta - step, iteration, converged=True)
        if reach > SAFE_REACH:
            step *= _step_size(objective, theta, step, reach, decrement)
        theta = theta - step
        if reach > 1 or reach > last_reach / 5:
            factor = None
        last_reach = reach
    return Optimum(theta, MAX_ITERATIONS, converged=False)


def _step_size(
    objective: Objective, theta: Tensor, step: Tensor, reach: float, decrement: float
) -> float:
    """Backtrack until Armijo's condition holds or the step is known to be safe."""
    loss, size = objective.loss(theta), min(1.0, LONGEST_REACH / reach)
    while size * reach > SAFE_REACH:
        if objective.loss(theta - size * step) <= loss - 0.1 * size * decrement:
            break
        size /= 2
    return size
