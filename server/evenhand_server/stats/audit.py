"""Compares one judge's ballots with the other judges' on the same pairs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand_server.stats.ballots import Ballots, side_of
from evenhand_server.stats.intervals import Interval, Spread
from evenhand_server.stats.tensors import ratio, sum_by


@dataclass(frozen=True)
class Overlap:
    """The other judges' cast ballots on pairs where this judge cast one, beside its own."""

    ballots: Ballots
    pair: Tensor
    judge: Tensor
    theirs: Tensor
    mine: Tensor

    @classmethod
    def of(cls, ballots: Ballots, judge: int) -> "Overlap":
        own = ballots.judge == judge
        by_pair = ballots.outcome.new_full((ballots.num_pairs,), torch.nan)
        by_pair[ballots.pair[own]] = ballots.outcome[own]
        mine = by_pair[ballots.pair]
        rows = (ballots.cast & ~own & ~mine.isnan()).nonzero()[:, 0]
        pair, others, theirs = ballots.pair[rows], ballots.judge[rows], ballots.outcome[rows]
        return cls(ballots, pair, others, theirs, mine[rows])

    def favoritism(self, kin_side: Tensor, peers: Tensor) -> Interval | None:
        """The mean over `peers` of how much better the judge's kin does with it than with them.

        `kin_side` is +1 or −1 for a pair in which only A or only B is kin, else 0.
        """
        rows = ((kin_side[self.pair] != 0) & peers[self.judge]).nonzero()[:, 0]
        if not len(rows):
            return None
        pair, judge, judges = self.pair[rows], self.judge[rows], self.ballots.num_judges
        excess = kin_side[pair] * (self.mine[rows] - self.theirs[rows])
        shared = torch.bincount(judge, minlength=judges)
        by_peer = ratio(sum_by(judge, excess, judges), shared)
        num_peers = shared.count_nonzero()
        margin = by_peer.sum() / num_peers

        prompt = self.ballots.prompt[pair]
        influence = (excess - by_peer[judge]) / (shared[judge] * num_peers)
        prompts = torch.bincount(prompt).count_nonzero().double()
        variance = sum_by(prompt, influence, int(prompt.max()) + 1).square().sum()
        variance *= prompts / (prompts - 1).clamp(min=1)
        # A margin near even odds is a quarter of a log-odds, the scale that the floor is set on.
        spread = Spread(16 * variance, 4 / prompts, prompts, torch.ones_like(prompts))
        _, error, low, high = spread.around(4 * margin).affine(0.25)
        return Interval(margin, error, low.clamp(min=-1), high.clamp(max=1))

    def confusions(self) -> Tensor:
        """Counts as (other judge, my side, their side), sides being B, tie and A."""
        mine, theirs = side_of(self.mine - 0.5).long() + 1, side_of(self.theirs - 0.5).long() + 1
        cells = 9 * self.judge + 3 * mine + theirs
        return torch.bincount(cells, minlength=9 * self.ballots.num_judges).double().view(-1, 3, 3)


def agreement_and_kappa(confusion: Tensor) -> tuple[float, float | None]:
    shares = confusion / confusion.sum()
    observed, chance = float(shares.trace()), float(shares.sum(0) @ shares.sum(1))
    return observed, (observed - chance) / (1 - chance) if chance < 1 - 1e-12 else None


def accuracy(confusion: Tensor) -> float | None:
    """On the pairs where the other judge has a winner, a tie earning half."""
    decided = float(confusion[:, 0].sum() + confusion[:, 2].sum())
    right = float(confusion[0, 0] + confusion[2, 2] + (confusion[1, 0] + confusion[1, 2]) / 2)
    return right / decided if decided else None
