"""Win rates before and after adjustment, and an account of the difference."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand_server.stats.fit import Fitted
from evenhand_server.stats.prompt_effects import PromptEffects, challenger_side
from evenhand_server.stats.sums import SideTotals
from evenhand_server.stats.tensors import ratio
from evenhand_server.stats.votes import Votes

# An odd number, so that one bin is centred on equal lengths.
CURVE_BINS = 21
# The bins cover this many root mean squares of Δ each way, which holds nearly all votes.
CURVE_SPAN = 2.5
# Dividing by a smaller bias would magnify rounding, so the derivative of σ stands in.
LEAST_BIAS = 1e-8


@dataclass(frozen=True)
class WinRates:
    """Each model's `raw` and `adjusted` win rate, and what lies between them.

    `changes` is (controls, models): how far removing each control moves each rate. `curve` has a
    row for each occupied bin of length difference: its mean difference, its weight, and its mean
    outcome, fitted probability and debiased probability.
    """

    raw: Tensor
    adjusted: Tensor
    changes: Tensor
    curve: Tensor


def debiased_probabilities(fitted: Fitted, votes: Votes) -> Tensor:
    """σ(u[a] − u[b]) for every vote given, abstentions too."""
    utility, objective = fitted.utilities, fitted.objective
    gap = utility.index_select(0, votes.model_a).sub_(utility.index_select(0, votes.model_b))
    if isinstance(objective, PromptEffects):
        effects = objective.effects(fitted.optimum.theta)
        gap += challenger_side(votes, objective.baseline) * effects[votes.prompt]
    return gap.sigmoid_()


def win_rates(fitted: Fitted, length_difference: Tensor | None) -> WinRates:
    """The win rates of a fit. The curve needs `length_difference`, with one for each vote given.

    Removing the controls shifts each vote's probability. A control gets the share of that shift
    that it has of the vote's bias β·x. This is the Aumann-Shapley split, which is the same in any
    order of the controls.
    """
    design, structure = fitted.design, fitted.objective.structure
    parameters = fitted.parameters
    wins = SideTotals(design)
    changes = [SideTotals(design) for _ in range(len(design.columns))]
    # By bin, the weighted sums of Δ, 1, the outcome, and the fitted and debiased probabilities.
    curve = design.zeros(5, CURVE_BINS)
    delta = None if length_difference is None else fitted.in_design_order(length_difference)
    per_bin = 0.0 if delta is None else _bins_per_unit(design.votes, delta)
    for block, logit in fitted.objective.logits(fitted.optimum.theta):
        terms = parameters[design.terms(block.section), None] * block.columns
        bias = terms.sum(0)
        debiased, biased = (logit - bias).sigmoid_(), logit.sigmoid_()
        wins.add(block, block.weigh(debiased))
        slope = torch.where(
            bias.abs() > LEAST_BIAS, (debiased - biased) / bias, biased * (biased - 1)
        )
        for totals, term in zip(changes, terms, strict=True):
            totals.add(block, block.weigh(slope * term))
        if delta is not None and per_bin:
            lengths = delta[block.rows]
            bins = (lengths * per_bin).add_(CURVE_BINS / 2).clamp_(0, CURVE_BINS - 1).long()
            summed = (lengths, torch.ones_like(lengths), block.outcome, biased, debiased)
            for total, values in zip(curve, summed, strict=True):
                total.index_add_(0, bins, block.weigh(values))

    # A model wins p as A and 1 − p as B, so its wins are its count as B plus its net sum of p.
    appearances, as_b = structure.appearances, structure.met.sum(0)
    raw_net = structure.won.sum(1) - structure.won.sum(0)
    moved = design.zeros(len(changes), design.num_models)
    for row, totals in zip(moved, changes, strict=True):
        row.copy_(ratio(totals.net(), appearances))
    curve = curve[:, curve[1] > 0]
    means = curve / curve[1]
    means[1] = curve[1]
    return WinRates(
        ratio(as_b + raw_net, appearances, 0.5).clamp(0, 1),
        ratio(as_b + wins.net(), appearances, 0.5).clamp(0, 1),
        moved,
        means.T,
    )


def _bins_per_unit(votes: Votes, delta: Tensor) -> float:
    """The curve's bins per unit of Δ, or 0 if Δ is all zero. The outer two take any overflow."""
    rms = float(delta.norm()) / max(len(votes), 1) ** 0.5
    return CURVE_BINS / (2 * CURVE_SPAN * rms) if rms else 0.0


def one_sided_share(fitted: Fitted, far: Tensor) -> Tensor:
    """For each model, the larger of the shares of its votes where it is far longer and far shorter.

    `far` has an entry for each vote given: +1 where A is far longer, −1 where B is, and otherwise
    0.
    """
    far = fitted.in_design_order(far)
    signed, either = SideTotals(fitted.design), SideTotals(fitted.design)
    for block in fitted.design.blocks():
        values = block.weigh(far[block.rows].double())
        signed.add(block, values)
        either.add(block, values.abs())
    as_a, as_b = either.sides()
    return ratio((as_a + as_b + signed.net().abs()) / 2, fitted.objective.structure.appearances)
