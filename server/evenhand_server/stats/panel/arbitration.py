"""One verdict a pair, from its ballots."""

from dataclasses import dataclass

import torch
from torch import Tensor

from evenhand_server.stats.panel.ballots import Ballots, side_of
from evenhand_server.stats.tensors import sum_by


@dataclass(frozen=True)
class Verdicts:
    """Each pair's `outcome` and weighted totals, and each ballot's `weight` and `recused` flag.

    An outcome is 1 for A, 0 for B, ½ for a tie, and NaN for no verdict.
    """

    outcome: Tensor
    total_a: Tensor
    total_b: Tensor
    total_tie: Tensor
    weight: Tensor
    recused: Tensor


def arbitrate(
    ballots: Ballots,
    conflicted: Tensor,
    rule: str,
    recusal_weight: float,
    quorum: int,
    learned: Tensor | None = None,
) -> Verdicts:
    """Decide each pair by `rule`: "plurality", "borda" or "consistent".

    A ballot marked in `conflicted` weighs `recusal_weight`, an abstention 0, and any other 1.
    "plurality" sums the weights for A, B and a tie, and a side must beat both others. "borda"
    splits each weight between A and B by the ballot's outcome; "consistent" first multiplies it by
    the judge's order consistency. A pair with fewer than `quorum` voters gets no verdict.
    """
    recused = conflicted & ballots.cast
    weight = ballots.cast.double().masked_fill_(recused, recusal_weight)
    # A judge removed by recusal is no part of the quorum. One with no consistency still voted.
    voters = sum_by(ballots.pair, weight > 0, ballots.num_pairs)
    if learned is not None:
        # With these weights, A's total less B's is the weighted sum of the judges' leans.
        weight *= learned[ballots.judge]
    if rule == "consistent":
        weight *= ballots.order_consistency().nan_to_num(1.0)[ballots.judge]

    def total(points: Tensor) -> Tensor:
        return sum_by(ballots.pair, weight * points, ballots.num_pairs)

    outcome = ballots.outcome.nan_to_num(0.5)
    if rule == "plurality":
        side = side_of(outcome - 0.5)
        a, b, tie = total(side > 0), total(side < 0), total(side == 0)
        winner = side_of(a - b) * (side_of(torch.maximum(a, b) - tie) > 0)
    else:
        a, b = total(outcome), total(1 - outcome)
        tie, winner = torch.zeros_like(a), side_of(a - b)
    verdict = torch.where(voters >= quorum, (winner + 1) / 2, torch.nan)
    return Verdicts(verdict, a, b, tie, weight, recused)


def records(model_a: Tensor, model_b: Tensor, outcome: Tensor, weight: Tensor, size: int) -> Tensor:
    """Each model's weight of wins, losses and ties, as (size, 3). NaN counts for nothing."""
    side = side_of(outcome - 0.5).long()
    weight = weight * ~outcome.isnan()
    # Sides +1, −1 and 0 go to columns 0, 1 and 2.
    as_a = sum_by(3 * model_a + (side + 2) % 3, weight, 3 * size)
    as_b = sum_by(3 * model_b + (2 - side) % 3, weight, 3 * size)
    return (as_a + as_b).view(size, 3)
