"""Anchors the judges to people: the fit that a gold judge would give if it voted on every pair.

This is the imputation form of prediction-powered inference (Angelopoulos et al., 2023):

1. On the labelled pairs, learn to predict the label from the pair's row x and the judges' leans.
2. On all pairs, fit the usual model to those predictions.
3. Let the covariance carry both the sampling of pairs and the error of step 1.

It is right only where the labelled pairs were drawn at random.
"""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from evenhand_server.stats import dense
from evenhand_server.stats.intervals.covariance import Covariance, estimate_covariance
from evenhand_server.stats.model.clusters import Clusters
from evenhand_server.stats.model.design import Design
from evenhand_server.stats.model.sums import gram_sum
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.panel.calibration import LEAN_PENALTY, calibrate
from evenhand_server.stats.solve.fit import Fitted, fit
from evenhand_server.stats.tensors import ratio, renumber

# The penalties of step 1, on a model and on a control that is scaled to RMS 1.
MODEL_PENALTY, CONTROL_PENALTY = 0.5, 0.25


@dataclass(frozen=True)
class Anchored:
    """Step 2's fit, and its covariance, in which the evidence is counted in labelled prompts.

    `from_labels` and `from_votes` are the covariances of the two kinds of pull, each taken alone.
    """

    fitted: Fitted
    covariance: Covariance | None = None
    from_labels: Tensor | None = None
    from_votes: Tensor | None = None


def anchor(
    pairs: Votes, columns: Tensor, leans: Tensor, ridge: float, monitor: Monitor
) -> Anchored:
    """`pairs` has a row a pair, with the gold judge's outcome or NaN, and must have prompts.

    `columns` is (controls, pairs), and `leans` is (judges, pairs), from −1 for B to +1 for A.
    """
    # z is x, with each control scaled to RMS 1, followed by the leans.
    scaled = columns * ratio(torch.ones_like(columns[:, :1]), columns.square().mean(1, True).sqrt())
    z = Design.of(pairs, torch.cat([scaled, leans]), False, monitor)
    labelled = pairs.counted().nonzero()[:, 0]
    z_labelled, y = z.dense_rows(labelled), pairs.outcome[labelled]
    prior = [MODEL_PENALTY] * pairs.num_models + [CONTROL_PENALTY] * len(columns)
    penalty = y.new_tensor(prior + [LEAN_PENALTY] * len(leans))

    gamma, g_inverse = calibrate(z_labelled, y, penalty, monitor)
    g = z.joined(z.logits(gamma)).sigmoid_()

    fitted = fit(replace(pairs, outcome=g), columns, ridge=ridge, monitor=monitor)
    if (plain := estimate_covariance(fitted)) is None:
        return Anchored(fitted)

    # K takes an error in γ to the error that it causes in θ. Its x is z's first part, but for any
    # control that step 2 dropped.
    h_inverse, size = plain.model_based, fitted.design.size
    kept = (fitted.objective.structure.scale != 0).double()
    products, slope = gram_sum(z), g * (1 - g)
    for block in z.blocks():
        products.add(block, slope[block.rows])
    times = partial(dense.product, monitor=monitor)
    k = times(h_inverse, kept[:, None] * products.total()[:size], g_inverse)

    leverage = slope[labelled] * (times(z_labelled, g_inverse) * z_labelled).sum(1)
    label_pulls = times(z_labelled * ((y - g[labelled]) / (1 - leverage))[:, None], k.T)
    from_prior = times(k[:, :size] * penalty[:size], k[:, :size].T)
    robust, from_labels, from_votes = _sum_by_prompt(fitted, h_inverse, labelled, label_pulls)

    prompts, repeats = _labelled_prompts(pairs.take(labelled), columns[:, labelled], monitor)
    covariance = Covariance(robust + from_prior, h_inverse, prompts, repeats, None)
    return Anchored(fitted, covariance, from_labels + from_prior, from_votes)


def _sum_by_prompt(
    fitted: Fitted, h_inverse: Tensor, labelled: Tensor, label_pulls: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Σ s·sᵀ over the prompts' summed pulls s: of both kinds, of labels alone, of votes alone.

    Every pair pulls by H⁻¹x(g − p). Only the few prompts with a label need dense rows.
    """
    design, objective, clusters = fitted.design, fitted.objective, fitted.clusters
    assert clusters
    p = design.joined(objective.logits(fitted.optimum.theta)).sigmoid_()
    residual = design.votes.outcome - p
    times = partial(dense.product, monitor=design.monitor)
    from_votes = times(h_inverse, objective.scaled(clusters.gram(residual)), h_inverse)

    prompts, place = renumber(clusters.prompt[labelled])
    by_label = design.zeros(len(prompts), design.size).index_add_(0, place, label_pulls)
    by_vote = torch.zeros_like(by_label)
    for span, sums in clusters.sums(residual):
        inside = (prompts >= span.start) & (prompts < span.stop)
        scaled = sums[prompts[inside] - span.start] * objective.structure.scale
        by_vote[inside] = times(scaled, h_inverse)
    from_labels, crossed = times(by_label.T, by_label), times(by_label.T, by_vote)
    return from_votes + from_labels + crossed + crossed.T, from_labels, from_votes


def _labelled_prompts(labels: Votes, columns: Tensor, monitor: Monitor) -> tuple[Tensor, Tensor]:
    """For each parameter, the labelled prompts that bear on it, and a `repeats` of 1."""
    clusters = Clusters(Design.of(labels, columns, False, monitor))
    in_all = clusters.sizes.count_nonzero().double().expand(len(columns))
    prompts = torch.cat([clusters.prompts_by_model(), in_all])
    return prompts, torch.ones_like(prompts)
