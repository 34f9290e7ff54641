"""The control columns. Each is 0 when the sides are alike, so none is centred."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.tensors import ratio

# The family id of a name that is not recognised. It matches nobody, not even itself.
UNKNOWN_FAMILY = -1
CAP_IN_SHORTER_LENGTHS, CAP_IN_MEDIANS = 20, 4

# A prime, so that a sample does not fall in step with a pattern in the rows.
SAMPLE_STEP = 101


def median_length(votes: Votes, delta: Tensor) -> float:
    """The median of the non-zero |Δ|, weighted over the votes that count. It is 0 with none."""
    sizes = delta.abs().cpu().numpy()
    if votes.weight is not None:
        weights = (votes.weight * votes.counted() * (delta != 0)).cpu().numpy()
        if not weights.any():
            return 0.0
        lower, upper = (
            side * np.quantile(side * sizes, 0.5, weights=weights, method="inverted_cdf")
            for side in (1, -1)
        )
        return float(lower + upper) / 2
    if votes.has_abstentions:
        sizes[votes.outcome.isnan().cpu().numpy()] = 0
    if not (count := int(np.count_nonzero(sizes != 0))):
        return 0.0
    # The zeros sort first, so the middle of the rest is found without copying them.
    zeros = len(sizes) - count
    return float(_ranked(sizes, [zeros + (count - 1) // 2, zeros + count // 2]).mean())


def _ranked(values: NDArray[np.float64], ranks: list[int]) -> NDArray[np.float64]:
    """The values at these rising `ranks`, found among the few that a sample puts near them."""
    sample = np.sort(values[::SAMPLE_STEP])
    place, margin = ranks[0] // SAMPLE_STEP, 2 * math.isqrt(len(sample))
    low, high = sample[[max(place - margin, 0), min(place + margin, len(sample) - 1)]]
    is_from_low = values >= low
    below = len(values) - int(np.count_nonzero(is_from_low))
    near = values[is_from_low & (values <= high)]
    if below <= ranks[0] and ranks[-1] < below + len(near):
        values, ranks = near, [rank - below for rank in ranks]
    return np.partition(values, ranks)[ranks]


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
