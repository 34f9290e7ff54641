"""The same profile as `Profile`, with every contrast of a small fit solved at once.

Each contrast has its own θ and its own Hessian. At a point of a profile the gradient is a multiple
λ of the contrast c, so Newton's step is λ·H⁻¹c − H⁻¹·gradient. To hold a contrast, λ is chosen so
that the step leaves c·θ alone. To find a bound, it is chosen so that the loss's quadratic model
ends at the rise wanted (Venzon and Moolgavkar, 1988), which spares a search over refits.
"""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import softplus

from evenhand_server.stats.intervals.profile import FARTHEST, TOLERANCE, Profile
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.solve.newton import SAFE_REACH
from evenhand_server.stats.solve.objective import LINEAR_LOGIT

# A bound takes about this many iterations for each refit that `Profile` would make.
ITERATIONS_PER_REFIT = 4
# For one contrast's iteration, in the units of the budget: its fixed cost, what each vote adds, and
# how many cells of the Hessian, or multiplications in its factor, cost one unit.
OVERHEAD, VOTE_COST, CELLS_A_UNIT, FACTORISING_SPEED = 100, 4, 4, 1500
# The Hessians of a batch hold at most this many cells, which are 16 MiB.
MOST_CELLS = 1 << 21
# A search that takes longer is left to `Profile`.
MOST_ITERATIONS = 400
# The line search tries this many shares of a step at once, each this much of the one before.
TRIALS, SHRINK = 10, 0.4
# λ can swing for ever across a sharp bend in the loss. So a step changes log λ by at most a limit,
# which starts at the first of these, shrinks when λ turns back, and otherwise grows again.
WIDEST_CHANGE, ON_TURNING, ON_CONTINUING = 1.5, 0.4, 1.3


