"""95% intervals and rank ranges that widen, never collapse, when the evidence is thin."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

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
FEW_VOTES, FEW_PROMPTS = 6, 4
REFITS_PER_INTERVAL = 16


class Interval(NamedTuple):
    estimate: Tensor
    standard_error: Tensor
    low: Tensor
    high: Tensor

    def affine(self, factor: Tensor | float, shift: float = 0.0) -> "Interval":
        estimate, error, low, high = (part * factor for part in self)
        return Interval(estimate + shift, error, low + shift, high + shift)


@dataclass(frozen=True)
class Spread:
    """What is known of the variance of some contrasts on the log-odds scale."""

    robust: Tensor
    model_based: Tensor
    prompts: Tensor
    repeats: Tensor

    @cached_property
    def standard_error(self) -> Tensor:
        """The robust error, unless there is so little evidence that it could be small by chance."""
        independent = self.model_based.clamp(min=0)
        # As if each prompt's votes were worth a single vote.
        by_prompt = independent * self.repeats
        # A vote at even odds gives a variance of 4, so this is what the evidence is worth in votes.
        worth = 4 / independent
        few_votes = independent * (FEW_VOTES / worth).clamp(max=1) ** 3
        few_prompts = by_prompt * (FEW_PROMPTS / self.prompts).clamp(max=1) ** 3
        # For outcomes that all agree: about the pull of one prompt that did not.
        one_dissent = torch.fmin(by_prompt / self.prompts, independent / 4)
        return self.robust.maximum(few_votes).maximum(few_prompts).maximum(one_dissent).sqrt()

    @cached_property
    def critical(self) -> Tensor:
        return t_critical(self.prompts - 1)

    @property
    def separated(self) -> Tensor:
        return self.model_based > SEPARATED

    @cached_property
    def telling_rise(self) -> Tensor:
        """The rise in loss that rules a value out."""
        return self.repeats * self.critical.square() / 2

    def around(self, estimate: Tensor) -> Interval:
        half = self.critical * self.standard_error
        return Interval(estimate, self.standard_error.clone(), estimate - half, estimate + half)


class Intervals:
    def __init__(self, fitted: Fitted, covariance: Covariance) -> None:
        self._fitted, self._covariance = fitted, covariance
        self._theta = fitted.optimum.theta
        self._group = fitted.objective.structure.connections.group
        self._models = torch.arange(len(self._group), device=self._group.device)

    @cached_property
    def _profile(self) -> Profile:
        return Profile(self._fitted, self._covariance.model_based)

    def parameters(self) -> Interval:
        """Of the centred utilities, then the coefficients, in natural units."""
        c, scale = self._covariance, self._fitted.objective.structure.scale
        spread = Spread(c.robust.diagonal(), c.model_based.diagonal(), c.prompts, c.repeats)
        interval = spread.around(self._theta)
        self._profile_where(spread.separated & (scale > 0), interval, spread, None)
        return interval.affine(scale)

    def against(self, baseline: int) -> tuple[Interval, Interval]:
        """Of u − u[baseline], and of the probability of beating the baseline."""
        spread = self._differences(self._models, self._models[baseline])
        gap = spread.around(self._fitted.utilities - self._theta[baseline])
        comparable = self._group == self._group[baseline]
        self._profile_where(spread.separated & comparable, gap, spread, baseline)

        objective, variances = self._fitted.objective, self._covariance.rate_variances
        logit = gap
        if isinstance(objective, PromptEffects) and variances is not None:
            effects = objective.effects(self._theta)
            rate, low, high = (objective.rates(g, effects) for g in (gap[0], gap.low, gap.high))
            robust = variances / (rate * (1 - rate)).clamp(min=1e-100).square()
            direct = Spread(robust, spread.model_based, spread.prompts, spread.repeats)
            mapped = Interval(rate.logit(), gap.standard_error, low.logit(), high.logit())
            parts = zip(mapped, direct.around(mapped.estimate), strict=True)
            logit = Interval(*(torch.where(spread.separated, *part) for part in parts))
            for part in logit:
                part[baseline] = 0
        rate, low, high = logit.estimate.sigmoid(), logit.low.sigmoid(), logit.high.sigmoid()
        error = logit.standard_error * rate * (1 - rate)
        error = torch.where(spread.separated, (high - low) / (2 * Z), error)
        return gap, Interval(rate, error, low, high)

    def rank_ranges(self) -> tuple[Tensor, Tensor]:
        """A model is no better than those clearly above it allow, nor worse than those below."""
        utility, size = self._fitted.utilities, len(self._group)
        same_group = self._group[:, None] == self._group
        above, doubtful = torch.zeros_like(same_group), torch.zeros_like(same_group)
        for rows in spans(0, size, 256):
            self._fitted.design.monitor.check()
            spread = self._differences(self._models[rows, None], self._models)
            gap = utility[rows, None] - utility
            above[rows] = gap > spread.critical * spread.standard_error
            doubtful[rows] = spread.separated & (gap > 0)
        above &= same_group
        doubtful &= same_group
        if Profile.affordable(self._fitted, 2 * int(doubtful.sum())):
            for i, j in doubtful.nonzero():
                rise = self._profile.rise(self._contrast(int(i), int(j)), 0.0)
                above[i, j] = self._differences(i, j).telling_rise < rise
        return 1 + above.sum(0), same_group.sum(1) - above.sum(1)

    def _differences(self, i: Tensor, j: Tensor) -> Spread:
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
        contrast = torch.zeros_like(self._theta)
        if against is not None:
            contrast[against] = -1
        elif index < len(self._group):
            peers = (self._group == self._group[index]).double()
            contrast[: len(peers)] = -peers / peers.sum()
        contrast[index] += 1
        return contrast

    def _profile_where(
        self, chosen: Tensor, interval: Interval, spread: Spread, against: int | None
    ) -> None:
        """Replace bounds in place. Past the budget, the far wider Wald bounds stay."""
        indices = chosen.nonzero()[:, 0].tolist()
        if not Profile.affordable(self._fitted, REFITS_PER_INTERVAL * len(indices)):
            return
        for index in indices:
            contrast, rise = self._contrast(index, against), float(spread.telling_rise[index])
            low, high = (self._profile.bound(contrast, rise, side) for side in (-1, 1))
            interval.low[index], interval.high[index] = low, high
            interval.standard_error[index] = (high - low) / (2 * Z)


def ranks(utility: Tensor, group: Tensor) -> Tensor:
    """Places within each group, from 1. Models equal but for rounding share a place."""
    return 1 + ((utility > utility[:, None] + 1e-9) & (group == group[:, None])).sum(1)
