"""Places on a leaderboard, in time that grows with the models and not with their square."""

import torch
from torch import Tensor

from evenhand_server.stats.model.graph import Connections

# Utilities closer than this differ only by rounding.
EQUAL_UTILITIES = 1e-9


def ranks(utility: Tensor, group: Tensor) -> Tensor:
    """Places within each group, from 1. Models equal but for rounding share a place."""
    return 1 + _count_above(utility, utility + EQUAL_UTILITIES, group)


def ranges_by_overlap(low: Tensor, high: Tensor, connections: Connections) -> tuple[Tensor, Tensor]:
    """Each model's best and worst rank, where one is ahead only if its whole interval is.

    That holds however the two errors are related, and so is wider than needed as a rule.
    """
    group = connections.group
    return 1 + _count_above(low, high, group), connections.sizes - _count_above(-high, -low, group)


def _count_above(values: Tensor, bars: Tensor, group: Tensor) -> Tensor:
    """For each model, how many in its group have a value above its bar."""
    # As places in one order, the figures can be packed with their group into a whole number.
    ordered, width = values.sort().values, len(values) + 1
    start = group * width
    keys = (start + torch.searchsorted(ordered, values.contiguous())).sort().values
    first = start + torch.searchsorted(ordered, bars.contiguous(), right=True)
    return torch.searchsorted(keys, start + width) - torch.searchsorted(keys, first)
