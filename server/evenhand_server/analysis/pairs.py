"""Merges the votes on each prompt and pair of models into one row."""

import torch
from torch import Tensor

from evenhand._core.votes.controls import FEATURE, STYLES
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.stats.panel.ballots import Ballots
from evenhand_server.stats.tensors import sum_by


def pair_columns(data: Dataset, ballots: Ballots, outcome: Tensor) -> dict[str, Tensor]:
    """The columns of a set with one vote a pair, given its outcome. A is the lower id.

    A pair's votes should agree on lengths and features. If not, their mean is used. Its time
    is that of its latest vote. A tie is `both_bad` if most of its votes say so.
    """
    given, turned = data.columns, data.votes.model_a > data.votes.model_b
    sizes = torch.bincount(ballots.vote_pair, minlength=ballots.num_pairs)

    def mean(values: Tensor) -> Tensor:
        return (sum_by(ballots.vote_pair, values, ballots.num_pairs) / sizes).to(values.dtype)

    votes = {
        "model_a": ballots.model_a.int(),
        "model_b": ballots.model_b.int(),
        "outcome": outcome,
        "order_known": torch.zeros_like(outcome, dtype=torch.bool),
    }
    if data.prompts:
        votes["prompt_id"] = data.prompts[0][ballots.prompt].int()
    for a, b in ((f"{stem}_a", f"{stem}_b") for stem in ("length", *STYLES)):
        if a in given:
            votes[a] = mean(torch.where(turned, given[b], given[a]))
            votes[b] = mean(torch.where(turned, given[a], given[b]))
    for name, delta in given.items():
        if name.startswith(FEATURE) or (name == "length_difference" and "length_a" not in given):
            votes[name] = mean(torch.where(turned, -delta, delta))
    if "mechanical" in given:
        votes["mechanical"] = mean(given["mechanical"].double()) == 1
    if "mechanical_assumed" in given:
        votes["mechanical_assumed"] = mean(given["mechanical_assumed"].double()) > 0
    if "both_bad" in given:
        decided = mean((~given["outcome"].isnan()).double())
        votes["both_bad"] = (outcome == 0.5) & (2 * mean(given["both_bad"].double()) > decided)
    if "time" in given:
        latest = given["time"].new_full((ballots.num_pairs,), -1)
        latest.scatter_reduce_(0, ballots.vote_pair, given["time"].nan_to_num(-1), "amax")
        votes["time"] = latest.masked_fill(latest < 0, torch.nan)
    if "category" in given:
        votes["category"] = given["category"].new_zeros(ballots.num_pairs)
        votes["category"].scatter_reduce_(0, ballots.vote_pair, given["category"], "amax")
    return votes
