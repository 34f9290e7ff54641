"""Solves with the Hessian for Newton's method, reusing an old one for as long as it serves.

Textbook Newton computes and factorises a Hessian at every step. That costs several gradients, and
near the optimum the Hessian hardly changes. So the last factor is kept, and corrected by how the
gradient has changed since, as in L-BFGS (Nocedal, 1980).
"""

import torch
from torch import Tensor

from evenhand_server.stats import dense
from evenhand_server.stats.model.sparse_system import NoSolutionError, SparseSystem
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.solve.objective import Objective

# A Cholesky pivot this small is a curvature of about 1e-11, which rounding alone can produce.
LEAST_PIVOT = 3e-6
# A vote's curvature changes by up to a factor of e when its logit moves this far.
STALE_REACH = 1.0
# A step that is more than this share of the one before shows that progress has stalled.
STALLED_SHRINK = 0.5
# Summing a Hessian over the votes costs about this many gradients.
HESSIAN_PASSES = 3
# Factorising n parameters takes as long as a gradient over n³ / this many votes.
FACTORISING_SPEED = 500
# The fixed cost of a gradient's calls into torch, counted in votes.
GRADIENT_OVERHEAD = 20_000
# Even a new Hessian needs about this many more steps to finish.
STEPS_AFTER_RENEWAL = 2
# Up to this many multiplications, a new Hessian takes fewer calls into torch than a correction.
CHEAP_HESSIAN_WORK = 400_000
# A sparse step is solved no more closely than the last step's reach warrants, within these bounds.
LOOSEST_SOLVE, TIGHTEST_SOLVE = 1e-2, 1e-7


def factorise(hessian: Tensor, monitor: Monitor, overwrite: bool = False) -> Tensor | None:
    """The lower Cholesky factor, or None where some direction has almost no curvature."""
    factor = dense.cholesky(hessian, monitor, overwrite)
    return None if factor is None or not float(factor.diagonal().min()) > LEAST_PIVOT else factor


class Curvature:
    """Stands in for the Hessian during one minimisation.

    `factor` is the Cholesky factor in use, or None when the next step needs a new Hessian.
    """

    def __init__(self, objective: Objective, factor: Tensor | None) -> None:
        self._objective, self.factor, design = objective, factor, objective.design
        # For each step since the factor: the change in θ, that in the gradient, and their product.
        self._secants: list[tuple[Tensor, Tensor, float]] = []
        self._last: tuple[Tensor, Tensor] | None = None
        gradient_cost = len(design.votes) + GRADIENT_OVERHEAD
        factorising = design.size**3 / (FACTORISING_SPEED * gradient_cost)
        self._renewal_in_steps = HESSIAN_PASSES + factorising + STEPS_AFTER_RENEWAL
        self._is_cheap = len(design.votes) * design.size**2 <= CHEAP_HESSIAN_WORK

    def gradient_at(self, theta: Tensor) -> Tensor:
        """The gradient, and the Hessian that `solve` then uses."""
        gradient, hessian = self._objective.derivatives(theta, hessian=self.factor is None)
        if hessian is not None:
            self.factor, self._secants = factorise(hessian, self._objective.design.monitor), []
        elif self._last is not None:
            last_theta, last_gradient = self._last
            moved, change = theta - last_theta, gradient - last_gradient
            bend = float(moved @ change)
            if bend > 0:
                self._secants.append((moved, change, bend))
        self._last = theta, gradient
        return gradient

    def solve(self, vector: Tensor) -> Tensor:
        """H⁻¹·vector, by the two loops of L-BFGS around a solve with the factor."""
        if self.factor is None:
            raise NoSolutionError
        if self._is_cheap and not self._secants:
            return torch.cholesky_solve(vector[:, None], self.factor)[:, 0]
        shares = []
        for moved, change, bend in reversed(self._secants):
            shares.append(float(moved @ vector) / bend)
            vector = vector.sub(change, alpha=shares[-1])
        half = torch.linalg.solve_triangular(self.factor, vector[:, None], upper=False)
        solution: Tensor = torch.linalg.solve_triangular(self.factor.mT, half, upper=True)[:, 0]
        for moved, change, bend in self._secants:
            solution.add_(moved, alpha=shares.pop() - float(change @ solution) / bend)
        return solution

    def drop_if_stale(self, reach: float, shrink: float, tolerance: float) -> None:
        """Drop the factor unless it should get to `tolerance` sooner than a new one would.

        The last step moved no logit further than `reach`, which was `shrink` times the one before.
        """
        if (
            self._is_cheap
            or reach > STALE_REACH
            or shrink > STALLED_SHRINK
            or reach * shrink**self._renewal_in_steps > tolerance
        ):
            self.factor = None


class SparseCurvature:
    """As `Curvature`, for many models. It factorises nothing, so each step has a new Hessian."""

    factor = None

    def __init__(self, objective: Objective) -> None:
        self._objective, self._tolerance = objective, LOOSEST_SOLVE
        self._hessian: SparseSystem

    def gradient_at(self, theta: Tensor) -> Tensor:
        gradient, self._hessian = self._objective.sparse_derivatives(theta)
        return gradient

    def solve(self, vector: Tensor) -> Tensor:
        return self._hessian.solve(vector[:, None], self._tolerance)[:, 0]

    def drop_if_stale(self, reach: float, shrink: float, tolerance: float) -> None:
        self._tolerance = max(LOOSEST_SOLVE * min(reach, 1) ** 2, TIGHTEST_SOLVE)
