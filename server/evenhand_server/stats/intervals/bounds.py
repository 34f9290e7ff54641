"""95% intervals and rank ranges that widen, never collapse, when the evidence is thin."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from evenhand_server.stats.intervals.batched_profile import BatchedProfile
from evenhand_server.stats.intervals.budget import FEWEST_DECIDING_PROMPTS, allowance
from evenhand_server.stats.intervals.covariance import Covariance
from evenhand_server.stats.intervals.local_profile import LocalProfile
from evenhand_server.stats.intervals.profile import Profile, outer_distance
from evenhand_server.stats.intervals.student import Z, t_critical
from evenhand_server.stats.model.graph import Connections
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.solve.prompt_effects import PromptEffects
from evenhand_server.stats.tensors import spans

# A log-odds variance this high is less than half a vote's worth of information.
SEPARATED = 8.0
# The log-odds variance of one vote at even odds: 1 / (½·½).
ONE_VOTE_VARIANCE = 4
# With no more evidence than this, the robust variance may not fall below the model-based one.
FEW_VOTES, FEW_PROMPTS = 6, 4
# With more, those floors fade as this power of the evidence, so that they soon cease to matter.
FLOOR_FADE = 3
# The floor for outcomes that all agree is at most the model-based variance over this.
DISSENT_DIVISOR = 4
# Each of an interval's two profile bounds takes about eight refits.
REFITS_PER_INTERVAL = 16
# To say whether one model is clearly above another takes one long refit.
REFITS_PER_RANK = 2
# No contrast is longer than that of two utilities.
LONGEST_CONTRAST = 2**0.5
# Contrasts to profile together, which bounds their memory.
CONTRASTS_AT_ONCE = 256
# Keeps a rate of exactly 0 or 1 from dividing by zero, and can be squared without underflow.
LEAST_RATE_SLOPE = 1e-100
# Models to compare with all others at once, which bounds memory and the wait for a stop.
RANK_STRIP_ROWS = 256
# Past this many parameters, their covariance would be most of a result.
MOST_KEPT_PARAMETERS = 100

# From each contrast's number of prompts to how many standard errors its interval extends each way.
Boundary = Callable[[Tensor], Tensor]


def usual_boundary(prompts: Tensor) -> Tensor:
    """The boundary of an ordinary 95% interval: Student's t, with a degree for each prompt."""
    return t_critical(prompts - 1)


class Interval(NamedTuple):
    """Estimates with their standard errors and 95% bounds, all of one shape."""

    estimate: Tensor
    standard_error: Tensor
    low: Tensor
    high: Tensor

    def affine(self, factor: Tensor | float, shift: float = 0.0) -> "Interval":
        """The interval of factor·x + shift, for a `factor` that is not negative."""
        estimate, error, low, high = (part * factor for part in self)
        return Interval(estimate + shift, error, low + shift, high + shift)

    def replace(self, where: Tensor, low: Tensor, high: Tensor) -> None:
        """Overwrite some bounds, and take their error from their width."""
        self.low[where], self.high[where] = low, high
        self.standard_error[where] = (high - low) / (2 * Z)

    def as_rate(self, lopsided: Tensor) -> "Interval":
        """The interval of σ(x). Where it is `lopsided`, the error is taken from its width."""
        rate, low, high = self.estimate.sigmoid(), self.low.sigmoid(), self.high.sigmoid()
        error = self.standard_error * rate * (1 - rate)
        return Interval(rate, torch.where(lopsided, (high - low) / (2 * Z), error), low, high)


