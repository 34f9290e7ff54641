"""What verdicts must keep for a later gate: their votes' weights, scores and order."""

import torch
from torch import Tensor

from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.pairs import pair_columns
from evenhand_server.stats.panel.ballots import Ballots
from evenhand_server.stats.tensors import ratio, sum_by


def verdict_votes(data: Dataset, ballots: Ballots, outcome: Tensor) -> dict[str, Tensor]:
    """As `pair_columns`, with each pair's mean scores and, if weights differ, its mean weight."""
    votes, given = pair_columns(data, ballots, outcome), data.columns
    turned = data.votes.model_a > data.votes.model_b
    if "weight" in given and (given["weight"] != given["weight"][:1]).any():
        votes["weight"] = _mean(ballots, given["weight"], torch.ones_like(turned))
    for stem in ("compared_score", "grader_failed"):
        for own, other in (("a", "b"), ("b", "a")) if f"{stem}_a" in given else ():
            side = torch.where(turned, given[f"{stem}_{other}"], given[f"{stem}_{own}"])
            merged = _mean(ballots, side, ~side.isnan())
            votes[f"{stem}_{own}"] = merged == 1 if stem == "grader_failed" else merged
    return votes


def only_order(data: Dataset, ballots: Ballots) -> Tensor:
    """By pair: 1 if A was shown first in all its votes with an outcome, −1 if B was, or else 0."""
    order = 1 - 2 * (data.votes.model_a > data.votes.model_b).int()
    if "order_known" in data.columns:
        order *= data.columns["order_known"]
    return _mean(ballots, order, data.votes.counted()).nan_to_num().trunc().int()


def _mean(ballots: Ballots, values: Tensor, among: Tensor) -> Tensor:
    parts = torch.where(among, values.double(), 0.0), among
    total, count = (sum_by(ballots.vote_pair, part, ballots.num_pairs) for part in parts)
    return ratio(total, count, torch.nan)
