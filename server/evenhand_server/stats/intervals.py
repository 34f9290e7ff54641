"""95% intervals and rank ranges that widen, never collapse, when the evidence is thin."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from evenhand_server.stats.covariance import Covariance
from evenhand_server.stats.fit import Fitted
from evenhand_server.stats.profile import Profile
from evenhand_server.stats.prompt_effects import PromptEffects
from evenhand_server.stats.student import Z, t_critical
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
# Keeps a rate of exactly 0 or 1 from dividing by zero, and can be squared without underflow.
LEAST_RATE_SLOPE = 1e-100
# Models to compare with all others at once, which bounds memory and the wait for a stop.
RANK_STRIP_ROWS = 256
# Utilities closer than this differ only by rounding.
EQUAL_UTILITIES = 1e-9
# Past this many parameters, their covariance would be most of a result.
MOST_KEPT_PARAMETERS = 100

# From each contrast's number of prompts to how many standard errors its interval extends each way.
Boundary = Callable[[Tensor], Tensor]


def usual_boundary(prompts: Tensor) -> Tensor:
    """That of a 95% interval which is looked at once: Student's t on the prompts."""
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

    @cached_property
    def telling_rise(self) -> Tensor:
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

    def rank_ranges(self) -> tuple[Tensor, Tensor]: ...

    def between(self, i: Tensor, j: Tensor) -> Interval: ...

    def covariance(self) -> Tensor | None: ...


class Intervals:
    """A fit's intervals: Wald's as a rule, and profile bounds where the votes are one-sided."""

    def __init__(self, fitted: Fitted, covariance: Covariance, profile: bool = True) -> None:
        """Without `profile`, one-sided votes keep their far wider Wald bounds."""
        self._fitted, self._covariance, self._may_profile = fitted, covariance, profile
        self._theta = fitted.optimum.theta
        self._group = fitted.objective.structure.connections.group
        self._models = torch.arange(len(self._group), device=self._group.device)

    @cached_property
    def _profile(self) -> Profile:
        return Profile(self._fitted, self._covariance.model_based)

    def parameters(self) -> Interval:
        """Intervals for the centred utilities and then the coefficients, in natural units."""
        c, scale = self._covariance, self._fitted.objective.structure.scale
        robust, model_based = map(self._centred_variances, (c.robust, c.model_based))
        spread = Spread(robust, model_based, c.prompts, c.repeats)
        interval = spread.around(self._fitted.centred)
        self._profile_where(spread.separated & (scale > 0), interval, spread, None)
        return interval.affine(scale)

    def covariance(self) -> Tensor | None:
        """The robust covariance of `parameters`, if they are few enough for a result to keep it."""
        structure, models = self._fitted.objective.structure, len(self._group)
        if len(self._theta) > MOST_KEPT_PARAMETERS:
            return None
        natural = structure.scale.diag()
        natural[:models, :models] -= structure.settled_means
        return natural @ self._covariance.robust @ natural.T

    def against(
        self, baseline: int, boundary: Boundary = usual_boundary
    ) -> tuple[Interval, Interval]:
        """Each model's intervals for u − u[baseline] and for its chance of beating the baseline."""
        spread = replace(self._differences(self._models, self._models[baseline]), boundary=boundary)
        gap = spread.around(self._fitted.utilities - self._theta[baseline])
        comparable = self._group == self._group[baseline]
        self._profile_where(spread.separated & comparable, gap, spread, baseline)

        logit = self._rate_logits(gap, spread, baseline)
        return gap, logit.as_rate(spread.separated)

    def between(self, i: Tensor, j: Tensor) -> Interval:
        """The Wald intervals of u[i] − u[j], which are far too wide where votes are one-sided."""
        return self._differences(i, j).around(self._theta[i] - self._theta[j])

    def rank_ranges(self) -> tuple[Tensor, Tensor]:
        """Each model's best and worst plausible rank within its group, counted from 1.

        The best is just below all the models that are clearly better, and the worst is just above
        all those that are clearly worse.
        """
        utility, size = self._fitted.utilities, len(self._group)
        # above[i, j] says that model i is clearly better than model j.
        same_group = self._group[:, None] == self._group
        above, doubtful = torch.zeros_like(same_group), torch.zeros_like(same_group)
        for rows in spans(0, size, RANK_STRIP_ROWS):
            self._fitted.design.monitor.check()
            spread = self._differences(self._models[rows, None], self._models)
            gap = utility[rows, None] - utility
            above[rows] = gap > spread.critical * spread.standard_error
            doubtful[rows] = spread.separated & (gap > 0)
        above &= same_group
        doubtful &= same_group
        if self._may_profile and Profile.affordable(self._fitted, 2 * int(doubtful.sum())):
            for i, j in doubtful.nonzero():
                rise = self._profile.rise(self._contrast(int(i), int(j)), 0.0)
                above[i, j] = self._differences(i, j).telling_rise < rise
        return 1 + above.sum(0), same_group.sum(1) - above.sum(1)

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
        shared = (structure.settled_means * covariance[:models, :models]).sum(1)
        of_centre = structure.settled_means @ shared
        return torch.cat([variances[:models] - 2 * shared + of_centre, variances[models:]])

    def _differences(self, i: Tensor, j: Tensor) -> Spread:
        """The spread of u[i] − u[j], for tensors of model ids that broadcast together."""

        def variance(matrix: Tensor) -> Tensor:
            return (matrix[i, i] + matrix[j, j] - 2 * matrix[i, j]).clamp(min=0)

        c = self._covariance
        return Spread(
            variance(c.robust),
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
            contrast[: len(self._group)] = -self._fitted.objective.structure.settled_means[index]
        contrast[index] += 1
        return contrast

    def _profile_where(
        self, chosen: Tensor, interval: Interval, spread: Spread, against: int | None
    ) -> None:
        """Overwrite the `chosen` entries of `interval` with profile bounds and a matching error.

        If that would cost more than the profile's budget, the far wider Wald bounds stay.
        """
        indices = chosen.nonzero()[:, 0].tolist()
        refits = REFITS_PER_INTERVAL * len(indices)
        if not (self._may_profile and Profile.affordable(self._fitted, refits)):
            return
        for index in indices:
            contrast, rise = self._contrast(index, against), float(spread.telling_rise[index])
            low, high = (self._profile.bound(contrast, rise, side) for side in (-1, 1))
            interval.low[index], interval.high[index] = low, high
            interval.standard_error[index] = (high - low) / (2 * Z)


def ranks(utility: Tensor, group: Tensor) -> Tensor:
    """Places within each group, from 1. Models equal but for rounding share a place."""
    return 1 + ((utility > utility[:, None] + EQUAL_UTILITIES) & (group == group[:, None])).sum(1)
