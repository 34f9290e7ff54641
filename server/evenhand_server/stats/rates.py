"""Win rates before and after adjustment, and an account of the difference."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand_server.stats.fit import Fitted
from evenhand_server.stats.prompt_effects import PromptEffects, challenger_side
from evenhand_server.stats.sums import SideTotals
from evenhand_server.stats.tensors import ratio
from evenhand_server.stats.votes import Votes

CURVE_BINS = 21
CURVE_SPAN = 2.5


@dataclass(frozen=True)
class WinRates:
    """`changes` is (controls, models). `curve` has a row for each bin of length difference:
    its mean difference, weight, and mean outcome, fitted and debiased probability."""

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
    """Each control gets the share of a vote's shift that it has of the vote's bias, which is the
    Aumann-Shapley split: the same in any order of the controls."""
    design, structure = fitted.design, fitted.objective.structure
    parameters, offset = fitted.parameters, fitted.objective.offset(fitted.optimum.theta)
    wins = SideTotals(design)
    changes = [SideTotals(design) for _ in range(len(design.columns))]
    curve = design.zeros(5, CURVE_BINS)
    delta = None if length_difference is None else fitted.in_design_order(length_difference)
    per_bin = 0.0 if delta is None else _bins_per_unit(design.votes, delta)
    for block, logit in design.logits(parameters, offset):
        terms = parameters[design.terms(block.section), None] * block.columns
        bias = terms.sum(0)
        debiased, biased = (logit - bias).sigmoid_(), logit.sigmoid_()
        wins.add(block, block.weigh(debiased))
        slope = torch.where(bias.abs() > 1e-8, (debiased - biased) / bias, biased * (biased - 1))
        for totals, term in zip(changes, terms, strict=True):
            totals.add(block, block.weigh(slope * term))
        if delta is not None and per_bin:
            lengths = delta[block.rows]
            bins = (lengths * per_bin).add_(CURVE_BINS / 2).clamp_(0, CURVE_BINS - 1).long()
            summed = (lengths, torch.ones_like(lengths), block.outcome, biased, debiased)
            for total, values in zip(curve, summed, strict=True):
                total.index_add_(0, bins, block.weigh(values))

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
    """The bins cover ±`CURVE_SPAN` root mean squares; the outer two take the rest."""
    rms = float(delta.norm()) / max(len(votes), 1) ** 0.5
    return CURVE_BINS / (2 * CURVE_SPAN * rms) if rms else 0.0


def one_sided_share(fitted: Fitted, far: Tensor) -> Tensor:
    """For each model, the share of its votes in which it is far longer, or else far shorter.

    `far` is +1 where A is far longer and −1 where B is.
    """
    far = fitted.in_design_order(far)
    signed, either = SideTotals(fitted.design), SideTotals(fitted.design)
    for block in fitted.design.blocks():
        values = block.weigh(far[block.rows].double())
        signed.add(block, values)
        either.add(block, values.abs())
    as_a, as_b = either.sides()
    return ratio((as_a + as_b + signed.net().abs()) / 2, fitted.objective.structure.appearances)
