"""Fits new models beside an earlier fit, whose utilities and coefficients stay as they are.

With the pinned part of each vote's logit as a known offset, all pinned models act as one, the
anchor, and the new ones are an ordinary fit against it. A new utility then has two errors: that
of its own votes, and the error in what was pinned, which reaches it through `follows`. The two
are taken to be independent.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from evenhand_server.stats import dense
from evenhand_server.stats.model.design import Block, Design
from evenhand_server.stats.model.graph import Connections
from evenhand_server.stats.model.sums import gram_sum
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.solve.fit import Fitted, prepare
from evenhand_server.stats.solve.newton import Optimum, minimise
from evenhand_server.stats.solve.objective import Objective

ANCHOR = 0


@dataclass(frozen=True)
class Pin:
    """An earlier fit, laid out as the new design's parameters: utilities, then coefficients.

    `held` marks those that are pinned; the other entries of `values` are 0. `errors` has a row of
    standard errors for each origin that the utilities are known against. `prompts` is how many
    each model's figure rests on.
    """

    held: Tensor
    values: Tensor
    errors: Tensor
    covariance: Tensor | None
    prompts: Tensor

    def variance(self, contrasts: Tensor, monitor: Monitor) -> Tensor:
        """The variance of each row of `contrasts` times `values`.

        Without the covariance it is an upper bound: that of errors which all pull the same way.
        """
        if self.covariance is not None:
            spread = dense.product(contrasts, self.covariance, monitor=monitor)
            return (spread * contrasts).sum(1).clamp(min=0)
        bounds = contrasts.abs() @ self.errors.T
        # Only a difference between utilities is the same from any origin.
        is_difference = contrasts[:, : len(self.prompts)].sum(1).abs() < 0.5
        return torch.where(is_difference, bounds.amin(1), bounds[:, 0]).square()


@dataclass(frozen=True)
class _Offset(Objective):
    """The objective with a known amount added to each vote's logit."""

    offset: Tensor

    def logits(self, theta: Tensor) -> Iterator[tuple[Block, Tensor]]:
        for block, logit in super().logits(theta):
            yield block, logit.add_(self.offset[block.rows])

    def resampled(self, weight: Tensor, prompt_counts: Tensor | None) -> Self:
        return replace(self, design=self.design.reweighted(weight, keep_rows=True))


@dataclass(frozen=True)
class PinnedFit(Fitted):
    """A fit of all the models, in natural units. `own` is that of the anchor and the new ones, and
    `place` is each model's id there."""

    pin: Pin
    own: Fitted
    place: Tensor

    @cached_property
    def centred(self) -> Tensor:
        """The pin's centre stays."""
        return self.optimum.theta

    @cached_property
    def rated(self) -> Tensor:
        return (self.objective.structure.appearances > 0) | (self.place == ANCHOR)

    @cached_property
    def follows(self) -> Tensor:
        """How far each parameter moves with each pinned one, as (parameters, parameters)."""
        follows = self.pin.held.double().diag()
        is_linked = self.objective.structure.connections.group == 0
        new = (is_linked & (self.place != ANCHOR)).nonzero()[:, 0]
        rows = information(self.design, self.parameters)[new]
        own = rows[:, new]
        # The trace keeps a model that is unbeaten, and so has no curvature, from being singular.
        own.diagonal().add_(1e-12)
        follows[new] = -dense.solve(own, rows * self.pin.held, self.design.monitor)
        return follows


def information(design: Design, parameters: Tensor) -> Tensor:
    """Σ w·p·(1 − p)·x·xᵀ at these natural parameters."""
    total = gram_sum(design)
    for block, logit in design.logits(parameters):
        total.add(block, block.weigh(logit.sigmoid() * (-logit).sigmoid()))
    return total.total()


def fit_pinned(problem: Fitted, pin: Pin, dropped: dict[int, str]) -> PinnedFit:
    """Solve a `prepare`d problem with `pin` held. `dropped` are the terms that the pin lacks."""
    design, ridge = problem.design, problem.objective.ridge
    is_new = ~pin.held[: design.num_models]
    place = is_new.cumsum(0) * is_new

    a, b = place[design.votes.model_a], place[design.votes.model_b]
    rows = (a != b).nonzero()[:, 0]
    votes = replace(design.votes, num_models=int(is_new.sum()) + 1, model_a=a, model_b=b).take(rows)
    offset = design.joined(design.logits(pin.values))
    own = prepare(
        votes, design.zeros(0, len(rows)), per_judge=False, ridge=ridge, monitor=design.monitor
    )
    objective = _Offset(own.design, own.objective.structure, ridge, offset[rows])
    optimum = minimise(objective, own.optimum.theta) if len(rows) else own.optimum
    if ridge == 0 and objective.structure.connections.never_lost:
        optimum = replace(optimum, converged=False)
    own = replace(own, objective=objective, optimum=optimum)

    connections = _around_anchor(objective.structure.connections, place)
    gap = own.utilities[place] - own.utilities[ANCHOR] * (connections.group == 0)
    theta = pin.values.clone()
    theta[: design.num_models] += gap
    scale = torch.ones_like(theta)
    scale[[design.num_models + term for term in dropped]] = 0
    structure = replace(
        problem.objective.structure, connections=connections, scale=scale, dropped=dropped
    )
    return PinnedFit(
        replace(problem.objective, structure=structure),
        Optimum(theta, optimum.iterations, optimum.converged),
        problem.rows,
        problem.clusters,
        pin,
        own,
        place,
    )


def _around_anchor(own: Connections, place: Tensor) -> Connections:
    """The same connections for all the models, with the pinned ones as the bulk of group 0."""
    group, anchors = own.group[place], own.group[ANCHOR]
    group = torch.where(group == anchors, 0, group + (group < anchors))
    model_at = {at: model for model, at in enumerate(place.tolist())}
    never_lost, never_won = (
        [[model_at[at] for at in part] for part in parts if ANCHOR not in part]
        for parts in (own.never_lost, own.never_won)
    )
    is_adrift = (own.tied_group != own.tied_group[ANCHOR])[place]
    provisional = torch.where(group == 0, is_adrift, own.provisional[place])
    return Connections(group, never_lost, never_won, provisional, own.tied_group[place])
