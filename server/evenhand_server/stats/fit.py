"""Fits the Bradley-Terry model with controls, p = σ(u[a] − u[b] + β·x), to its optimum."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from evenhand_server.stats.clusters import Clusters
from evenhand_server.stats.design import SAMPLE_STRIDE, Design
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.newton import Optimum, minimise
from evenhand_server.stats.objective import Objective
from evenhand_server.stats.prompt_effects import PromptEffects
from evenhand_server.stats.structure import find_structure
from evenhand_server.stats.votes import Votes


@dataclass(frozen=True)
class Fitted:
    """`rows` are the places of the design's votes among those given, or None if it has them all."""

    objective: Objective
    optimum: Optimum
    rows: Tensor | None
    clusters: Clusters | None

    @property
    def design(self) -> Design:
        return self.objective.design

    @property
    def parameters(self) -> Tensor:
        """Utilities, then coefficients per unit of their columns."""
        return self.objective.natural(self.optimum.theta)

    @property
    def utilities(self) -> Tensor:
        return self.optimum.theta[: self.design.num_models]

    @cached_property
    def prompts_by_model(self) -> Tensor:
        """Without prompt ids, each vote is a prompt."""
        if self.clusters:
            return self.clusters.prompts_by_model()
        return self.objective.structure.appearances

    def in_design_order(self, values: Tensor) -> Tensor:
        return values if self.rows is None else values[self.rows]


def prepare(
    votes: Votes, columns: Tensor, *, per_judge: bool, ridge: float, monitor: Monitor
) -> Fitted:
    """The problem, with its parameters still at zero."""
    counted = votes.counted()
    rows: Tensor | None
    if per_judge and votes.judge is not None:
        kept = counted.nonzero()[:, 0]
        rows = kept[votes.judge[kept].argsort(stable=True)]
    else:
        rows = None if counted.all() else counted.nonzero()[:, 0]
    if rows is not None:
        votes, columns = votes.take(rows), columns[:, rows].contiguous()
    design = Design.of(votes, columns, per_judge, monitor)
    objective = Objective(design, find_structure(design), ridge)
    clusters = None if votes.prompt is None else Clusters(design)
    return Fitted(objective, Optimum(design.zeros(design.size), 0, True), rows, clusters)


def fit(
    votes: Votes,
    columns: Tensor,
    *,
    ridge: float,
    per_judge: bool = False,
    prompt_effects_around: int | None = None,
    monitor: Monitor | None = None,
) -> Fitted:
    """`columns` is (controls, votes). `prompt_effects_around` names the baseline."""
    problem = prepare(
        votes, columns, per_judge=per_judge, ridge=ridge, monitor=monitor or Monitor()
    )
    objective = problem.objective
    if not len(problem.design.votes):
        return problem
    optimum = _solve(objective)
    if prompt_effects_around is not None and problem.clusters:
        objective = PromptEffects.around(objective, problem.clusters, prompt_effects_around)
        optimum = minimise(objective, optimum.theta)
    if ridge == 0 and objective.structure.connections.never_lost:
        optimum = replace(optimum, converged=False)
    return replace(problem, objective=objective, optimum=replace(optimum, factor=None))


def _solve(objective: Objective) -> Optimum:
    if not len(objective.design.columns):
        objective = _as_count_table(objective)
    return minimise(objective, _warm_start(objective))


def _as_count_table(objective: Objective) -> Objective:
    """Without controls, the votes of a pair are one weighted vote with their mean outcome."""
    met, won = objective.structure.met, objective.structure.won
    a, b = met.nonzero(as_tuple=True)
    table = Votes(len(met), a, b, won[a, b] / met[a, b], weight=met[a, b])
    design = Design.of(table, met.new_zeros(0, len(a)), False, objective.design.monitor)
    return replace(objective, design=design)


def _warm_start(objective: Objective) -> Tensor:
    """The optimum of a sample, then one step on all the votes with the sample's Hessian."""
    if (sample := objective.design.sample) is None:
        return torch.zeros_like(objective.structure.scale)
    # The firmer ridge keeps a model that is unbeaten only in the sample from flying off.
    sampled = replace(objective, design=sample, ridge=max(objective.ridge, 1.0))
    rough = minimise(sampled, _warm_start(sampled), tolerance=0.5)
    factor = None if rough.factor is None else rough.factor * SAMPLE_STRIDE**0.5
    return minimise(objective, rough.theta, factor=factor, most_iterations=1).theta
