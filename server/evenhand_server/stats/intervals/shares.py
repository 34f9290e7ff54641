"""Each model's share of votes that have some mark, with an interval that holds at 0 and at 1.

The interval is Clopper and Pearson's, on an effective number of votes that allows for clusters,
after Korn and Graubard (1998).
"""

import numpy as np
import torch
from scipy.special import betaincinv
from torch import Tensor

from evenhand_server.stats.intervals.bounds import Interval
from evenhand_server.stats.intervals.student import t_critical
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.tensors import ratio, renumber, sum_by


def shares_by_model(votes: Votes, marked: Tensor, voter: Tensor | None) -> Interval:
    """The share of each model's counted votes that are `marked`, or NaN where it has none.

    `voter` is negative where it is unknown. A model that meets itself has that vote once.
    """
    weight, size = votes.counted_weights(), votes.num_models
    model = torch.cat([votes.model_a, votes.model_b]).long()
    weight = torch.cat([weight, weight * (votes.model_a != votes.model_b)])
    hits = weight * marked.repeat(2)
    total = sum_by(model, weight, size)
    share = (sum_by(model, hits, size) / total).clamp(0, 1)
    clusterings = [] if votes.prompt is None else [votes.prompt]
    if voter is not None:
        alone = torch.arange(len(votes), device=voter.device)
        clusterings.append(torch.where(voter >= 0, voter.long(), voter.max() + 1 + alone))

    # Each way of clustering adds its own excess to the variance of independent votes.
    design_effect, fewest = torch.ones_like(total), total
    for cluster in clusterings:
        cells, cell = renumber(cluster.long().repeat(2) * size + model)
        sizes, counts = sum_by(cell, weight, len(cells)), sum_by(cell, hits, len(cells))
        effect, clusters = _design_effect(cells % size, sizes, counts, total, share)
        design_effect += (effect - 1).clamp(min=0)
        fewest = torch.minimum(fewest, clusters)
    effective = total / design_effect
    if clusterings:
        # No sample is worth less than one vote from each cluster.
        few = (t_critical(total - 1) / t_critical(fewest - 1)).square()
        effective = torch.maximum(effective * few, fewest)
    error = (share * (1 - share) / effective).sqrt()
    return Interval(share, error, *_clopper_pearson(share, effective))


def _design_effect(
    model: Tensor, sizes: Tensor, counts: Tensor, total: Tensor, share: Tensor
) -> tuple[Tensor, Tensor]:
    """By model: the factor by which these clusters widen the variance, and their effective number.

    Few marks say little about how they bunch. So the measured factor is averaged with the worst,
    that of clusters whose votes are all alike, which counts as one more cluster with a mark.
    """

    def by_model(values: Tensor) -> Tensor:
        return sum_by(model, values, len(total))

    worst = ratio(by_model(sizes.square()), total)
    # As in a jackknife, a large cluster's residual is scaled up, since it pulls the share its way.
    residual = ratio(counts - sizes * share[model], 1 - sizes / total[model])
    measured = ratio(by_model(residual.square()), total * share * (1 - share))
    seen = torch.minimum(by_model(counts > 0), by_model(counts < sizes))
    return (seen * torch.minimum(measured, worst) + worst) / (seen + 1), ratio(total, worst)


def _clopper_pearson(share: Tensor, trials: Tensor) -> tuple[Tensor, Tensor]:
    hits, misses = (torch.stack([share, 1 - share]) * trials).cpu().numpy()
    low = np.where(hits > 0, betaincinv(hits, misses + 1, 0.025), 0)
    high = np.where(misses > 0, betaincinv(hits + 1, misses, 0.975), 1)
    return share.new_tensor(low), share.new_tensor(high)
