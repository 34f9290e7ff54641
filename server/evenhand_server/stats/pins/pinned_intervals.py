"""The intervals of a pinned fit: a new model's own error, widened by that of what was pinned."""

import torch
from torch import Tensor

from evenhand_server.stats.intervals.bounds import (
    MOST_KEPT_PARAMETERS,
    SEPARATED,
    Boundary,
    Interval,
    Intervals,
    usual_boundary,
)
from evenhand_server.stats.intervals.covariance import Covariance
from evenhand_server.stats.intervals.ranks import ranges_by_overlap
from evenhand_server.stats.intervals.student import Z
from evenhand_server.stats.pins.pinning import ANCHOR, PinnedFit


class PinnedIntervals:
    """As `Intervals`. `own` is the covariance of `fitted.own`, or None if no model is new."""

    def __init__(self, fitted: PinnedFit, own: Covariance | None, exact: int | None) -> None:
        self._fitted, self._covariance = fitted, own
        place = None if exact is None else int(fitted.place[exact])
        self._own = Intervals(fitted.own, own, exact=place) if own else None
        self._models = fitted.design.num_models
        is_pinned = fitted.place == ANCHOR
        self.prompts = torch.where(is_pinned, fitted.pin.prompts, fitted.prompts_by_model)

    def parameters(self) -> Interval:
        fitted, pin, models = self._fitted, self._fitted.pin, self._models
        pinned = pin.variance(fitted.follows[:models], fitted.design.monitor)
        utilities = self._widened(fitted.utilities, ANCHOR, pinned, self.prompts, usual_boundary)
        if self._own:  # A group that never met a pinned model has a centre of its own.
            apart = fitted.objective.structure.connections.group > 0
            alone = (part[fitted.place] for part in self._own.parameters())
            utilities = Interval(*map(torch.where, [apart] * 4, alone, utilities))
        value, error = pin.values[models:], pin.errors[0, models:]
        coefficients = (value, error, value - Z * error, value + Z * error)
        return Interval(*map(torch.cat, zip(utilities, coefficients, strict=True)))

    def against(
        self, baseline: int, boundary: Boundary = usual_boundary
    ) -> tuple[Interval, Interval]:
        fitted, follows = self._fitted, self._fitted.follows
        gap = self._widened(
            fitted.utilities - fitted.utilities[baseline],
            int(fitted.place[baseline]),
            fitted.pin.variance(follows[: self._models] - follows[baseline], fitted.design.monitor),
            self.prompts.minimum(self.prompts[baseline]),
            boundary,
        )
        return gap, gap.as_rate(self._separated(int(fitted.place[baseline])))

    def unprofiled(self, baseline: int) -> Tensor:
        place = self._fitted.place
        if not self._own:
            return torch.zeros_like(place, dtype=torch.bool)
        return self._own.unprofiled(int(place[baseline]))[place]

    def between(self, i: Tensor, j: Tensor) -> Interval:
        fitted = self._fitted
        gap, pinned = (
            fitted.utilities[i] - fitted.utilities[j],
            fitted.follows[i] - fitted.follows[j],
        )
        error = fitted.pin.variance(pinned, fitted.design.monitor).sqrt()
        reach = usual_boundary(self.prompts[i].minimum(self.prompts[j])) * error
        if self._own:
            own = self._own.between(fitted.place[i], fitted.place[j])
            error, reach = error.hypot(own.standard_error), reach.hypot(own.high - own.estimate)
        return Interval(gap, error, gap - reach, gap + reach)

    def rank_ranges(self) -> tuple[Tensor, Tensor]:
        """As `Intervals.rank_ranges`, by whose intervals overlap."""
        _, _, low, high = (part[: self._models] for part in self.parameters())
        return ranges_by_overlap(low, high, self._fitted.objective.structure.connections)

    def clearly_above(self) -> Tensor:
        """A (models, models) mask of whose interval lies wholly above whose, in one group."""
        _, _, low, high = (part[: self._models] for part in self.parameters())
        group = self._fitted.objective.structure.connections.group
        return (low[:, None] > high) & (group[:, None] == group)

    def covariance(self) -> Tensor | None:
        fitted, pinned = self._fitted, self._fitted.pin.covariance
        if pinned is None or len(pinned) > MOST_KEPT_PARAMETERS:
            return None
        whole = fitted.follows @ pinned @ fitted.follows.T
        if self._covariance:
            own = self._covariance.robust
            own = own - own[ANCHOR] - own[:, ANCHOR, None] + own[ANCHOR, ANCHOR]
            whole[: self._models, : self._models] += own[fitted.place][:, fitted.place]
        return whole

    def _separated(self, origin: int) -> Tensor:
        """A mask of the models whose votes against `origin` are one-sided, and so profiled."""
        if self._covariance is None:
            return self._fitted.place != ANCHOR
        own = self._covariance.model_based
        return (own.diagonal() + own[origin, origin] - 2 * own[origin] > SEPARATED)[
            self._fitted.place
        ]

    def _widened(
        self, estimate: Tensor, origin: int, pinned: Tensor, prompts: Tensor, boundary: Boundary
    ) -> Interval:
        """Intervals from the own error against `origin`, and the `pinned` variance."""
        error = below = above = torch.zeros_like(estimate)
        if self._own:
            own_gaps = self._own.against(origin, boundary)[0]
            gap, error, low, high = (part[self._fitted.place] for part in own_gaps)
            below, above = gap - low, high - gap
        extra, separated = boundary(prompts) * pinned.sqrt(), self._separated(origin)

        def reach(own: Tensor) -> Tensor:
            # A profile bound is far from its estimate, so adding squares would hardly move it.
            return torch.where(separated, own + extra, own.hypot(extra))

        error = (error.square() + pinned).sqrt()
        return Interval(estimate, error, estimate - reach(below), estimate + reach(above))
