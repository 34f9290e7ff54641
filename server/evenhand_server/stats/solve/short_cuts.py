"""Ways to reach a fit's optimum with fewer passes over the votes. None moves it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import softplus

from evenhand_server.stats.model.clusters import Clusters
from evenhand_server.stats.model.design import SAMPLE_STRIDE
from evenhand_server.stats.solve.curvature import factorise
from evenhand_server.stats.solve.newton import Optimum, minimise
from evenhand_server.stats.solve.objective import LINEAR_LOGIT, Objective, OnResiduals
from evenhand_server.stats.solve.score_sums import Sums, sandwich_sums

# A firm ridge keeps a model that is unbeaten only in the sample from flying off.
SAMPLE_RIDGE = 1.0
# The sample's optimum is itself only near the true one, so a close fit to it would be wasted.
SAMPLE_TOLERANCE = 0.5
# Sums that are taken this near to the optimum, in any logit, give errors right to six digits.
SUMS_TOLERANCE = 4e-6
# About where the ridge stops an unbeaten model. Only its logarithm matters.
UNBEATEN_UTILITY = 9


@dataclass(frozen=True)
class _CountTable(Objective):
    """Without controls, the votes of a pair all have the same logit, so only their counts matter.

    `beat[i, j]` is what i won from j, `met` their votes, and `penalty` the penalties' Hessian.
    """

    beat: Tensor
    met: Tensor
    penalty: Tensor

    def loss(self, theta: Tensor) -> float:
        surprise = softplus(theta - theta[:, None], threshold=LINEAR_LOGIT)
        return float((self.beat * surprise).sum() + theta @ self.penalty @ theta / 2)

    def derivatives(
        self, theta: Tensor, hessian: bool, on_residuals: OnResiduals | None = None
    ) -> tuple[Tensor, Tensor | None]:
        self.design.monitor.check()
        p = (theta.unsqueeze(1) - theta).sigmoid_()
        expected = self.met * p
        gradient = (expected - self.beat).sum(1).addmv_(self.penalty, theta)
        if not hessian:
            return gradient, None
        variance = expected.mul_(p.T).fill_diagonal_(0)
        return gradient, variance.sum(1).diag().sub_(variance).add_(self.penalty)


def by_counts(objective: Objective) -> Objective:
    """An objective with the same optimum, which works on the table of pairs where it can."""
    design, structure = objective.design, objective.structure
    if design.num_controls or structure.pair_counts.table is None:
        return objective
    beat, penalty = structure.pair_counts.table.beat, structure.connections.group_means.clone()
    penalty.diagonal().add_(objective.ridge)
    return _CountTable(design, structure, objective.ridge, beat, beat + beat.T, penalty)


def minimise_with_sums(
    objective: Objective, clusters: Clusters | None, start: Tensor
) -> tuple[Optimum, Sums | None]:
    """As `minimise`. Where the votes are many, its last pass makes the sandwich's sums too."""
    if objective.is_sparse or objective.design.sample is None:
        return minimise(objective, start), None
    near = minimise(objective, start, tolerance=SUMS_TOLERANCE)
    sums = sandwich_sums(objective, clusters, near.theta)
    if near.converged and (factor := factorise(sums.hessian, objective.design.monitor)) is not None:
        step = torch.cholesky_solve(sums.gradient[:, None], factor)[:, 0]
        if objective.reach(step) < SUMS_TOLERANCE:
            return Optimum(near.theta - step, near.iterations + 1, converged=True), sums
    return minimise(objective, near.theta), None


def warm_start(objective: Objective) -> Tensor:
    """A θ to start Newton's method from."""
    theta = _from_sample(objective)
    if objective.ridge and objective.structure.connections.never_lost:
        _push_out_unbeaten(objective, theta)
    return theta


def _from_sample(objective: Objective) -> Tensor:
    """A sample's optimum, moved one step on all the votes with the sample's Hessian.

    With too few votes to sample, it is the log-odds of each model's own record.
    """
    design, pair_counts = objective.design, objective.structure.pair_counts
    if isinstance(objective, _CountTable) or (sample := design.sample) is None:
        record = ((pair_counts.wins + 1) / (pair_counts.appearances + 2)).logit_(1e-3)
        # Between two models, the one's record is the other's too, and would count twice.
        record *= 1 - 1 / design.num_models
        return torch.nn.functional.pad(record, (0, design.size - design.num_models))
    sampled = replace(objective, design=sample, ridge=max(objective.ridge, SAMPLE_RIDGE))
    rough = minimise(sampled, _from_sample(sampled), tolerance=SAMPLE_TOLERANCE)
    # All the votes have about `SAMPLE_STRIDE` times the sample's Hessian.
    factor = None if rough.factor is None else rough.factor * SAMPLE_STRIDE**0.5
    return minimise(objective, rough.theta, factor=factor, most_iterations=1).theta


def _push_out_unbeaten(objective: Objective, theta: Tensor) -> None:
    """Move each model that only won, or only lost, to about where the ridge will stop it.

    Newton's method would take it there by one log-odds a step, with a new Hessian for each.
    """
    design, connections = objective.design, objective.structure.connections
    side = design.zeros(design.num_models)
    for parts, sign in ((connections.never_lost, 1), (connections.never_won, -1)):
        side[[part[0] for part in parts if len(part) == 1]] = sign
    votes, logit = design.votes, design.joined(objective.logits(theta))
    pull = votes.by_model(logit.sigmoid_().sub_(votes.outcome).abs_().mul_(votes.weights()))
    # Each log-odds further out divides the votes' pull by e, until it is the ridge's.
    distance = (pull / (objective.ridge * UNBEATEN_UTILITY)).clamp_(min=1).log_()
    theta[: design.num_models] += side * connections.provisional * distance
