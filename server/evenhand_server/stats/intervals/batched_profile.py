"""The same profile as `Profile`, with every contrast of a small fit solved at once.

Each contrast has its own θ and its own Hessian. At a point of a profile the gradient is a multiple
λ of the contrast c, so Newton's step is λ·H⁻¹c − H⁻¹·gradient. To hold a contrast, λ is chosen so
that the step ends at c·θ = 0. To find a bound, it is chosen so that the loss's quadratic model
ends at the rise wanted (Venzon and Moolgavkar, 1988), which spares a search over refits.

Far from the estimate, a vote's loss is nearly two straight lines, and a line search would stop at
each vote's bend in turn. So every step is taken whole, and each vote has a *base* logit, around
which its loss is expanded. A base follows its logit, but slows down in the bend. Once the bases
have caught up, these are Newton's own steps.
"""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import softplus

from evenhand_server.stats.intervals.elimination import Elimination
from evenhand_server.stats.intervals.profile import FARTHEST, Profile
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.solve.objective import LINEAR_LOGIT

# A bound takes at most about this many iterations for each refit that `Profile` would make.
ITERATIONS_PER_REFIT = 4
# For one contrast's iteration, in the units of the budget: its fixed cost, what each vote adds, and
# how many cells of a dense Hessian, or multiplications in its factor, cost one unit.
OVERHEAD, VOTE_COST, CELLS_A_UNIT, FACTORISING_SPEED = 100, 4, 4, 1500
# The Hessians of a batch, or the votes' terms in them, hold at most this many cells: 32 MiB.
MOST_CELLS = 1 << 22
# A search that takes longer is left to `Profile`. Most take under fifteen.
MOST_ITERATIONS = 60
# A search ends when every logit is this near its base. The loss's error is about the cube of that.
NEAR_ENOUGH = 2e-3
# A vote's bend starts where its curvature is this share of the ridge's.
BEND_SHARE = 0.1
# A base in the bend moves outward by at most this. Else a vote could jump in and out for ever.
LONGEST_OUTWARD = 4.0
# Stands in for a smaller ridge in the Hessian, where nothing else fixes a group's mean utility.
LEAST_CURVATURE = 1e-11