@dataclass(frozen=True)
class Spread:
    """The variances of some contrasts on the log-odds scale, and the evidence behind them.

    The fields mean what they do in `Covariance`, with one entry for each contrast.
    """

    robust: Tensor
    model_based: Tensor
    prompts: Tensor
    repeats: Tensor
    boundary: Boundary = usual_boundary

    @cached_property
    def standard_error(self) -> Tensor:
        """The robust standard error, raised where thin evidence could make it small by chance."""
        independent = self.model_based.clamp(min=0)
        # As if each prompt's votes were worth a single vote.
        by_prompt = independent * self.repeats
        # What the evidence is worth, counted in votes at even odds.
        worth = ONE_VOTE_VARIANCE / independent
        few_votes = independent * (FEW_VOTES / worth).clamp(max=1) ** FLOOR_FADE
        few_prompts = by_prompt * (FEW_PROMPTS / self.prompts).clamp(max=1) ** FLOOR_FADE
        # For outcomes that all agree: about the pull of one prompt that did not.
        one_dissent = torch.fmin(by_prompt / self.prompts, independent / DISSENT_DIVISOR)
        return self.robust.maximum(few_votes).maximum(few_prompts).maximum(one_dissent).sqrt()

    @cached_property
    def critical(self) -> Tensor:
        """How many standard errors an interval extends each way."""
        return self.boundary(self.prompts)

    @property
    def separated(self) -> Tensor:
        """Which contrasts have votes so one-sided that they need profile bounds."""
        return self.model_based > SEPARATED

    @property
    def could_decide(self) -> Tensor:
        """Which contrasts have enough prompts for a profile to rule out even odds."""
        return self.prompts >= FEWEST_DECIDING_PROMPTS

    @cached_property
    def critical_rise(self) -> Tensor:
        """How far the loss must rise above its least for a value to fall outside the interval."""
        return self.repeats * self.critical.square() / 2

    def around(self, estimate: Tensor) -> Interval:
        """The Wald interval: `estimate` ± `critical` standard errors."""
        half = self.critical * self.standard_error
        return Interval(estimate, self.standard_error.clone(), estimate - half, estimate + half)


class Bounds(Protocol):
    """What a leaderboard needs of a fit's uncertainty. `Intervals` describes each method."""

    def parameters(self) -> Interval: ...

    def against(self, baseline: int, boundary: Boundary = ...) -> tuple[Interval, Interval]: ...

    def unprofiled(self, baseline: int) -> Tensor: ...

    def rank_ranges(self) -> tuple[Tensor, Tensor]: ...

    def between(self, i: Tensor, j: Tensor) -> Interval: ...

    def covariance(self) -> Tensor | None: ...


