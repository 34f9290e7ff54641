"""The control columns. Each is 0 when the sides are alike, so none is centred."""

import torch
from torch import Tensor

from evenhand_server.stats.tensors import ratio
from evenhand_server.stats.votes import Votes

UNKNOWN_FAMILY = -1


def tanh_length(votes: Votes, delta: Tensor) -> Tensor:
    weight = votes.counted() * votes.weights().double()
    rms = ratio(weight @ delta.square(), weight.sum()).sqrt()
    return (delta * ratio(torch.ones_like(rms), rms)).tanh_()


def relative(a: Tensor, b: Tensor) -> Tensor:
    """(a − b) / (a + b), for lengths and for style counts."""
    a, b = a.double(), b.double()
    return ratio(a - b, a + b)


def kinship(family_a: Tensor, family_b: Tensor, judge_family: Tensor) -> Tensor:
    """+1 where only A is of the judge's family, −1 where only B is."""
    side = (family_a == judge_family).double() - (family_b == judge_family).double()
    return side * (judge_family != UNKNOWN_FAMILY)
