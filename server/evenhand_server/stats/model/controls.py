"""The control columns. Each is 0 when the sides are alike, so none is centred."""

import torch
from torch import Tensor

from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.tensors import ratio

# The family id of a name that is not recognised. It matches nobody, not even itself.
UNKNOWN_FAMILY = -1


def length_scale(votes: Votes, delta: Tensor) -> float:
    """The RMS of Δ, weighted over the votes that count."""
    weight = votes.counted() * votes.weights().double()
    return float(ratio(weight @ delta.square(), weight.sum()).sqrt())


def tanh_length(delta: Tensor, scale: float) -> Tensor:
    """tanh(Δ / scale) for each vote. A scale of 0 leaves only Δ's sign."""
    return (delta / scale).tanh_() if scale else delta.sign()


def relative(a: Tensor, b: Tensor) -> Tensor:
    """(a − b) / (a + b), or 0 where both are 0, for lengths and for style counts."""
    a, b = a.double(), b.double()
    return ratio(a - b, a + b)


def kinship(family_a: Tensor, family_b: Tensor, judge_family: Tensor) -> Tensor:
    """From family ids: +1 where only A is of the judge's family, −1 where only B is, else 0."""
    side = (family_a == judge_family).double() - (family_b == judge_family).double()
    return torch.where(judge_family == UNKNOWN_FAMILY, 0.0, side)
