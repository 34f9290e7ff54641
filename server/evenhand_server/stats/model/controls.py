"""The control columns. Each is 0 when the sides are alike, so none is centred."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.tensors import CPU_BLOCK_ROWS, is_host, ratio, spans

# The family id of a name that is not recognised. It matches nobody, not even itself.
UNKNOWN_FAMILY = -1
CAP_IN_SHORTER_LENGTHS, CAP_IN_MEDIANS = 20, 4

# A prime, so that a sample does not fall in step with a pattern in the rows.
SAMPLE_STEP = 101


def median_length(votes: Votes, delta: Tensor) -> float:
    """The median of the non-zero |Δ|, weighted over the votes that count. It is 0 with none."""
    if votes.weight is not None or not is_host(delta.device):
        return _median_by_sorting(delta.abs(), votes.weights() * (votes.counted() & (delta != 0)))
    if votes.has_abstentions:
        delta = delta.masked_fill(votes.outcome.isnan(), 0)
    if not (count := int(delta.count_nonzero())):
        return 0.0
    # The zeros sort first, so the middle of the rest is found without copying them.
    zeros = len(delta) - count
    return float(_ranked(delta.numpy(), [zeros + (count - 1) // 2, zeros + count // 2]).mean())


def _median_by_sorting(sizes: Tensor, weights: Tensor) -> float:
    """The mean of the sizes at which half the weight is reached, from below and from above."""
    if not weights.any():
        return 0.0
    sizes, order = sizes.sort()
    weights = weights[order].double()
    rising, falling = weights.cumsum(0), weights.flip(0).cumsum(0)
    lower, from_top = (torch.searchsorted(sums, sums[-1:] / 2) for sums in (rising, falling))
    return float(sizes[lower] + sizes[-1 - from_top]) / 2


def _ranked(delta: NDArray[np.float64], ranks: list[int]) -> NDArray[np.float64]:
    """The |Δ| at these rising `ranks`, found among the few that a sample puts near them."""
    sample = np.sort(abs(delta[::SAMPLE_STEP]))
    place, margin = ranks[0] // SAMPLE_STEP, 2 * math.isqrt(len(sample))
    low, high = sample[[max(place - margin, 0), min(place + margin, len(sample) - 1)]]
    below, parts = 0, []
    for rows in spans(0, len(delta), CPU_BLOCK_ROWS):
        sizes = abs(delta[rows])
        is_from_low = sizes >= low
        below += len(sizes) - int(np.count_nonzero(is_from_low))
        parts.append(sizes[is_from_low & (sizes <= high)])
    near = np.concatenate(parts)
    if not (below <= ranks[0] and ranks[-1] < below + len(near)):
        near, below = abs(delta), 0
    ranks = [rank - below for rank in ranks]
    return np.partition(near, ranks)[ranks]


def capped_length(delta: Tensor, shorter: Tensor | None, median: float) -> Tensor:
    """Δ, but at most 20 times the `shorter` answer's length and 4 times the `median` |Δ|.

    The first cap gives a blank answer no excuse for losing. The second keeps a few runaway answers
    from flattening the slope. `shorter` is overwritten.
    """
    most = CAP_IN_MEDIANS * median
    if shorter is None:
        return delta.clamp(-most, most)
    cap = shorter.mul_(CAP_IN_SHORTER_LENGTHS).clamp_(max=most)
    return torch.minimum(delta, cap).clamp_(min=cap.neg_())


def rms_length(votes: Votes, delta: Tensor) -> float:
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
