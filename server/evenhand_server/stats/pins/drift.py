"""Tests whether new votes contradict what was pinned.

It is a score test of each pinned coefficient, of each pinned utility, and of the utilities'
common scale, with the new models free to follow. A score's variance has the new votes' own noise
and the error of the pin. The level is shared out among the tests (Bonferroni).
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from evenhand_server.stats import dense
from evenhand_server.stats.intervals.student import t_critical
from evenhand_server.stats.model.clusters import Clusters
from evenhand_server.stats.model.sums import gram_sum, row_sum
from evenhand_server.stats.pins.pinning import ANCHOR, PinnedFit, information

LEVEL = 0.01
# With less than this share of its information left, the new models have absorbed a direction.
LEAST_SHARE = 1e-3


class Drift(NamedTuple):
    """A mask of the parameters that the votes contradict, and whether they do the scale."""

    parameters: Tensor
    scale: bool


def find_drift(fitted: PinnedFit, is_new_vote: Tensor, level: float) -> Drift:
    """`is_new_vote` marks, in the design's order, the votes that the pin may not have seen."""
    design, models = fitted.design, fitted.design.num_models
    place, size = fitted.place, design.size
    # One row for each parameter, and a last for the scale.
    scale = design.zeros(1, size)
    scale[0, :models] = fitted.pin.values[:models]
    directions = torch.cat([fitted.pin.held.double().diag(), scale])

    # Tested apart, as the votes among pinned models may hide the pin's own, and dilute the rest.
    among_pinned = (place[design.votes.model_a] == ANCHOR) & (place[design.votes.model_b] == ANCHOR)
    parts = [part for part in (is_new_vote & among_pinned, ~among_pinned) if part.any()]
    found = torch.zeros(size + 1, dtype=torch.bool, device=place.device)
    is_utility = torch.arange(size + 1, device=place.device) < models
    for part in parts:
        z, prompts = _scores(fitted, part, directions)
        degrees = prompts.minimum(fitted.pin.prompts.max()) - 1
        # Utilities are many, so they share one half of the level and leave the other to the rest.
        for family in (is_utility, ~is_utility):
            if tests := int((family & ~z.isnan()).sum()):
                found |= family & (z.abs() > t_critical(degrees, level / len(parts) / 2 / tests))
    return Drift(found[:size], bool(found[size]))


def _scores(fitted: PinnedFit, chosen: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """Each direction's standardised score on the `chosen` votes, or NaN, and their prompts."""
    design = fitted.design.reweighted(fitted.design.votes.weights() * chosen, keep_rows=True)
    score, squares, residuals = row_sum(design), gram_sum(design), []
    for block, logit in design.logits(fitted.parameters):
        residual = logit.sigmoid_() - block.outcome
        residuals.append(block.weigh(residual))
        score.add(block, residuals[-1])
        squares.add(block, residuals[-1] * residual)
    score_products, prompts = squares.total(), design.votes.weights().sum()
    if design.votes.prompt is not None:
        score_products = Clusters(design).gram(torch.cat(residuals))
        prompts = design.votes.prompt[chosen].bincount().count_nonzero().double()

    times = partial(dense.product, monitor=design.monitor)
    hessian, moves = information(design, fitted.parameters), times(directions, fitted.follows.T)

    def along(matrix: Tensor, rows: Tensor) -> Tensor:
        return (times(rows, matrix) * rows).sum(1)

    curvature = along(hessian, moves)
    # Where wins are rare, a run without one would make the sandwich far too small.
    noise = along(score_products, moves).maximum(curvature)
    variance = noise + fitted.pin.variance(times(moves, hessian, fitted.follows), design.monitor)
    is_tested = curvature > LEAST_SHARE * along(hessian, directions)
    is_tested &= along(hessian, directions) > 0
    return torch.where(is_tested, moves @ score.total() / variance.sqrt(), torch.nan), prompts
