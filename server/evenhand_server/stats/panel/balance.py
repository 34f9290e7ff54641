"""Measures of whether a comparison rests on how the votes happen to be spread."""

from typing import NamedTuple

import torch
from torch import Tensor

from evenhand_server.stats.intervals.bounds import Interval, usual_boundary
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.tensors import ratio, renumber, sum_by

# A nudge moves a length up by fewer than this many places among all lengths.
NUDGES = 5
# Two votes on every pair of answers give a share of 0.56, and chance gives near 0.9.
LEAST_DISTINCT_SHARE = 0.7
# With fewer, the answers may simply be of a few set lengths, as in multiple choice.
FEWEST_DISTINCT = 20


class HeadToHead(NamedTuple):
    """By model, over its votes against the baseline; NaN where it has none.

    `surprise` is its mean outcome less what the whole fit expects of those same votes.
    """

    weight: Tensor
    raw: Tensor
    surprise: Interval


def head_to_head(fitted: Fitted, baseline: int) -> HeadToHead:
    votes, models = fitted.design.votes, fitted.design.num_models
    rows = ((votes.model_a == baseline) != (votes.model_b == baseline)).nonzero()[:, 0]
    logits = fitted.design.joined(fitted.objective.logits(fitted.optimum.theta))
    direct, expected = votes.take(rows), logits[rows].sigmoid_()
    is_a = direct.model_b == baseline
    model, weight = torch.where(is_a, direct.model_a, direct.model_b), direct.weights()
    won = torch.where(is_a, direct.outcome, 1 - direct.outcome)
    residual = won - torch.where(is_a, expected, 1 - expected)

    total = sum_by(model, weight, models)
    mean = sum_by(model, weight * residual, models) / total
    residual -= mean[model]
    if direct.prompt is None:
        prompts, squares = total, sum_by(model, weight * residual.square(), models)
    else:
        cells, cell = renumber(direct.prompt.long() * models + model)
        by_cell = sum_by(cell, weight * residual, len(cells))
        prompts = torch.bincount(cells % models, minlength=models).double()
        squares = sum_by(cells % models, by_cell.square(), models)
    # For outcomes that all agree, the floor is the pull of one prompt that did not.
    error = (squares.sqrt() / total).maximum(1 / prompts)
    half = usual_boundary(prompts) * error
    raw = sum_by(model, weight * won, models) / total
    return HeadToHead(total, raw, Interval(mean, error, mean - half, mean + half))


def once_a_pair(votes: Votes) -> Tensor:
    """What to multiply each vote's weight by, for each prompt and pair of models to weigh 1."""
    assert votes.prompt is not None
    low, high = votes.model_a.minimum(votes.model_b), votes.model_a.maximum(votes.model_b)
    pairs, pair = renumber((votes.prompt.long() * votes.num_models + low) * votes.num_models + high)
    totals = sum_by(pair, votes.weights() * votes.counted(), len(pairs))
    return ratio(torch.ones_like(totals), totals)[pair]


def shown_first_lead(votes: Votes, order_known: Tensor | None) -> Tensor:
    """By model: the share of its votes in which it was shown first, less that for second."""
    weight, size = votes.weights() * votes.counted(), votes.num_models
    known = weight if order_known is None else weight * order_known
    lead = sum_by(votes.model_a, known, size) - sum_by(votes.model_b, known, size)
    return ratio(lead, votes.by_model(weight))


def repeats(votes: Votes, length_a: Tensor, length_b: Tensor) -> Tensor:
    """By model: its votes for each pair of answers, where lengths show that those recur; else 1.

    Lengths also coincide by chance, but then they nearly coincide as often. So the test is whether
    a small nudge to each vote's lengths brings out many more distinct ones.
    """
    turned, size, rows = votes.model_a > votes.model_b, votes.num_models, len(votes)
    low, high = votes.model_a.minimum(votes.model_b), votes.model_a.maximum(votes.model_b)
    first = torch.unique(torch.where(turned, length_b, length_a), return_inverse=True)[1]
    second = torch.unique(torch.where(turned, length_a, length_b), return_inverse=True)[1]
    # Each key packs two small numbers, so that one sort finds the distinct ones.
    leads, lead = renumber((low.long() * size + high) * rows + first)

    def distinct(other: Tensor) -> Tensor:
        pairs = leads[torch.unique(lead * (rows + NUDGES) + other) // (rows + NUDGES)] // rows
        return torch.cat([pairs // size, pairs % size]).bincount(minlength=size)

    nudge = torch.randint(NUDGES, (rows,), generator=torch.Generator().manual_seed(0), device="cpu")
    found, nudged = distinct(second), distinct(second + nudge.to(second.device))
    recur = (found >= FEWEST_DISTINCT) & (found < LEAST_DISTINCT_SHARE * nudged)
    return torch.where(recur, votes.by_model(votes.weights()) / found, 1.0)