class BatchedProfile(Profile):
    """`covariance` is the fit's model-based one. The objective must not have prompt effects."""

    def __init__(self, fitted: Fitted, covariance: Tensor) -> None:
        super().__init__(fitted, lambda contrasts: contrasts @ covariance)

    @property
    def refit_cost(self) -> float:
        size, votes = self._objective.design.size, len(self._objective.design.votes)
        solving = size**2 / CELLS_A_UNIT + size**3 / FACTORISING_SPEED
        return ITERATIONS_PER_REFIT * (OVERHEAD + VOTE_COST * votes + solving)

    def bounds(self, contrasts: Tensor, rise: Tensor) -> Tensor:
        both = torch.cat([-contrasts, contrasts])
        thetas, _, is_done = self._in_batches(both, rise.repeat(2), holds=False)
        distance = _dots(both, thetas - self._theta).clamp(max=FARTHEST).view(2, -1)
        found = contrasts @ self._theta + distance * rise.new_tensor([[-1], [1]])
        if (is_left := ~is_done.view(2, -1).all(0)).any():
            found[:, is_left] = super().bounds(contrasts[is_left], rise[is_left])
        return found

    def excludes_zero(self, contrasts: Tensor, rise: Tensor) -> Tensor:
        _, risen, is_done = self._in_batches(contrasts, rise, holds=True)
        excludes = risen > rise
        if not is_done.all():
            excludes[~is_done] = super().excludes_zero(contrasts[~is_done], rise[~is_done])
        return excludes

    @cached_property
    def _loss(self) -> "_DenseLoss":
        return _DenseLoss(self._fitted)

    def _in_batches(self, contrasts: Tensor, rise: Tensor, holds: bool) -> list[Tensor]:
        each = max(MOST_CELLS // len(self._theta) ** 2, 1)
        batches = zip(torch.split(contrasts, each), torch.split(rise, each), strict=True)
        found = [self._search(*batch, holds) for batch in batches]
        return [torch.cat(parts) for parts in zip(*found, strict=True)]

    def _search(self, contrasts: Tensor, rise: Tensor, holds: bool) -> tuple[Tensor, ...]:
        """For each contrast, θ at its upper bound, the rise there, and whether it was reached.

        With `holds`, the contrast is held at 0 instead, until the rise is least or under `rise`.
        """
        loss, thetas = self._loss, self._theta.repeat(len(rise), 1)
        least, is_done = loss.at(self._theta), torch.zeros_like(rise, dtype=torch.bool)
        if holds:
            along = self._times_covariance(contrasts)
            thetas -= along * (contrasts @ self._theta / _dots(contrasts, along))[:, None]
        rows, multiple = torch.arange(len(rise), device=rise.device), torch.zeros_like(rise)
        last, limit = torch.zeros_like(rise), torch.full_like(rise, WIDEST_CHANGE)
        for iteration in range(MOST_ITERATIONS):
            self._objective.design.monitor.check()
            theta, contrast = thetas[rows], contrasts[rows]
            room = rise[rows] + least - loss.at(theta)
            gradient, solve = loss.derivatives(theta)
            back, along = solve(torch.stack([gradient, contrast], 2)).unbind(2)
            variance = _dots(contrast, along)
            if holds:
                multiple = _dots(contrast, back) / variance
            else:
                wanted = ((2 * room + _dots(gradient, back)).clamp(min=0) / variance).sqrt()
                multiple = multiple if iteration else wanted
                change = (wanted / multiple).log()
                limit = (limit * ON_CONTINUING).where(change.sign() * last >= 0, limit * ON_TURNING)
                limit = limit.clamp(max=WIDEST_CHANGE)
                last = change.clamp(-limit, limit)
                multiple = multiple * last.exp()
            step = multiple[:, None] * along - back
            reach = loss.reach(step)
            share = loss.best_share(theta, step, multiple * _dots(contrast, step))
            thetas[rows] = theta + share.where(reach > SAFE_REACH, 1)[:, None] * step
            is_over = reach < TOLERANCE * (1 + theta.abs().amax(1))
            is_over = is_over | (room >= 0) if holds else is_over & (last == change)
            is_done[rows] = is_over & reach.isfinite()
            kept = (~is_over & reach.isfinite()).nonzero()[:, 0]
            rows, multiple, last, limit = (each[kept] for each in (rows, multiple, last, limit))
            if not len(rows):
                break
        return thetas, loss.at(thetas) - least, is_done


class _DenseLoss:
    """A fit's `Objective`, for many θ at once, as rows."""

    def __init__(self, fitted: Fitted) -> None:
        design, structure = fitted.design, fitted.objective.structure
        votes, models = design.votes, design.num_models
        every = torch.arange(len(votes), device=design.pair.device)
        self._x = design.dense_rows(every) * structure.scale
        self._weight, self._outcome = votes.weights(), votes.outcome
        self._penalty = ((structure.scale == 0).double() + fitted.objective.ridge).diag()
        self._penalty[:models, :models] += structure.connections.group_means
        # A vote adds only to the Hessian's cells for its two models and its controls.
        used = self._x.abs().topk(min(2 + design.num_controls, design.size)).indices
        values = self._x.gather(1, used)
        self._cells = (used[:, :, None] * design.size + used[:, None]).flatten()
        self._products = (values[:, :, None] * values[:, None]).flatten(1) * self._weight[:, None]

    def at(self, thetas: Tensor) -> Tensor:
        return self._of_votes(thetas @ self._x.T) + _dots(thetas, thetas @ self._penalty) / 2

    def derivatives(self, thetas: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The gradients, and a solver with the Hessians. It gives NaN for a singular one."""
        p = (thetas @ self._x.T).sigmoid_()
        gradient = ((p - self._outcome) * self._weight) @ self._x + thetas @ self._penalty
        hessian = self._penalty.repeat(len(thetas), 1, 1)
        terms = ((p * (1 - p))[:, :, None] * self._products).flatten(1)
        hessian.flatten(1).scatter_add_(1, self._cells.expand_as(terms), terms)
        factor, failed = torch.linalg.cholesky_ex(hessian.mT)

        def solve(right: Tensor) -> Tensor:
            half = torch.linalg.solve_triangular(factor, right, upper=False)
            solved: Tensor = torch.linalg.solve_triangular(factor.mT, half, upper=True)
            return solved.where(failed[:, None, None] == 0, torch.nan)

        return gradient, solve

    def reach(self, steps: Tensor) -> Tensor:
        """How far each step moves any parameter or logit."""
        return (steps @ self._x.T).abs().amax(1).maximum(steps.abs().amax(1))

    def best_share(self, thetas: Tensor, steps: Tensor, gain: Tensor) -> Tensor:
        """Of some shares of each step, the one with the least loss less that share of `gain`."""
        shares = SHRINK ** torch.arange(TRIALS, dtype=gain.dtype, device=gain.device)[:, None]
        logits = (thetas @ self._x.T).addcmul(shares[:, :, None], steps @ self._x.T)
        pull = steps @ self._penalty
        rest = shares * (_dots(thetas, pull) - gain + shares * _dots(steps, pull) / 2)
        return shares[(self._of_votes(logits) + rest).argmin(0), 0]

    def _of_votes(self, logits: Tensor) -> Tensor:
        losses = softplus(logits, threshold=LINEAR_LOGIT).addcmul_(logits, self._outcome, value=-1)
        return losses @ self._weight


def _dots(one: Tensor, other: Tensor) -> Tensor:
    return (one * other).sum(-1)