class BatchedProfile(Profile):
    """`covariance` is the fit's model-based one. The objective must not have prompt effects.

    A contrast's utilities must sum to 0 in each group.
    """

    def __init__(self, fitted: Fitted, covariance: Tensor) -> None:
        super().__init__(fitted, lambda contrasts: contrasts @ covariance)
        # The contrasts last bounded, and θ at their bounds. A gate asks again at other levels.
        self._last: tuple[Tensor, Tensor] | None = None

    @property
    def refit_cost(self) -> float:
        size, votes = self._objective.design.size, len(self._objective.design.votes)
        solving = size**2 / CELLS_A_UNIT + size**3 / FACTORISING_SPEED
        return ITERATIONS_PER_REFIT * (OVERHEAD + VOTE_COST * votes + solving)

    def bounds(self, contrasts: Tensor, rise: Tensor) -> Tensor:
        both = torch.cat([-contrasts, contrasts])
        starts = self._theta.expand_as(both)
        if self._last and torch.equal(self._last[0], contrasts):
            starts = self._last[1]
        thetas, is_done = self._in_batches(both, rise.repeat(2), starts, holds=False)
        self._last = contrasts, thetas.where(is_done[:, None], self._theta)
        distance = (both * (thetas - self._theta)).sum(1).clamp(max=FARTHEST).view(2, -1)
        found = contrasts @ self._theta + distance * rise.new_tensor([[-1], [1]])
        if (is_left := ~is_done.view(2, -1).all(0)).any():
            found[:, is_left] = super().bounds(contrasts[is_left], rise[is_left])
        return found

    def excludes_zero(self, contrasts: Tensor, rise: Tensor) -> Tensor:
        starts = self._theta.expand_as(contrasts)
        thetas, is_done = self._in_batches(contrasts, rise, starts, holds=True)
        excludes = self._loss.rise(thetas.T) > rise
        if not is_done.all():
            excludes[~is_done] = super().excludes_zero(contrasts[~is_done], rise[~is_done])
        return excludes

    @cached_property
    def _loss(self) -> "_BatchLoss":
        return _BatchLoss(self._fitted)

    def _in_batches(
        self, contrasts: Tensor, rise: Tensor, starts: Tensor, holds: bool
    ) -> tuple[Tensor, Tensor]:
        """`_search`, with a row for each contrast."""
        each = max(MOST_CELLS // self._loss.cells_each, 1)
        batches = zip(*(torch.split(part, each) for part in (contrasts, rise, starts)), strict=True)
        found = [self._search(c.T.contiguous(), r, s.T.contiguous(), holds) for c, r, s in batches]
        thetas, is_done = (torch.cat(parts, -1) for parts in zip(*found, strict=True))
        return thetas.T, is_done

    def _search(
        self, contrast: Tensor, rise: Tensor, theta: Tensor, holds: bool
    ) -> tuple[Tensor, Tensor]:
        """For each column of `contrast`, θ at its upper bound, and whether that was reached.

        With `holds`, the contrast is held at 0 instead, until it is clear on which side of `rise`
        the least rise is.
        """
        loss, thetas, is_done = self._loss, theta.clone(), torch.zeros_like(rise, dtype=torch.bool)
        columns, logit = torch.arange(len(rise), device=rise.device), loss.x @ theta
        base = logit
        for _ in range(MOST_ITERATIONS):
            self._objective.design.monitor.check()
            risen, gradient, curvature = loss.expanded(theta, logit, base)
            back, along = loss.solve(curvature, gradient, contrast)
            variance = _dots(contrast, along)
            if holds:
                multiple = _dots(contrast, back - theta) / variance
            else:
                room = _dots(gradient, back).add_(rise - risen, alpha=2)
                multiple = room.clamp_(min=0).div_(variance).sqrt_()
            theta = (theta - back).addcmul_(along, multiple)
            logit = loss.x @ theta
            lag = logit - base
            reach = lag.abs().amax(0)
            is_open = reach >= NEAR_ENOUGH  # NaN ends a search too.
            if holds:
                # Within a reach of 1 the expansion's chances are a feasible point of the dual, and
                # the duality gap is at most Σ curvature·lag².
                excess, gap = loss.rise(theta) - rise, _dots(curvature, lag.square_())
                is_open &= (excess > 0) & ((reach > 1) | (excess <= gap))
            base = loss.follow(base, logit)
            if not is_open.all():
                thetas[:, columns], is_done[columns] = theta, ~is_open & reach.isfinite()
                if not len(kept := is_open.nonzero()[:, 0]):
                    break
                columns, rise, contrast, theta, logit, base = (
                    each[..., kept] for each in (columns, rise, contrast, theta, logit, base)
                )
        return thetas, is_done


class _BatchLoss:
    """A fit's `Objective`, less its least value, for many θ at once, as columns.

    It leaves out the term that centres each group. That is 0 along a profile, and would fill the
    Hessian.
    """

    def __init__(self, fitted: Fitted) -> None:
        design, scale = fitted.design, fitted.objective.structure.scale
        every = torch.arange(len(design.votes), device=design.pair.device)
        self.x = design.dense_rows(every) * scale
        self._weight, self._outcome = design.votes.weights(), design.votes.outcome[:, None]
        self._ridge, self._least = fitted.objective.ridge, 0.0
        self._least = float(self.rise(fitted.optimum.theta[:, None]))
        least_curvature = max(self._ridge, LEAST_CURVATURE)
        self._bend = (self._weight[:, None] / (BEND_SHARE * least_curvature) + math.e).log()

        # A vote adds only to the Hessian's cells for its two models and its controls.
        sizes = self.x.abs()
        used = sizes.topk(min(2 + design.num_controls, design.size)).indices
        one, other = used[:, torch.triu_indices(*[used.shape[1]] * 2, device=used.device)].unbind(1)
        self._products = (self.x.gather(1, one) * self.x.gather(1, other))[:, :, None]
        self._plan = Elimination(sizes.T @ sizes > 0, sides=2)
        self._cells = self._plan.cells[one, other].flatten()
        self._sides = self._plan.cells[:, design.size :].T.flatten()
        self._penalty = self.x.new_zeros(self._plan.count, 1)
        self._penalty[self._plan.cells.diagonal(), 0] = (scale == 0).double() + least_curvature
        self.cells_each = max(design.size**2, len(self._cells))

    def rise(self, theta: Tensor) -> Tensor:
        return self._total(theta, self._losses(self.x @ theta))

    def expanded(self, theta: Tensor, logit: Tensor, base: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The rise, gradient and votes' curvatures at θ, by each loss's quadratic at its base."""
        p, lag, weight = base.sigmoid(), logit - base, self._weight[:, None]
        curvature = torch.addcmul(p, p, p, value=-1)
        at_base = p.sub_(self._outcome)
        slope = at_base.addcmul(curvature, lag)
        losses = self._losses(base).addcmul_(lag, at_base.add_(slope), value=0.5)
        gradient = theta.addmm(self.x.T, slope.mul_(weight), beta=self._ridge)
        return self._total(theta, losses), gradient, curvature.mul_(weight)

    def solve(self, curvature: Tensor, gradient: Tensor, contrast: Tensor) -> tuple[Tensor, ...]:
        """H⁻¹·gradient and H⁻¹·contrast, which are not finite for a singular Hessian."""
        values = self._penalty.expand(-1, curvature.shape[1]).clone()
        values.index_add_(0, self._cells, (self._products * curvature[:, None]).flatten(0, 1))
        values.index_copy_(0, self._sides, torch.cat([gradient, contrast]))
        return self._plan.solve(values).unbind(1)

    def follow(self, base: Tensor, logit: Tensor) -> Tensor:
        """The next bases. A move of d into the bend is cut to log(1 + d).

        The loss's slope is exponential there, so that is where it has the value the step expected.
        """
        side, distance = base.new_ones(()).copysign(base), base.abs()
        wanted = side * logit
        inward = distance.minimum(self._bend).sub_(wanted).clamp_(min=0)
        farthest = (distance + LONGEST_OUTWARD).where(distance < self._bend, math.inf)
        return wanted.add_(inward).sub_(inward.log1p_()).minimum(farthest).mul_(side)

    def _losses(self, logit: Tensor) -> Tensor:
        return softplus(logit, threshold=LINEAR_LOGIT).addcmul_(logit, self._outcome, value=-1)

    def _total(self, theta: Tensor, losses: Tensor) -> Tensor:
        total = (self._weight @ losses).add_(_dots(theta, theta), alpha=self._ridge / 2)
        return total.sub_(self._least)


def _dots(one: Tensor, other: Tensor) -> Tensor:
    return (one * other).sum(0)
