"""Solves with the Hessian for Newton's method, reusing an old one for as long as it serves.

Textbook Newton computes and factorises a Hessian at every step. That costs several gradients, and
near the optimum the Hessian hardly changes. So the last factor is kept, and corrected by how the
gradient has changed since, as in L-BFGS (Nocedal, 1980).
"""

import torch
from torch import Tensor

from evenhand_server.stats.design import Design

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


def factorise(hessian: Tensor) -> Tensor | None:
    """The lower Cholesky factor, or None where some direction has almost no curvature."""
    factor, failed = torch.linalg.cholesky_ex(hessian)
    return None if failed or not factor.diagonal().min() > LEAST_PIVOT else factor


class Curvature:
    """Stands in for the Hessian during one minimisation.

    `factor` is the Cholesky factor in use, or None when the next step needs a new Hessian.
    """

    def __init__(self, design: Design, factor: Tensor | None) -> None:
        self.factor = factor
        # For each step since the factor: the change in θ, that in the gradient, and their product.
        self._secants: list[tuple[Tensor, Tensor, float]] = []
        self._last: tuple[Tensor, Tensor] | None = None
        gradient_cost = len(design.votes) + GRADIENT_OVERHEAD
        factorising = design.size**3 / (FACTORISING_SPEED * gradient_cost)
        self._renewal_in_steps = HESSIAN_PASSES + factorising + STEPS_AFTER_RENEWAL

    def update(self, theta: Tensor, gradient: Tensor, hessian: Tensor | None) -> None:
        """Take in the derivatives at θ. Afterwards `factor` is None if the Hessian is singular."""
        if hessian is not None:
            self.factor, self._secants = factorise(hessian), []
        elif self._last is not None:
            last_theta, last_gradient = self._last
            moved, change = theta - last_theta, gradient - last_gradient
            bend = float(moved @ change)
            if bend > 0:
                self._secants.append((moved, change, bend))
        self._last = theta, gradient

    def solve(self, vector: Tensor) -> Tensor:
        """H⁻¹·vector, by the two loops of L-BFGS around a solve with the factor."""
        assert self.factor is not None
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
            reach > STALE_REACH
            or shrink > STALLED_SHRINK
            or reach * shrink**self._renewal_in_steps > tolerance
        ):
            self.factor = None
