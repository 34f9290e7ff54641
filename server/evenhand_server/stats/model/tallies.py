"""Merges the votes that the model cannot tell apart into one row, weighted by their number."""

import torch

from evenhand_server.stats.model.design import Design
from evenhand_server.stats.model.votes import Votes

# A win for B, a tie and a win for A, which is twice the outcome.
RESULTS = 3


def tallied(design: Design) -> Design | None:
    """A design with the same loss, and one row for each pair of models and result that occurs.

    It is None where votes differ in more than that, by a control, a prompt or a soft label, and
    where they are too few to gain from it.
    """
    models, cells = design.num_models, RESULTS * design.num_models**2
    if design.num_controls or design.votes.prompt is not None or len(design.votes) < cells:
        return None
    table = design.zeros(cells)
    for block in design.blocks():
        result = 2 * block.outcome
        if result.frac().any():
            return None
        cell = result.long().add_(block.pair, alpha=RESULTS)
        table.scatter_add_(0, cell, block.weigh(torch.ones_like(result)))
    # With no control for position, a win as A is a win as B. So the lower id is always put first.
    by_result = table.view(models, models, RESULTS).permute(2, 0, 1)
    by_result = by_result.triu() + by_result.flip(0).mT.triu(1)
    result, a, b = by_result.nonzero().T.contiguous()
    votes = Votes(models, a, b, result.double() / 2, by_result[result, a, b])
    return Design.of(votes, design.zeros(0, len(votes)), False, design.monitor)
