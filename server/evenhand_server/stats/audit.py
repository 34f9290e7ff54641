"""Compares one judge's ballots with the other judges' on the same pairs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand_server.stats.ballots import Ballots, side_of
from evenhand_server.stats.intervals import ONE_VOTE_VARIANCE, Interval, Spread
from evenhand_server.stats.tensors import ratio, sum_by

# Near even odds, a change in probability is this many times as large in log-odds.
LOG_ODDS_PER_SHARE = 4
# With chance agreement this close to 1, kappa is 0 / 0 but for rounding.
CERTAIN_AGREEMENT = 1 - 1e-12


@dataclass(frozen=True)
class Overlap:
    """The other judges' ballots on the pairs where one judge also cast a ballot.

    Each entry has the `pair`, the other `judge`, its outcome `theirs`, and this judge's, `mine`.
    """

    ballots: Ballots
    pair: Tensor
    judge: Tensor
    theirs: Tensor
    mine: Tensor

    @classmethod
    def of(cls, ballots: Ballots, judge: int) -> "Overlap":
        """The overlap of `judge` with all the others. Abstentions are left out."""
        own = ballots.judge == judge
        by_pair = ballots.outcome.new_full((ballots.num_pairs,), torch.nan)
        by_pair[ballots.pair[own]] = ballots.outcome[own]
        mine = by_pair[ballots.pair]
        rows = (ballots.cast & ~own & ~mine.isnan()).nonzero()[:, 0]
        pair, others, theirs = ballots.pair[rows], ballots.judge[rows], ballots.outcome[rows]
        return cls(ballots, pair, others, theirs, mine[rows])

    def favoritism(self, kin_side: Tensor, peers: Tensor) -> Interval | None:
        """The mean over `peers` of how much better the judge's kin does with it than with them.

        `kin_side` is +1 or −1 for a pair in which only A or only B is kin, else 0. `peers` is a
        mask of judges. Returns the margin with a prompt-clustered interval, or None if no peer
        shares such a pair.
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
        # `Spread` sets its floors in log-odds, so the margin goes to that scale and back.
        scale = LOG_ODDS_PER_SHARE
        model_based = ONE_VOTE_VARIANCE / prompts
        spread = Spread(scale**2 * variance, model_based, prompts, torch.ones_like(prompts))
        _, error, low, high = spread.around(scale * margin).affine(1 / scale)
        return Interval(margin, error, low.clamp(min=-1), high.clamp(max=1))

    def confusions(self) -> Tensor:
        """Counts as (other judge, my side, their side), sides being B, tie and A."""
        mine, theirs = side_of(self.mine - 0.5).long() + 1, side_of(self.theirs - 0.5).long() + 1
        cells = 9 * self.judge + 3 * mine + theirs
        return torch.bincount(cells, minlength=9 * self.ballots.num_judges).double().view(-1, 3, 3)


def agreement_and_kappa(confusion: Tensor) -> tuple[float, float | None]:
    """The share of agreement and Cohen's kappa, from a (3, 3) table of counts.

    Kappa is None where both judges always give the same one verdict.
    """
    shares = confusion / confusion.sum()
    observed, chance = float(shares.trace()), float(shares.sum(0) @ shares.sum(1))
    return observed, (observed - chance) / (1 - chance) if chance < CERTAIN_AGREEMENT else None


def accuracy(confusion: Tensor) -> float | None:
    """How often this judge picks the other's winner, from a (3, 3) table; a tie earns half.

    Only pairs where the other judge has a winner count. Returns None if there are none.
    """
    decided = float(confusion[:, 0].sum() + confusion[:, 2].sum())
    right = float(confusion[0, 0] + confusion[2, 2] + (confusion[1, 0] + confusion[1, 2]) / 2)
    return right / decided if decided else None
