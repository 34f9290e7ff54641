"""The intervals of a fit of very many models, with no dense covariance behind them."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from evenhand_server.stats.intervals.bounds import (
    Boundary,
    Interval,
    Spread,
    usual_boundary,
)
from evenhand_server.stats.intervals.covariance import evidence, fewer_clusters
from evenhand_server.stats.intervals.local_variances import Variances
from evenhand_server.stats.intervals.profile import Profile
from evenhand_server.stats.intervals.ranks import ranges_by_overlap
from evenhand_server.stats.intervals.sparse_sandwich import SparseSandwich
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.tensors import ratio

# A difference that keeps less than this share of a model's variance would magnify its error, be
# that an approximation's or a solve's, and so gets a solve of its own.
LEAST_KEPT_OF_APPROXIMATE, LEAST_KEPT_OF_EXACT = 0.8, 1e-2


class SparseIntervals:
    """As `Intervals`. Only the model `exact` is sure to have an exact interval against a baseline,
    and only it gets profile bounds."""

    def __init__(
        self, fitted: Fitted, sandwich: SparseSandwich, variances: Variances, exact: int | None
    ) -> None:
        self._fitted, self._sandwich, self._variances = fitted, sandwich, variances
        self._exact, self._connections = exact, fitted.objective.structure.connections
        self._models = torch.arange(fitted.design.num_models, device=fitted.utilities.device)
        votes, prompts = evidence(fitted)
        self._prompts, self._repeats = fewer_clusters(fitted, prompts), ratio(votes, prompts, 1.0)
        self._spreads: dict[int, Spread] = {}

    @cached_property
    def _centred(self) -> Interval:
        robust, model_based = self._variances.of_parameters
        return Spread(robust, model_based, self._prompts, self._repeats).around(
            self._fitted.centred
        )

    def parameters(self) -> Interval:
        return self._centred.affine(self._fitted.objective.structure.scale)

    def covariance(self) -> None:
        return None

    def against(
        self, baseline: int, boundary: Boundary = usual_boundary
    ) -> tuple[Interval, Interval]:
        spread, utility = (
            replace(self._against(baseline), boundary=boundary),
            self._fitted.utilities,
        )
        gap = spread.around(utility - utility[baseline])
        if self._exact is not None and self._need_profiles(baseline)[self._exact]:
            profile = Profile(self._fitted, lambda rows: self._sandwich.solve(rows.T).T)
            row = self._models[self._exact, None]
            contrast = self._sandwich.contrasts(row, self._models[baseline]).T
            gap.replace(row, *profile.bounds(contrast, spread.critical_rise[row]))
        return gap, gap.as_rate(spread.separated)

    def unprofiled(self, baseline: int) -> Tensor:
        wanted = self._need_profiles(baseline)
        return wanted if self._exact is None else wanted & (self._models != self._exact)

    def _need_profiles(self, baseline: int) -> Tensor:
        group = self._connections.group
        return self._against(baseline).separated & (group == group[baseline])

    def between(self, i: Tensor, j: Tensor) -> Interval:
        spread = self._spread(self._sandwich.variances(i, j), i, j)
        return spread.around(self._fitted.utilities[i] - self._fitted.utilities[j])

    def rank_ranges(self) -> tuple[Tensor, Tensor]:
        _, _, low, high = (part[: len(self._models)] for part in self._centred)
        return ranges_by_overlap(low, high, self._connections)

    def _against(self, baseline: int) -> Spread:
        if baseline not in self._spreads:
            self._spreads[baseline] = self._spread_against(baseline)
        return self._spreads[baseline]

    def _spread_against(self, baseline: int) -> Spread:
        """var(u − u[baseline]), from each model's own variance and one exact column."""
        sandwich, models, origin = self._sandwich, len(self._models), self._models[baseline]
        z = sandwich.solve(sandwich.contrasts(origin[None]))
        column = torch.cat([sandwich.solve(sandwich.score_products.times(z)), z], 1)[:models].T
        column = column - column @ self._connections.centre(baseline)[:, None]
        own = self._variances.of_parameters[:, :models]
        variances = (own + column[:, baseline, None] - 2 * column).clamp_(min=0)

        least = torch.where(
            self._variances.is_exact, LEAST_KEPT_OF_EXACT, LEAST_KEPT_OF_APPROXIMATE
        )
        is_redone = (variances < least * own).any(0)
        is_redone[[baseline] if self._exact is None else [baseline, self._exact]] = True
        is_redone &= self._connections.group == self._connections.group[baseline]
        variances[:, is_redone] = sandwich.variances(self._models[is_redone], origin)
        return self._spread(variances, self._models, origin)

    def _spread(self, variances: Tensor, i: Tensor, j: Tensor) -> Spread:
        prompts, repeats = (part[i].minimum(part[j]) for part in (self._prompts, self._repeats))
        return Spread(variances[0], variances[1], prompts, repeats)
