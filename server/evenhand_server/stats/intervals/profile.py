"""Profile-likelihood bounds, for contrasts whose votes are all, or nearly all, one way.

There the sandwich collapses and a Wald interval explodes, but the loss still says which values
the votes rule out (Heinze and Schemper, 2002).
"""

from collections.abc import Callable

import torch
from torch import Tensor

from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.solve.newton import minimise

# A refit starts near its optimum, and takes about this many Newton iterations.
ITERATIONS_PER_REFIT = 5
# The fixed cost of an iteration's calls into torch, counted in votes.
ITERATION_OVERHEAD = 10_000
# Factorising n parameters takes as long as visiting n³ / this many votes for a Hessian.
FACTORISING_SPEED = 1500
# A sparse step and its constraint take about as long as this many visits to every vote.
SPARSE_SOLVE_PASSES = 4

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


# From the values at which to hold the contrasts, to the loss's rise there and its slope.
Held = Callable[[Tensor], tuple[Tensor, Tensor]]


def outer_distance(lengths: Tensor | float, rise: Tensor, ridge: float) -> Tensor:
    """How far from its estimate a profile bound can be, for contrasts of these Euclidean lengths.

    The loss is convex, so a move δ from the optimum raises it by at least ½·ridge·|δ|².
    """
    return (lengths * (2 * rise / ridge).sqrt()).clamp(max=FARTHEST)


class Profile:
    """The least loss of a fit as a function of a contrast·θ, with the rest of θ refitted.

    Contrasts are the rows of a (contrasts, parameters) matrix. `times_covariance` multiplies such a
    matrix by the fit's model-based covariance.
    """

    def __init__(self, fitted: Fitted, times_covariance: Callable[[Tensor], Tensor]) -> None:
        self._objective, self._theta = fitted.objective, fitted.optimum.theta
        self._fitted, self._times_covariance = fitted, times_covariance

    @property
    def refit_cost(self) -> float:
        """In votes visited, as the budget counts work."""
        size, votes = self._objective.design.size, len(self._objective.design.votes)
        solving = size**2 + size**3 / FACTORISING_SPEED
        if self._objective.is_sparse:
            solving = SPARSE_SOLVE_PASSES * (ITERATION_OVERHEAD + votes)
        return ITERATIONS_PER_REFIT * (ITERATION_OVERHEAD + votes + solving)

    def rises_at_zero(self, contrasts: Tensor) -> Tensor:
        """How much higher the least loss is with each contrast held at 0."""
        return self._holding(contrasts)(contrasts.new_zeros(len(contrasts)))[0]

    def excludes_zero(self, contrasts: Tensor, rise: Tensor) -> Tensor:
        """A mask of the contrasts whose loss at 0 is more than `rise` above the least."""
        return self.rises_at_zero(contrasts) > rise

    def bounds(self, contrasts: Tensor, rise: Tensor) -> Tensor:
        """As (2, contrasts), the values below and above each estimate with a loss `rise` higher."""
        contrasts, rise = contrasts.repeat(2, 1), rise.repeat(2)
        side = rise.new_tensor([-1, 1]).repeat_interleave(len(rise) // 2)
        held, centre = self._holding(contrasts), contrasts @ self._theta
        distance = torch.full_like(rise, FIRST_DISTANCE)
        is_open = torch.ones_like(rise, dtype=torch.bool)
        for _ in range(MAX_STEPS):
            risen, slope = held((centre + side * distance).where(is_open, torch.nan))
            # The profile is convex, so Newton's steps close in on the bound from outside it, and
            # only rounding can make its slope less than that of the chord from the estimate.
            slope = (side * slope).maximum(risen / distance).clamp(min=LEAST_SLOPE)
            move = ((rise - risen) / slope).where(is_open, 0)
            distance = (distance + move).minimum(MOST_GROWTH * distance).clamp(max=FARTHEST)
            is_open &= (move.abs() >= TOLERANCE * distance) & (distance < FARTHEST)
            if not is_open.any():
                break
        return (centre + side * distance).view(2, -1)

    def _holding(self, contrasts: Tensor) -> Held:
        """Each refit starts from its contrast's last. A value of NaN asks for none."""
        thetas, least = [self._theta] * len(contrasts), self._objective.loss(self._theta)
        directions = self._times_covariance(contrasts)

        def held(values: Tensor) -> tuple[Tensor, Tensor]:
            rises, slopes = values.new_zeros(2, len(values))
            for n in values.isfinite().nonzero()[:, 0].tolist():
                contrast, along = contrasts[n], directions[n]
                # Move to the constraint in the direction that the covariance says costs least.
                start = thetas[n] + along * (values[n] - contrast @ thetas[n]) / (contrast @ along)
                refit = minimise(self._objective, start, tolerance=TOLERANCE, hold=contrast)
                thetas[n] = refit.theta
                # A refit that fell short would overstate the rise, so it rules nothing out.
                rises[n] = self._objective.loss(refit.theta) - least if refit.converged else 0.0
                gradient, _ = self._objective.derivatives(refit.theta, hessian=False)
                slopes[n] = gradient @ contrast / (contrast @ contrast)
            return rises, slopes

        return held
