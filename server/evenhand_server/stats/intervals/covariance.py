"""The covariance of a fit's scaled parameters: sandwich or bootstrap, and model-based."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand_server.stats.intervals.bootstrap import replicates, replicates_in_batches
from evenhand_server.stats.solve.curvature import factorise
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.solve.objective import Objective
from evenhand_server.stats.solve.prompt_effects import PromptEffects
from evenhand_server.stats.solve.score_sums import sandwich_sums
from evenhand_server.stats.tensors import batching_pays, ratio, spans, sum_by

# Rows of the sandwich to multiply at once, so that an order to stop is heard in good time.
STRIP_ROWS = 256


@dataclass(frozen=True)
class Covariance:
    """Two (parameters, parameters) estimates of the covariance, and the evidence behind them.

    `robust` is the sandwich or the bootstrap's; `model_based` is the inverse Hessian. For each
    parameter, `prompts` is how many prompts inform it and `repeats` their mean number of votes.
    Under prompt effects, `rate_variances` holds the variance of each model's `vs_baseline`.
    """

    robust: Tensor
    model_based: Tensor
    prompts: Tensor
    repeats: Tensor
    rate_variances: Tensor | None


def estimate_covariance(fitted: Fitted, bootstrap: int = 0, seed: int = 0) -> Covariance | None:
    """The covariance of a fit: by the sandwich, or from `bootstrap` replicates drawn from `seed`.

    Returns None if the fit has no votes, did not converge, or has a singular Hessian.
    """
    objective, theta = fitted.objective, fitted.optimum.theta
    if not fitted.optimum.converged or not len(fitted.design.votes):
        return None
    if bootstrap:
        hessian, score_products = objective.derivatives(theta, hessian=True)[1], None
    else:
        _, hessian, score_products = fitted.sums or sandwich_sums(objective, fitted.clusters, theta)
    factor = None if hessian is None else factorise(hessian)
    if factor is None:
        return None
    inverse = torch.cholesky_inverse(factor)

    rate_variances = None
    if score_products is None:
        robust, rate_variances = _bootstrap(fitted, factor, bootstrap, seed)
    else:
        used = 0 if fitted.clusters is None else int((fitted.clusters.sizes > 0).sum())
        # The usual small-sample correction for the number of clusters.
        correction = used / (used - 1) if used > 1 else 1.0
        robust = _sandwich(fitted, inverse, score_products).mul_(correction)
        if isinstance(objective, PromptEffects):
            rate_variances = correction * objective.rate_variances(theta, inverse)

    models = fitted.design.num_models
    # The centring term gave each group's mean a variance, which centred utilities do not have.
    inverse[:models, :models] -= objective.structure.connections.group_means / (1 + objective.ridge)
    votes, prompts = evidence(fitted)
    return Covariance(robust, inverse, prompts, ratio(votes, prompts, 1.0), rate_variances)


def _sandwich(fitted: Fitted, inverse: Tensor, score_products: Tensor) -> Tensor:
    """H⁻¹·products·H⁻¹ (Liang and Zeger, 1986): the lower half a strip at a time, then mirrored."""
    sandwich = torch.empty_like(score_products)
    for rows in spans(0, len(score_products), STRIP_ROWS):
        fitted.design.monitor.check()
        strip = inverse[rows] @ score_products @ inverse[:, : rows.stop]
        sandwich[rows, : rows.stop], sandwich[: rows.stop, rows] = strip, strip.T
    return sandwich


def _bootstrap(
    fitted: Fitted, factor: Tensor, count: int, seed: int
) -> tuple[Tensor, Tensor | None]:
    """θ's covariance over `count` replicates, and the rates' variances under prompt effects."""
    rates = []
    if type(fitted.objective) is Objective and batching_pays(factor.device):
        centred = replicates_in_batches(fitted, factor, count, seed)
    else:
        centred = factor.new_empty(count, len(factor))
        for row, (objective, theta) in zip(
            centred, replicates(fitted, factor, count, seed), strict=True
        ):
            row.copy_(theta)
            if isinstance(objective, PromptEffects):
                rates.append(objective.rates(objective.gaps(theta), objective.effects(theta)))
    centred -= centred.mean(0)
    return centred.T @ centred / (count - 1), torch.stack(rates).var(0) if rates else None


def evidence(fitted: Fitted) -> tuple[Tensor, Tensor]:
    """How many votes, and how many prompts, bear on each parameter."""
    design, clusters = fitted.design, fitted.clusters
    votes = design.zeros(design.size)
    votes[: design.num_models] = fitted.objective.structure.appearances
    for block in design.blocks():
        votes[design.terms(block.section)] += block.weigh(block.columns.sign().abs_()).sum(1)
    if clusters is None:
        return votes, votes
    prompts = design.zeros(design.size)
    prompts[: design.num_models] = fitted.prompts_by_model
    starts = design.section_starts
    for section in range(design.num_sections):
        rows = slice(starts[section], starts[section + 1])
        for term, column in enumerate(design.columns[:, rows], design.terms(section).start):
            prompts[term] = sum_by(
                clusters.prompt[rows], column.abs(), clusters.count
            ).count_nonzero()
    return votes, prompts