class Intervals:
    """A fit's intervals: Wald's as a rule, and profile bounds where the votes are one-sided."""

    def __init__(
        self, fitted: Fitted, covariance: Covariance, profile: bool = True, exact: int | None = None
    ) -> None:
        """Without `profile`, one-sided votes keep their Wald bounds.

        Where a profile costs too much, they get bounds that are sure to contain it. The model
        `exact` gets its profile against a baseline whatever the cost.
        """
        self._exact, self._allowance = exact, allowance(len(fitted.design.votes))
        self._fitted, self._covariance, self._may_profile = fitted, covariance, profile
        self._theta = fitted.optimum.theta
        # A gate asks again for the bounds that the leaderboard has.
        self._found: dict[tuple[float | None, ...], Tensor] = {}
        self._group = fitted.objective.structure.connections.group
        self._models = torch.arange(len(self._group), device=self._group.device)

    @cached_property
    def _profile(self) -> Profile:
        """Whichever way to profile is cheapest for this fit."""
        covariance = self._covariance.model_based
        plain = Profile(self._fitted, lambda contrasts: contrasts @ covariance)
        if isinstance(self._fitted.objective, PromptEffects):
            return plain
        others = (kind(self._fitted, covariance) for kind in (LocalProfile, BatchedProfile))
        return min(plain, *others, key=lambda p: p.refit_cost)

    def _affordable(
        self, wanted: Tensor, could_decide: Tensor, refits: int = REFITS_PER_INTERVAL
    ) -> Tensor:
        """As much of the mask as the budget allows: all, those that `could_decide`, or none."""
        if self._may_profile and wanted.any():
            for chosen, most in zip((wanted, wanted & could_decide), self._allowance, strict=True):
                if refits * int(chosen.count_nonzero()) * self._profile.refit_cost <= most:
                    return chosen
        return torch.zeros_like(wanted)

    def _profiled_against(self, baseline: int, spread: Spread) -> tuple[Tensor, Tensor]:
        """Masks of the models that need profile bounds against the baseline, and that get them."""
        wanted = spread.separated & (self._group == self._group[baseline])
        chosen = self._affordable(wanted, spread.could_decide)
        if self._exact is not None:
            chosen = chosen | (wanted & (self._models == self._exact))
        return wanted, chosen

    def parameters(self) -> Interval:
        """Intervals for the centred utilities and then the coefficients, in natural units."""
        c, scale = self._covariance, self._fitted.objective.structure.scale
        robust = c.robust_variances(self._centred_variances)
        spread = Spread(robust, self._centred_variances(c.model_based), c.prompts, c.repeats)
        interval = spread.around(self._fitted.centred)
        wanted = spread.separated & (scale > 0)
        self._bound(wanted, self._affordable(wanted, spread.could_decide), interval, spread, None)
        return interval.affine(scale)

    def covariance(self) -> Tensor | None:
        """The robust covariance of `parameters`, if they are few enough for a result to keep it."""
        structure, models = self._fitted.objective.structure, len(self._group)
        if len(self._theta) > MOST_KEPT_PARAMETERS:
            return None
        natural = structure.scale.diag()
        natural[:models, :models] -= _settled_means(structure.connections)
        return natural @ self._covariance.robust @ natural.T

    def against(
        self, baseline: int, boundary: Boundary = usual_boundary
    ) -> tuple[Interval, Interval]:
        """Each model's intervals for u − u[baseline] and for its chance of beating the baseline."""
        spread = replace(self.differences(self._models, self._models[baseline]), boundary=boundary)
        gap = spread.around(self._fitted.utilities - self._theta[baseline])
        self._bound(*self._profiled_against(baseline, spread), gap, spread, baseline)

        logit = self._rate_logits(gap, spread, baseline)
        return gap, logit.as_rate(spread.separated)

    def unprofiled(self, baseline: int) -> Tensor:
        """A mask of the models that needed profile bounds, but whose profiles cost too much."""
        spread = self.differences(self._models, self._models[baseline])
        wanted, chosen = self._profiled_against(baseline, spread)
        return wanted & ~chosen & self._may_profile

    def between(self, i: Tensor, j: Tensor) -> Interval:
        """The Wald intervals of u[i] − u[j], which are far too wide where votes are one-sided."""
        return self.differences(i, j).around(self._theta[i] - self._theta[j])

    def rank_ranges(self) -> tuple[Tensor, Tensor]:
        """Each model's best and worst plausible rank within its group, counted from 1.

        The best is just below all the models that are clearly better, and the worst is just above
        all those that are clearly worse.
        """
        # In order of utility, a model can only be better than those after it.
        order = self._fitted.utilities.argsort(descending=True)
        utility, group, size = self._fitted.utilities[order], self._group[order], len(order)
        prompts = self._covariance.prompts[order]
        critical = usual_boundary(prompts)
        # above[i, j] says that the ith model in that order is clearly better than the jth.
        above, doubtful = group.new_zeros(2, size, size, dtype=torch.bool)
        for rows in spans(0, size, RANK_STRIP_ROWS):
            self._fitted.design.monitor.check()
            later = slice(rows.start, None)
            spread = self.differences(order[rows, None], order[later])
            gap = (utility[rows, None] - utility[later]).mul_(group[rows, None] == group[later])
            # A pair has the prompts of its model with fewer, and so the larger critical value.
            least = critical[rows, None].maximum(critical[later]) * spread.standard_error
            above[rows, later] = gap > least
            doubtful[rows, later] = spread.separated & (gap > 0)
        if self._may_profile and doubtful.any():
            above &= ~doubtful
            has_enough = prompts >= FEWEST_DECIDING_PROMPTS
            chosen = self._affordable(doubtful, has_enough[:, None] & has_enough, REFITS_PER_RANK)
            for pairs in torch.split(chosen.nonzero(), CONTRASTS_AT_ONCE) if chosen.any() else ():
                i, j = order[pairs.T]
                contrasts = self._fitted.design.zeros(len(pairs), len(self._theta))
                contrasts.scatter_(1, i[:, None], 1).scatter_(1, j[:, None], -1)
                rise = self.differences(i, j).critical_rise
                above[pairs[:, 0], pairs[:, 1]] = self._profile.excludes_zero(contrasts, rise)
        place, sizes = order.argsort(), self._fitted.objective.structure.connections.sizes
        return 1 + above.sum(0)[place], sizes - above.sum(1)[place]

    def _rate_logits(self, gap: Interval, spread: Spread, baseline: int) -> Interval:
        """The log-odds of beating the baseline, which without prompt effects is `gap` itself.

        With them, it is the log-odds of the mean rate over prompts. That has its own variance, but
        a separated model takes the rates at the bounds of its gap.
        """
        objective, variances = self._fitted.objective, self._covariance.rate_variances
        if not isinstance(objective, PromptEffects) or variances is None:
            return gap
        effects = objective.effects(self._theta)
        rate, low, high = (objective.rates(g, effects) for g in (gap.estimate, gap.low, gap.high))
        robust = variances / (rate * (1 - rate)).clamp(min=LEAST_RATE_SLOPE).square()
        direct = replace(spread, robust=robust)
        mapped = Interval(rate.logit(), gap.standard_error, low.logit(), high.logit())
        parts = zip(mapped, direct.around(mapped.estimate), strict=True)
        logit = Interval(*(torch.where(spread.separated, *part) for part in parts))
        for part in logit:
            part[baseline] = 0
        return logit

    def _centred_variances(self, covariance: Tensor) -> Tensor:
        """The variances of `Fitted.centred`, from a covariance of the solver's θ."""
        structure, models = self._fitted.objective.structure, len(self._group)
        variances = covariance.diagonal()
        if not structure.connections.has_provisional:
            return variances
        # Each utility's covariance with its centre, and then that centre's own variance.
        shared = (_settled_means(structure.connections) * covariance[:models, :models]).sum(1)
        of_centre = structure.connections.settled_mean(shared)
        return torch.cat([variances[:models] - 2 * shared + of_centre, variances[models:]])

    def differences(self, i: Tensor, j: Tensor) -> Spread:
        """The spread of u[i] − u[j], for tensors of model ids that broadcast together."""

        def variance(matrix: Tensor) -> Tensor:
            own = matrix.diagonal()
            return (own[i] + own[j]).sub_(matrix[i, j], alpha=2).clamp_(min=0)

        c = self._covariance
        return Spread(
            c.robust_variances(variance),
            variance(c.model_based),
            torch.minimum(c.prompts[i], c.prompts[j]),
            torch.minimum(c.repeats[i], c.repeats[j]),
        )

    def _contrast(self, index: int, against: int | None) -> Tensor:
        """The vector c with c·θ = θ[index] − θ[against].

        Without `against`, a utility is against its group's centre and a coefficient against 0.
        """
        contrast = torch.zeros_like(self._theta)
        if against is not None:
            contrast[against] = -1
        elif index < len(self._group):
            contrast[: len(self._group)] = -self._fitted.objective.structure.connections.centre(
                index
            )
        contrast[index] += 1
        return contrast

    def _bound(
        self,
        wanted: Tensor,
        chosen: Tensor,
        interval: Interval,
        spread: Spread,
        against: int | None,
    ) -> None:
        """Overwrite the `wanted` entries of `interval`: the `chosen` with profile bounds, and the
        rest with bounds that contain those. Their errors are made to match."""
        if self._may_profile and (rest := wanted & ~chosen).any():
            ridge, centre = self._fitted.objective.ridge, interval.estimate[rest]
            distance = outer_distance(LONGEST_CONTRAST, spread.critical_rise[rest], ridge)
            interval.replace(rest, centre - distance, centre + distance)
        indices = chosen.nonzero()[:, 0]
        for part in torch.split(indices, CONTRASTS_AT_ONCE) if len(indices) else ():
            rise = spread.critical_rise[part]
            key = against, *part.tolist(), *rise.tolist()
            if key not in self._found:
                contrasts = torch.stack([self._contrast(n, against) for n in part.tolist()])
                self._found[key] = self._profile.bounds(contrasts, rise)
            interval.replace(part, *self._found[key])


def _settled_means(connections: Connections) -> Tensor:
    """`Connections.settled_mean` as a matrix."""
    shares = connections.group_means * ~connections.provisional
    return shares.div_(shares.sum(1, keepdim=True))
