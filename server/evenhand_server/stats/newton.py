"""Newton's method with a line search, reusing a Hessian for as long as it serves."""

import math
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
    factor: Tensor | None = None


def factorise(hessian: Tensor) -> Tensor | None:
    """The Cholesky factor, or None where some direction has no curvature to speak of."""
    factor, failed = torch.linalg.cholesky_ex(hessian)
    return None if failed or not factor.diagonal().min() > 3e-6 else factor


class _Curvature:
    """A factorised Hessian, corrected by what each step since has shown of the gradient.

    The corrections are those of L-BFGS (Nocedal, 1980).
    """

    def __init__(self, factor: Tensor) -> None:
        self._factor, self._secants = factor, list[tuple[Tensor, Tensor, float]]()
        self._last: tuple[Tensor, Tensor] | None = None

    def observe(self, theta: Tensor, gradient: Tensor) -> None:
        if self._last:
            moved, change = theta - self._last[0], gradient - self._last[1]
            if (bend := float(moved @ change)) > 0:
                self._secants.append((moved, change, bend))
        self._last = theta, gradient

    def solve(self, vector: Tensor) -> Tensor:
        shares = []
        for moved, change, bend in reversed(self._secants):
            shares.append(float(moved @ vector) / bend)
            vector = vector.sub(change, alpha=shares[-1])
        half = torch.linalg.solve_triangular(self._factor, vector[:, None], upper=False)
        solution: Tensor = torch.linalg.solve_triangular(self._factor.mT, half, upper=True)[:, 0]
        for moved, change, bend in self._secants:
            solution.add_(moved, alpha=shares.pop() - float(change @ solution) / bend)
        return solution


def minimise(
    objective: Objective,
    start: Tensor,
    *,
    tolerance: float = 1e-7,
    factor: Tensor | None = None,
    hold: Tensor | None = None,
    most_iterations: int = MAX_ITERATIONS,
) -> Optimum:
    """Stop with no logit further than `tolerance` from its optimum, keeping hold·θ where it is.

    The first steps use `factor` for the Hessian's, if it is given.
    """
    theta, last_reach = start, math.nan
    design, curvature = objective.design, None if factor is None else _Curvature(factor)
    # What a new Hessian costs, counted in gradients.
    price = 3 + design.size**3 / (500 * (len(design.votes) + 20_000))
    for iteration in range(1, most_iterations + 1):
        gradient, hessian = objective.derivatives(theta, hessian=curvature is None)
        if hessian is not None and (factor := factorise(hessian)) is not None:
            curvature = _Curvature(factor)
        if curvature is None:
            return Optimum(theta, iteration, converged=False)
        curvature.observe(theta, gradient)
        step = curvature.solve(gradient)
        if hold is not None:
            along = curvature.solve(hold)
            step -= along * (hold @ step) / (hold @ along)
        reach, decrement = objective.reach(step), float(gradient @ step)
        shrink = reach / last_reach
        # Steps shrink geometrically or faster, so what is left after this one is about the next.
        is_close = 10 * reach < tolerance or (reach < 1e-3 and 2 * reach * shrink < tolerance)
        # Where only the ridge curves the loss, rounding keeps the step from ever being tiny.
        is_noise = abs(decrement) < 1e-14 and reach < 1e-4 and shrink > 0.5
        if is_close or is_noise:
            return Optimum(theta - step, iteration, converged=True, factor=factor)
        if reach > SAFE_REACH:
            step *= _step_size(objective, theta, step, reach, decrement)
        theta, last_reach = theta - step, reach
        if reach > 1 or shrink > 0.5 or reach * shrink ** (price + 2) > tolerance:
            curvature = None
    return Optimum(theta, most_iterations, converged=False)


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
