"""How much better or worse each model does in some of its votes than a fit expects.

A refit for each model's own subset would be too slow. So the rest of the fit is held still, and one
formula gives every model's offset at once.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from evenhand_server.stats.model.sums import SideTotals
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.tensors import ratio, renumber, sum_by

# Keeps an expected rate of exactly 0 or 1 from having infinite log-odds.
LEAST_RATE = 1e-12


class Tally(NamedTuple):
    """Sums over groups of votes, from one model's side: weight, wins, and what the fit expects.

    `expected` sums the fitted chances p, and `variance` sums p·(1 − p).
    """

    weight: Tensor
    won: Tensor
    expected: Tensor
    variance: Tensor

    def turned(self) -> "Tally":
        """The same votes, from the opponent's side."""
        return Tally(
            self.weight, self.weight - self.won, self.weight - self.expected, self.variance
        )

    def take(self, rows: Tensor) -> "Tally":
        return Tally(*(part.index_select(0, rows) for part in self))

    def plus(self, other: "Tally", times: float = 1) -> "Tally":
        return Tally(*(a.add(b, alpha=times) for a, b in zip(self, other, strict=True)))

    def by(self, group: Tensor, groups: int) -> "Tally":
        return Tally(*(sum_by(group, part, groups) for part in self))


class Offset(NamedTuple):
    """By model: the change in its log-odds, and the weight and the prompts behind that.

    `pulls` has each cell's influence on its model's `shift`, from which an error is found.
    """

    shift: Tensor
    weight: Tensor
    prompts: Tensor
    pulls: Tensor


def tally_of(fitted: Fitted) -> Tally:
    """A tally of each vote in the fit's design by itself, from A's side."""
    votes = fitted.design.votes
    chance = fitted.design.joined(fitted.objective.logits(fitted.optimum.theta)).sigmoid_()
    parts = votes.outcome, chance, chance * (1 - chance)
    if votes.weight is None:
        return Tally(votes.weights(), *parts)
    return Tally(votes.weight, *(votes.weight * part for part in parts))


def shift_of(totals: Tally, prompts: Tensor) -> tuple[Tensor, Tensor]:
    """The change in log-odds that makes the expected wins the real ones, and its rate of change.

    It is exact where all the votes have one chance. The rate is for each further win.
    """
    least = 0.5 / (prompts + 1)  # A clean sweep counts as half a prompt short of one.
    observed = ratio(totals.won, totals.weight, 0.5).clamp(least, 1 - least)
    expected = ratio(totals.expected, totals.weight, 0.5).clamp(LEAST_RATE, 1 - LEAST_RATE)
    # Chances that differ between votes respond less to a shift than their mean would.
    spread = ratio(expected * (1 - expected) * totals.weight, totals.variance, 1.0)
    shift = (observed.logit() - expected.logit()) * spread
    return shift, ratio(spread, totals.weight * observed * (1 - observed))


def own_slopes(fitted: Fitted, column: Tensor) -> tuple[Tensor, Tensor]:
    """How far each model's log-odds move, and its error widens, with its own slope on `column`.

    It is one Newton step from the fit. `column` has A's value less B's, in the design's order.
    """
    information, crossed, squares, scores = (SideTotals(fitted.design) for _ in range(4))
    for block, logit in fitted.objective.logits(fitted.optimum.theta):
        chance, values = logit.sigmoid_(), column[block.rows]
        variance = block.weigh(torch.addcmul(chance, chance, chance, value=-1))
        information.add(block, variance)
        crossed.add(block, variance.mul_(values))
        squares.add(block, variance.mul_(values))
        scores.add(block, block.weigh(block.outcome - chance).mul_(values))
    net = crossed.net()
    mean = ratio(net, torch.add(*information.sides()))
    scatter = torch.add(*squares.sides()) - net * mean
    slope = ratio(torch.add(*scores.sides()), scatter)
    return -slope * mean, (1 + ratio(net * mean, scatter)).sqrt()


@dataclass(frozen=True)
class Cells:
    """The votes of one model on one prompt make a cell. Without prompt ids, each vote is a prompt.

    `of_a` and `of_b` give each vote's two cells. `model` and `prompt` describe each cell.
    """

    votes: Votes
    of_a: Tensor
    of_b: Tensor
    model: Tensor
    prompt: Tensor

    @classmethod
    def of(cls, votes: Votes) -> Self:
        models, rows = votes.num_models, len(votes)
        prompt = votes.prompt
        if prompt is None:
            prompt = torch.arange(rows, device=votes.outcome.device)
        first = prompt.long() * models
        keys, cell = renumber(torch.cat([first + votes.model_a, first + votes.model_b]))
        return cls(votes, cell[:rows], cell[rows:], keys % models, keys // models)

    def __len__(self) -> int:
        return len(self.model)

    def tally(self, by_vote: Tally, as_a: Tensor, as_b: Tensor) -> Tally:
        """Each cell's tally, over the votes at the indices `as_a` for A and `as_b` for B."""
        of_a = by_vote.take(as_a).by(self.of_a[as_a], len(self))
        return of_a.plus(by_vote.take(as_b).turned().by(self.of_b[as_b], len(self)))

    def by_model(self, values: Tensor) -> Tensor:
        return sum_by(self.model, values, self.votes.num_models)

    def offset(self, tally: Tally) -> Offset:
        """Each model's offset in the votes of a tally by cell."""
        totals = tally.by(self.model, self.votes.num_models)
        prompts = totals.weight if self.votes.prompt is None else self.by_model(tally.weight > 0)
        shift, per_win = shift_of(totals, prompts)
        surprise = ratio(totals.won - totals.expected, totals.weight)
        residual = tally.won - tally.expected - tally.weight * surprise[self.model]
        if self.votes.prompt is None:  # A vote of weight w stands for w votes.
            residual = ratio(residual, tally.weight.sqrt())
        return Offset(shift, totals.weight, prompts, residual * per_win[self.model])

    def error(self, pulls: Tensor, prompts: Tensor) -> Tensor:
        """Each model's standard error, clustered by prompt."""
        clustered = (self.by_model(pulls.square()) * ratio(prompts, prompts - 1, 1.0).abs()).sqrt()
        # For outcomes that all agree, the floor is the pull of one prompt that did not.
        return clustered.maximum(4 / prompts)
