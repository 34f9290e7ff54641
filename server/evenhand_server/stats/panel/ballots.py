"""Gathers votes into pairs, and each judge's votes on a pair into one ballot."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from evenhand_server.stats.model.controls import kinship
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.tensors import ratio, renumber, sum_by

# Sums of the same numbers in another order differ by less than this, and must give one verdict.
ROUNDING = 1e-9
# A vote's order is 0 if the lower id was shown first, 1 if the higher was, and otherwise this.
UNKNOWN_ORDER = 2


def side_of(margin: Tensor) -> Tensor:
    """+1, −1, or 0 for a margin that is zero but for rounding. NaN gives 0."""
    return (margin > ROUNDING).double() - (margin < -ROUNDING).double()


@dataclass(frozen=True)
class Ballots:
    """One ballot for each judge on each pair, sorted by pair.

    A pair is a prompt and two models, the lower id first: `prompt`, `model_a` and `model_b` are by
    pair, and `vote_pair` gives each vote's pair. The other tensors are by ballot. `outcome` is the
    mean over the orders asked, NaN if the judge abstained in all of them. `steady` is 1 or 0 as the
    two orders agreed or not, and NaN without both.
    """

    num_judges: int
    vote_pair: Tensor
    prompt: Tensor
    model_a: Tensor
    model_b: Tensor
    pair: Tensor
    judge: Tensor
    outcome: Tensor
    steady: Tensor

    @property
    def num_pairs(self) -> int:
        return len(self.prompt)

    @cached_property
    def cast(self) -> Tensor:
        """A mask of the ballots that are not abstentions."""
        return ~self.outcome.isnan()

    def without(self, judge: int) -> "Ballots":
        """The same pairs, with none of this judge's ballots."""
        kept = self.judge != judge
        names = ("pair", "judge", "outcome", "steady")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def order_consistency(self) -> Tensor:
        """Each judge's share of pairs with one verdict in both orders; NaN if none has both."""
        agreed = sum_by(self.judge, self.steady.nan_to_num(), self.num_judges)
        return agreed / sum_by(self.judge, ~self.steady.isnan(), self.num_judges)

    def kinship(self, model_family: Tensor, judge_family: Tensor) -> Tensor:
        """For each ballot, +1 or −1 where only A or only B is of the judge's family, else 0."""
        family_a, family_b = model_family[self.model_a], model_family[self.model_b]
        return kinship(family_a[self.pair], family_b[self.pair], judge_family[self.judge])


def gather_ballots(votes: Votes, order_known: Tensor | None) -> Ballots:
    """Merge each judge's votes on a pair into one ballot.

    `order_known` marks the votes whose A is known to have been shown first; None means all of them.
    Without prompts, each vote is a pair of its own.
    """
    models, judges, device = max(votes.num_models, 1), votes.num_judges, votes.outcome.device
    prompt = torch.arange(len(votes), device=device) if votes.prompt is None else votes.prompt
    low, high = votes.model_a.minimum(votes.model_b), votes.model_a.maximum(votes.model_b)
    pairs, vote_pair = renumber((prompt.long() * models + low) * models + high)
    ballots, vote_ballot = renumber(vote_pair * judges + votes.judges())

    turned = votes.model_a > votes.model_b
    weight = votes.counted() * votes.weights().double()
    won = torch.where(turned, 1 - votes.outcome, votes.outcome).nan_to_num_() * weight
    order = turned.long()
    if order_known is not None:
        order = torch.where(order_known, order, UNKNOWN_ORDER)
    slot, slots = order * len(ballots) + vote_ballot, 3 * len(ballots)
    # Rows: the lower id shown first, the higher id shown first, order unknown.
    means = ratio(sum_by(slot, won, slots), sum_by(slot, weight, slots), torch.nan).view(3, -1)
    agreed = (side_of(means[0] - 0.5) == side_of(means[1] - 0.5)).double()
    return Ballots(
        judges,
        vote_pair,
        prompt=pairs // models**2,
        model_a=pairs // models % models,
        model_b=pairs % models,
        pair=ballots // judges,
        judge=ballots % judges,
        outcome=means.nanmean(0),
        steady=torch.where((means[0] + means[1]).isnan(), torch.nan, agreed),
    )
