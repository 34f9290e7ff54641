"""The covariance of a fit's scaled parameters: sandwich or bootstrap, and model-based."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce

import torch
from torch import Tensor

from evenhand_server.stats import dense
from evenhand_server.stats.intervals.bootstrap import replicates, replicates_in_batches
from evenhand_server.stats.model.clusters import Clusters
from evenhand_server.stats.solve.curvature import factorise
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.solve.objective import Objective
from evenhand_server.stats.solve.prompt_effects import PromptEffects
from evenhand_server.stats.solve.score_sums import sandwich_sums
from evenhand_server.stats.tensors import batching_pays, ratio, renumber, sum_by


@dataclass(frozen=True)
class Covariance:
    """Two (parameters, parameters) estimates of the covariance, and the evidence behind them.

    `robust` is the sandwich or the bootstrap's; `model_based` is the inverse Hessian. For each
    parameter, `prompts` is how many prompts inform it and `repeats` their mean number of votes.
    Under prompt effects, `rate_variances` holds the variance of each model's `vs_baseline`.

    With voters, `robust` is clustered by prompt and by voter, and `prompts` counts the fewer kind
    of cluster. `one_way` has the two covariances that are clustered by only one of them.
    """

    robust: Tensor
    model_based: Tensor
    prompts: Tensor
    repeats: Tensor
    rate_variances: Tensor | None
    one_way: tuple[Tensor, ...] = ()

    def robust_variances(self, of: Callable[[Tensor], Tensor]) -> Tensor:
        """The variances that `of` reads from a covariance: never less than either `one_way`."""
        return reduce(torch.maximum, map(of, self.one_way), of(self.robust))


def estimate_covariance(fitted: Fitted, bootstrap: int = 0, seed: int = 0) -> Covariance | None:
    """The covariance of a fit: by the sandwich, or from `bootstrap` replicates drawn from `seed`.

    Returns None if the fit has no votes, did not converge, or has a singular Hessian.
    """
    objective, theta = fitted.objective, fitted.optimum.theta
    if not fitted.optimum.converged or not len(fitted.design.votes):
        return None
    if bootstrap:
        hessian, score_products = objective.derivatives(theta, hessian=True)[1], None
    elif fitted.sums:  # The Hessian is overwritten below.
        hessian, score_products = fitted.sums.hessian.clone(), fitted.sums.score_products
    else:
        _, hessian, score_products = sandwich_sums(objective, fitted.clusters, theta)
    factor = None if hessian is None else factorise(hessian, fitted.design.monitor, overwrite=True)
    if factor is None:
        return None
    inverse = dense.cholesky_inverse(factor, fitted.design.monitor)
    # H⁻¹·products·H⁻¹ (Liang and Zeger, 1986).
    sandwich = partial(dense.sandwich, inverse, monitor=fitted.design.monitor)

    rate_variances = None
    if score_products is None:
        robust, rate_variances = _bootstrap(fitted, factor, bootstrap, seed)
    else:
        correction = _small_sample_correction(fitted.clusters)
        robust = sandwich(score_products).mul_(correction)
        if isinstance(objective, PromptEffects):
            rate_variances = correction * objective.rate_variances(theta, inverse)

    votes, prompts = evidence(fitted)
    covariance = Covariance(robust, inverse, prompts, ratio(votes, prompts, 1.0), rate_variances)
    if fitted.design.votes.voter is not None:
        covariance = _with_voters(fitted, covariance, fitted.design.votes.voter, sandwich)
    models = fitted.design.num_models
    # The centring term gave each group's mean a variance, which centred utilities do not have.
    group_means = objective.structure.connections.group_means
    inverse[:models, :models].sub_(group_means, alpha=1 / (1 + objective.ridge))
    return covariance


def _small_sample_correction(clusters: Clusters | None) -> float:
    used = 0 if clusters is None else int(clusters.sizes.count_nonzero())
    return used / (used - 1) if used > 1 else 1.0


def _with_voters(
    fitted: Fitted, by_prompt: Covariance, voter: Tensor, sandwich: Callable[[Tensor], Tensor]
) -> Covariance:
    """Clusters by voter too: by prompt, plus by voter, less by both (Cameron et al., 2011)."""
    design, objective, votes = fitted.design, fitted.objective, fitted.design.votes
    chances = design.joined(objective.logits(fitted.optimum.theta)).sigmoid_()
    scores = (chances - votes.outcome) * votes.weights()

    def clustered(keys: Tensor) -> tuple[Clusters, Tensor]:
        clusters = _clusters_of(fitted, keys)
        products = objective.scaled(clusters.gram(scores))
        return clusters, sandwich(products).mul_(_small_sample_correction(clusters))

    voters, by_voter = clustered(voter)
    two_way = by_voter  # Without prompt ids each vote is a prompt, and the other two cancel.
    if votes.prompt is not None:
        by_both = clustered(votes.prompt.long() * votes.num_voters + voter)[1]
        two_way = by_prompt.robust + by_voter - by_both
    fewer = fewer_clusters(fitted, by_prompt.prompts, voters)
    whole = replace(by_prompt, robust=two_way, prompts=fewer, one_way=(by_prompt.robust, by_voter))
    if isinstance(objective, PromptEffects) and by_prompt.rate_variances is not None:
        models, baseline = design.num_models, objective.baseline

        def of_gaps(matrix: Tensor) -> Tensor:
            return (matrix.diagonal() + matrix[baseline, baseline] - 2 * matrix[baseline])[:models]

        # A rate's variance grows as that of its gap to the baseline does.
        growth = ratio(whole.robust_variances(of_gaps), of_gaps(by_prompt.robust), 1.0)
        whole = replace(whole, rate_variances=by_prompt.rate_variances * growth)
    return whole


def _clusters_of(fitted: Fitted, keys: Tensor) -> Clusters:
    """The votes in clusters of equal `keys`, which take the place of the prompts."""
    distinct, cluster = renumber(keys)
    relabelled = replace(fitted.design.votes, prompt=cluster, num_prompts=len(distinct))
    return Clusters(replace(fitted.design, votes=relabelled))


def fewer_clusters(fitted: Fitted, prompts: Tensor, voters: Clusters | None = None) -> Tensor:
    """For each parameter, the lesser of its `prompts` and the number of its voters, if known."""
    if (voter := fitted.design.votes.voter) is None:
        return prompts
    voters = voters or _clusters_of(fitted, voter)
    fewer = prompts.clamp(max=int(voters.sizes.count_nonzero()))
    fewer[: fitted.design.num_models].clamp_(max=voters.prompts_by_model())
    return fewer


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
    products = dense.product(centred.T, centred, monitor=fitted.design.monitor)
    return products / (count - 1), torch.stack(rates).var(0) if rates else None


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
