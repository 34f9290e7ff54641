"""Keeps a few busy voters from deciding a leaderboard."""

from dataclasses import replace

import torch
from torch import Tensor

from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.tensors import ratio, renumber, sum_by

# One voter counts for at most the greater of these on a model: so many votes, or this share.
MOST_VOTES, MOST_SHARE = 20, 0.02
# The cap has settled once a round moves it by less than this share of itself.
SETTLED = 1e-9
MOST_ROUNDS = 200


def with_voters(votes: Votes, voter: Tensor) -> Votes:
    """The votes with their voters, and with the weights of the busiest scaled down.

    `voter` is each vote's voter, or negative where that is unknown. An unknown voter is taken to
    have voted on one prompt only, and is never capped.
    """
    is_known = voter >= 0
    prompt = torch.arange(len(votes), device=voter.device) if votes.prompt is None else votes.prompt
    voters, voter = renumber(torch.where(is_known, voter.long(), voter.max() + 1 + prompt))
    votes = replace(votes, voter=voter, num_voters=len(voters))
    factor = _cap_factors(votes, voter, is_known)
    return replace(votes, weight=votes.weights() * factor) if (factor < 1).any() else votes


def _cap_factors(votes: Votes, voter: Tensor, is_known: Tensor) -> Tensor:
    """What to multiply each vote's weight by: the smaller of the factors of its two models."""
    models, weight = votes.num_models, votes.weights() * votes.counted()
    keys = torch.cat([voter * models + side for side in (votes.model_a, votes.model_b)])
    cells, cell = renumber(keys)
    model, cast = cells % models, sum_by(cell, (weight * is_known).repeat(2), len(cells))
    is_busy, total = cast > MOST_VOTES, votes.by_model(weight)
    busy_model, busy_cast = model[is_busy], cast[is_busy]
    # The share is of the votes as capped, or a voter could raise the cap by voting more.
    cap = (MOST_SHARE * total).clamp(min=MOST_VOTES)
    for _ in range(MOST_ROUNDS):
        excess = sum_by(busy_model, (busy_cast - cap[busy_model]).clamp(min=0), models)
        last_cap, cap = cap, (MOST_SHARE * (total - excess)).clamp(min=MOST_VOTES)
        if (last_cap - cap <= SETTLED * cap).all():
            break
    factor = ratio(cap[model], cast, 1.0).clamp(max=1)[cell].view(2, -1).amin(0)
    return factor.masked_fill(~is_known, 1)
