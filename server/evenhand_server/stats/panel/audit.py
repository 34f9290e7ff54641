"""Compares one judge's ballots with the other judges' on the same pairs."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand_server.stats.intervals.bounds import (
    ONE_VOTE_VARIANCE,
    Interval,
    Spread,
    usual_boundary,
)
from evenhand_server.stats.panel.ballots import Ballots, side_of
from evenhand_server.stats.tensors import ratio, renumber, sum_by

# Over the number of prompts, the least standard error of an agreement with gold.
UNANIMOUS_ERROR = 1.5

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
        return self._tallied(self.judge, self.ballots.num_judges, slice(None))

    def confusions_by_prompt(self, other: int) -> Tensor:
        """The same counts against one judge, with a matrix for each prompt that they share."""
        rows = self.judge == other
        prompts, place = renumber(self.ballots.prompt[self.pair[rows]])
        return self._tallied(place, len(prompts), rows)

    def _tallied(self, group: Tensor, groups: int, rows: Tensor | slice) -> Tensor:
        mine, theirs = (side_of(side[rows] - 0.5).long() + 1 for side in (self.mine, self.theirs))
        cells = 9 * group + 3 * mine + theirs
        return torch.bincount(cells, minlength=9 * groups).double().view(-1, 3, 3)


def agreement(confusion: Tensor) -> float:
    """The share of a (3, 3) confusion matrix on which both gave the same verdict."""
    return float(confusion.trace() / confusion.sum())


def accuracy(confusion: Tensor) -> Tensor:
    """Agreement on the pairs where the other judge has a winner, a tie earning half.

    It takes confusion matrices as (..., 3, 3), and gives NaN for one with no such pair.
    """
    decided = confusion[..., :, 0].sum(-1) + confusion[..., :, 2].sum(-1)
    ties = confusion[..., 1, 0] + confusion[..., 1, 2]
    return (confusion[..., 0, 0] + confusion[..., 2, 2] + ties / 2) / decided


def kappa(confusion: Tensor) -> Tensor:
    """Cohen's kappa of each of (..., 3, 3); NaN where both always say the same one thing."""
    shares = confusion / confusion.sum((-2, -1), keepdim=True)
    observed, chance = shares.diagonal(0, -2, -1).sum(-1), (shares.sum(-2) * shares.sum(-1)).sum(-1)
    return torch.where(chance < 1 - 1e-12, (observed - chance) / (1 - chance), torch.nan)


def jackknife(statistic: Callable[[Tensor], Tensor], by_prompt: Tensor, least: float) -> Interval:
    """A statistic of the summed confusion matrices, with the interval from leaving out each prompt.

    The statistic lies between `least` and 1.
    """
    whole, prompts = by_prompt.sum(0), by_prompt.new_tensor(len(by_prompt))
    estimate = statistic(whole)
    # Where one prompt is all that defines it, the statistic could have been anything.
    without_each = statistic(whole - by_prompt).nan_to_num(least)
    variance = (without_each - without_each.mean()).square().sum() * (prompts - 1) / prompts
    # Perfect agreement has no variance. The floor keeps its bound near the rule of three's.
    error = variance.sqrt().maximum(UNANIMOUS_ERROR * (1 - least) / prompts)
    half = usual_boundary(prompts) * error
    return Interval(
        estimate, error, (estimate - half).clamp(min=least), (estimate + half).clamp(max=1)
    )
