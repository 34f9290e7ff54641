"""Win rates before and after adjustment, and an account of the difference."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand_server.stats.model.design import Block
from evenhand_server.stats.model.sums import SideTotals
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.solve.prompt_effects import PromptEffects, challenger_side
from evenhand_server.stats.tensors import ratio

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


def _pair_chances(fitted: Fitted) -> Tensor | None:
    """A short cut: σ(u[a] − u[b]) as a table, where looking it up is right and quicker."""
    if not fitted.design.tabled or isinstance(fitted.objective, PromptEffects):
        return None
    return (fitted.utilities[:, None] - fitted.utilities).sigmoid_()


def debiased_probabilities(fitted: Fitted, votes: Votes) -> Tensor:
    """σ(u[a] − u[b]) for every vote given, abstentions too."""
    utility, objective = fitted.utilities, fitted.objective
    if votes is fitted.design.votes and (chances := _pair_chances(fitted)) is not None:
        return chances.view(-1).index_select(0, fitted.design.pair)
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
    design, pair_counts = fitted.design, fitted.objective.structure.pair_counts
    parameters, chances, wins = fitted.parameters, _pair_chances(fitted), SideTotals(design)
    # A short cut for one control: at an exact optimum, fitted wins are real ones less the ridge's.
    is_implied = design.num_controls == 1 and fitted.sums is not None
    changes = [SideTotals(design) for _ in range(0 if is_implied else design.num_controls)]
    # By bin, the weighted sums of Δ, 1, the outcome, and the fitted and debiased probabilities.
    curve = design.zeros(5, CURVE_BINS)
    delta = None if length_difference is None else fitted.in_design_order(length_difference)
    per_bin = 0.0 if delta is None else _bins_per_unit(design.votes, delta)
    for block, logit in fitted.objective.logits(fitted.optimum.theta):
        coefficients = parameters[design.terms(block.section)]
        if chances is None:
            debiased = logit.addmv(block.columns.T, coefficients, alpha=-1).sigmoid_()
            wins.add(block, block.weigh(debiased))
        else:
            debiased = chances.view(-1).index_select(0, block.pair)
        biased = logit.sigmoid_()
        shifts = _shifts(block, coefficients, biased, debiased) if changes else []
        for totals, shift in zip(changes, shifts, strict=True):
            totals.add(block, block.weigh(shift))
        if delta is not None and per_bin:
            lengths = delta[block.rows]
            bins = (lengths * per_bin).add_(CURVE_BINS / 2).clamp_(0, CURVE_BINS - 1).long()
            summed = (lengths, torch.ones_like(lengths), block.outcome, biased, debiased)
            for total, values in zip(curve, summed, strict=True):
                total.scatter_add_(0, bins, block.weigh(values))

    net = wins.net()
    if chances is not None and pair_counts.table:
        net = (expected := pair_counts.table.met * chances).sum(1) - expected.sum(0)
    moved = design.zeros(len(changes), design.num_models)
    for row, totals in zip(moved, changes, strict=True):
        row.copy_(totals.net())
    if is_implied:
        moved = (
            pair_counts.as_b + net - pair_counts.wins + fitted.objective.ridge * fitted.utilities
        )[None]
    curve = curve[:, curve[1] > 0]
    means = curve / curve[1]
    means[1] = curve[1]
    # A model wins p as A and 1 − p as B, so its wins are its count as B plus its net sum of p.
    raw, adjusted = ratio(
        torch.stack([pair_counts.wins, pair_counts.as_b + net]), pair_counts.appearances, 0.5
    )
    return WinRates(
        raw.clamp(0, 1), adjusted.clamp(0, 1), ratio(moved, pair_counts.appearances), means.T
    )


def changes_against(fitted: Fitted, baseline: int) -> Tensor:
    """As `WinRates.changes`, but in each model's votes against the baseline alone."""
    design, parameters = fitted.design, fitted.parameters
    met, moved = SideTotals(design), [SideTotals(design) for _ in range(design.num_controls)]
    for block, logit in fitted.objective.logits(fitted.optimum.theta) if moved else ():
        coefficients = parameters[design.terms(block.section)]
        is_direct = (block.model_a == baseline) != (block.model_b == baseline)
        weight = block.weigh(is_direct.to(logit.dtype))
        debiased = logit.addmv(block.columns.T, coefficients, alpha=-1).sigmoid_()
        shifts = _shifts(block, coefficients, logit.sigmoid_(), debiased)
        met.add(block, weight)
        for totals, shift in zip(moved, shifts, strict=True):
            totals.add(block, weight * shift)
    changes = design.zeros(len(moved), design.num_models)
    for row, totals in zip(changes, moved, strict=True):
        row.copy_(totals.net())
    return ratio(changes, torch.add(*met.sides()))


def _shifts(block: Block, coefficients: Tensor, biased: Tensor, debiased: Tensor) -> list[Tensor]:
    """For each control, its share of each vote's shift from `biased` to `debiased`."""
    if len(coefficients) == 1:
        return [debiased - biased]
    terms = coefficients[:, None] * block.columns
    bias = terms.sum(0)
    slope = torch.where(bias.abs() > LEAST_BIAS, (debiased - biased) / bias, biased * (biased - 1))
    return list(terms.mul_(slope))


def _bins_per_unit(votes: Votes, delta: Tensor) -> float:
    """The curve's bins per unit of Δ, or 0 if Δ is all zero. The outer two take any overflow."""
    rms = (float(delta @ delta) / max(len(votes), 1)) ** 0.5
    return CURVE_BINS / (2 * CURVE_SPAN * rms) if rms else 0.0


def mostly_one_sided(
    fitted: Fitted, far: Callable[[slice | Tensor], Tensor], share: float
) -> Tensor:
    """A mask of the models that are far longer, or far shorter, in over `share` of their votes.

    `far` gives for some rows of the votes +1 where A is far longer, −1 where B is, and otherwise 0.
    """
    design, appearances = fitted.design, fitted.objective.structure.appearances
    # The weight of each model's votes in which it is not far longer, and not far shorter.
    not_longer, not_shorter = exceptions = design.zeros(2, design.num_models)
    found = appearances > 0
    for block in design.blocks():
        side = far(block.rows if fitted.rows is None else fitted.rows[block.rows])
        a_not_longer, b_not_longer = (
            block.weigh(is_so.double()) for is_so in (side < 1, side > -1)
        )
        a, b = block.model_a.long(), block.model_b.long()
        not_longer.scatter_add_(0, a, a_not_longer).scatter_add_(0, b, b_not_longer)
        not_shorter.scatter_add_(0, a, b_not_longer).scatter_add_(0, b, a_not_longer)
        found = ratio(appearances - exceptions.amin(0), appearances) > share
        if not found.any():  # As a rule, the first few blocks clear every model.
            break
    return found
