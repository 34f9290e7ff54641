"""Measures of whether a comparison rests on how the votes happen to be spread."""

from typing import NamedTuple

import torch
from torch import Tensor

from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.tensors import net_by_model, ratio, renumber, sum_by

# A nudge moves a length up by fewer than this many places among all lengths.
NUDGES = 5
# Two votes on every pair of answers give a share of 0.56, and chance gives near 0.9.
LEAST_DISTINCT_SHARE = 0.7
# With fewer, the answers may simply be of a few set lengths, as in multiple choice.
FEWEST_DISTINCT = 20


class HeadToHead(NamedTuple):
    """By model: the share of its votes that are against the baseline, and its mean outcome in them.

    `raw` is NaN where it has none. `votes` is their total weight.
    """

    share: Tensor
    raw: Tensor
    votes: Tensor


def against_baseline(votes: Votes, baseline: int) -> Tensor:
    """A mask of the votes between the baseline and another model."""
    return (votes.model_a == baseline) != (votes.model_b == baseline)


def head_to_head(votes: Votes, baseline: int) -> HeadToHead:
    direct = votes.take(against_baseline(votes, baseline).nonzero()[:, 0])
    direct = direct.take(direct.counted().nonzero()[:, 0])
    is_a, weight = direct.model_b == baseline, direct.weights()
    model = torch.where(is_a, direct.model_a, direct.model_b)
    won = torch.where(is_a, direct.outcome, 1 - direct.outcome)
    total = sum_by(model, weight, votes.num_models)
    raw = sum_by(model, weight * won, votes.num_models) / total
    return HeadToHead(ratio(total, torch.add(*votes.side_weights)), raw, total)


def once_a_pair(votes: Votes) -> Tensor:
    """What to multiply each vote's weight by, for each prompt and pair of models to weigh 1."""
    assert votes.prompt is not None
    low, high = votes.model_a.minimum(votes.model_b), votes.model_a.maximum(votes.model_b)
    keys = (votes.prompt.long() * votes.num_models).add_(low).mul_(votes.num_models).add_(high)
    pairs, pair = renumber(keys)
    totals = sum_by(pair, votes.counted_weights(), len(pairs))
    return totals.masked_fill_(totals == 0, torch.inf).reciprocal_().index_select(0, pair)


def shown_first_lead(votes: Votes, order_known: Tensor | None) -> Tensor:
    """By model: the share of its votes in which it was shown first, less that for second."""
    as_a, as_b = votes.side_weights
    lead = as_a - as_b
    if order_known is not None:
        known = votes.counted_weights() * order_known
        lead = net_by_model(votes.model_a, votes.model_b, known, votes.num_models)
    return ratio(lead, as_a + as_b)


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
