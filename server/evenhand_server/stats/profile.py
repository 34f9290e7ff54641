"""Profile-likelihood bounds, for contrasts whose votes are all, or nearly all, one way.

There the sandwich collapses and a Wald interval explodes, but the loss still says which values
the votes rule out (Heinze and Schemper, 2002).
"""

from torch import Tensor

from evenhand_server.stats.fit import Fitted
from evenhand_server.stats.newton import minimise

# Work allowed for one family of contrasts, counted in votes visited: some ten seconds of a core.
BUDGET = 4e8
FARTHEST = 1e4


class Profile:
    def __init__(self, fitted: Fitted, covariance: Tensor) -> None:
        self._objective, self._theta = fitted.objective, fitted.optimum.theta
        self._covariance = covariance
        self._least = self._objective.loss(self._theta)

    @staticmethod
    def affordable(fitted: Fitted, refits: int) -> bool:
        size = fitted.design.size
        one_iteration = 10_000 + len(fitted.design.votes) + size**2 + size**3 / 1500
        return 5 * refits * one_iteration <= BUDGET

    def rise(self, contrast: Tensor, value: float) -> float:
        """How much higher the least loss is with contrast·θ held at `value`."""
        return self._refit(contrast, self._theta, value)[1]

    def bound(self, contrast: Tensor, rise: float, side: int) -> float:
        """The value, above (+1) or below (−1) the estimate, at which the loss is `rise` higher."""
        centre = float(contrast @ self._theta)
        theta, distance = self._theta, 4.0
        for _ in range(40):
            theta, risen = self._refit(contrast, theta, centre + side * distance)
            gradient, _ = self._objective.derivatives(theta, hessian=False)
            slope = side * float(gradient @ contrast / (contrast @ contrast))
            # The profile is convex, so Newton's steps close in on the bound from outside it.
            move = (rise - risen) / max(slope, 1e-12)
            distance = min(distance + move, 4 * distance, FARTHEST)
            if abs(move) < 1e-6 * distance or distance == FARTHEST:
                break
        return centre + side * distance

    def _refit(self, contrast: Tensor, start: Tensor, value: float) -> tuple[Tensor, float]:
        along = self._covariance @ contrast
        start = start + along * (value - contrast @ start) / (contrast @ along)
        theta = minimise(self._objective, start, tolerance=1e-6, hold=contrast).theta
        return theta, self._objective.loss(theta) - self._least
