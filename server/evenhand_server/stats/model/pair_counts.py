"""Counts who met whom, and who won."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from evenhand_server.stats.model.design import Design
from evenhand_server.stats.model.graph import Connections, connections_in_table, find_connections
from evenhand_server.stats.tensors import net_by_model, sum_by

# Losses are found by subtraction, so a smaller share of a pair's votes than this is rounding.
LEAST_LOST_SHARE = 1e-15


class PairTable(NamedTuple):
    """`met[a, b]` is the weight of the votes with a as A and b as B. `beat[i, j]` is what i won
    from j, on either side."""

    met: Tensor
    beat: Tensor


@dataclass(frozen=True)
class PairCounts:
    """Totals of the votes' weights, with one entry for each model.

    `appearances` counts its votes on either side, `as_b` those as B, and `with_itself` those
    against itself. A sparse design has no `table`.
    """

    appearances: Tensor
    as_b: Tensor
    with_itself: Tensor
    wins: Tensor
    table: PairTable | None

    @classmethod
    def of(cls, design: Design) -> Self:
        votes, models = design.votes, design.num_models
        if design.is_sparse:
            a, b, weight = votes.model_a, votes.model_b, votes.weights()
            as_b = sum_by(b, weight, models)
            wins = as_b + net_by_model(a, b, weight * votes.outcome, models)
            with_itself = sum_by(a[a == b], weight[a == b], models)
            return cls(sum_by(a, weight, models) + as_b, as_b, with_itself, wins, None)
        met, won = design.zeros(models * models), design.zeros(models * models)
        for block in design.blocks():
            weight = torch.ones_like(block.outcome) if block.weight is None else block.weight
            met.scatter_add_(0, block.pair, weight)
            won.scatter_add_(0, block.pair, block.weigh(block.outcome))
        met, won = met.view(models, models), won.view(models, models)
        lost = met - won
        beat = won.add_(lost.masked_fill_(lost <= LEAST_LOST_SHARE * met, 0).T)
        as_b = met.sum(0)
        return cls(met.sum(1) + as_b, as_b, met.diagonal(), beat.sum(1), PairTable(met, beat))

    def connections(self, design: Design) -> Connections:
        if self.table:
            return connections_in_table(self.table.beat)
        a, b, outcome = design.votes.model_a, design.votes.model_b, design.votes.outcome
        a_won, is_shared = outcome > 0, (outcome > 0) & (outcome < 1)
        winners = torch.cat([a.where(a_won, b), b[is_shared]])
        losers = torch.cat([b.where(a_won, a), a[is_shared]])
        return find_connections(design.num_models, winners, losers)
