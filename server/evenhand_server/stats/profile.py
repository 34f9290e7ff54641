"""Profile-likelihood bounds, for contrasts whose votes are all, or nearly all, one way.

There the sandwich collapses and a Wald interval explodes, but the loss still says which values
the votes rule out (Heinze and Schemper, 2002).
"""

from torch import Tensor

from evenhand_server.stats.fit import Fitted
from evenhand_server.stats.newton import minimise

# Work allowed for one family of contrasts, counted in votes visited: some ten seconds of a core.
BUDGET = 4e8
# A refit starts near its optimum, and takes about this many Newton iterations.
ITERATIONS_PER_REFIT = 5
# The fixed cost of an iteration's calls into torch, counted in votes.
ITERATION_OVERHEAD = 10_000
# Factorising n parameters takes as long as visiting n³ / this many votes for a Hessian.
FACTORISING_SPEED = 1500

# The first distance tried, in log-odds: about where a long unbroken run of wins has its bound.
FIRST_DISTANCE = 4.0
# Where the profile is nearly flat Newton's step is huge, so this caps a distance's growth.
MOST_GROWTH = 4
# A bound this far away in log-odds is as good as none, and ends the search.
FARTHEST = 1e4
# Stands in for a slope that is zero or, by rounding, negative.
LEAST_SLOPE = 1e-12
# A guard against running for ever: a bound usually takes under ten steps.
MAX_STEPS = 40
# For the logits of a refit, and relative for a bound: far below the digits that are reported.
TOLERANCE = 1e-6


class Profile:
    """The least loss of a fit as a function of one contrast·θ, with the rest of θ refitted.

    A contrast is a vector as long as θ. `covariance` is the fit's model-based one.
    """

    def __init__(self, fitted: Fitted, covariance: Tensor) -> None:
        self._objective, self._theta = fitted.objective, fitted.optimum.theta
        self._covariance = covariance
        self._least = self._objective.loss(self._theta)

    @staticmethod
    def affordable(fitted: Fitted, refits: int) -> bool:
        """Whether this many refits stay within `BUDGET`."""
        size = fitted.design.size
        one_iteration = (
            ITERATION_OVERHEAD + len(fitted.design.votes) + size**2 + size**3 / FACTORISING_SPEED
        )
        return ITERATIONS_PER_REFIT * refits * one_iteration <= BUDGET

    def rise(self, contrast: Tensor, value: float) -> float:
        """How much higher the least loss is with contrast·θ held at `value`."""
        return self._refit(contrast, self._theta, value)[1]

    def bound(self, contrast: Tensor, rise: float, side: int) -> float:
        """The value, above (+1) or below (−1) the estimate, at which the loss is `rise` higher."""
        centre = float(contrast @ self._theta)
        theta, distance = self._theta, FIRST_DISTANCE
        for _ in range(MAX_STEPS):
            theta, risen = self._refit(contrast, theta, centre + side * distance)
            gradient, _ = self._objective.derivatives(theta, hessian=False)
            slope = side * float(gradient @ contrast / (contrast @ contrast))
            # The profile is convex, so Newton's steps close in on the bound from outside it.
            move = (rise - risen) / max(slope, LEAST_SLOPE)
            distance = min(distance + move, MOST_GROWTH * distance, FARTHEST)
            if abs(move) < TOLERANCE * distance or distance == FARTHEST:
                break
        return centre + side * distance

    def _refit(self, contrast: Tensor, start: Tensor, value: float) -> tuple[Tensor, float]:
        """Minimise with contrast·θ held at `value`. Returns θ, and the loss above the optimum's."""
        # Move to the constraint in the direction that the covariance says costs the least loss.
        along = self._covariance @ contrast
        start = start + along * (value - contrast @ start) / (contrast @ along)
        refit = minimise(self._objective, start, tolerance=TOLERANCE, hold=contrast)
        # A refit that fell short would overstate the rise, so it rules nothing out.
        rise = self._objective.loss(refit.theta) - self._least if refit.converged else 0.0
        return refit.theta, rise
