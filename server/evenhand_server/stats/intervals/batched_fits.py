"""Refits one design under many weightings at once, all stepping with the same Hessian.

One step of the whole batch reads one number back from the device, where a fit on its own would
wait several times a step.
"""

import torch
from torch import Tensor

from evenhand_server.stats.solve.objective import Objective

# A fit whose steps shrink more slowly than this is better off with a Hessian of its own.
SLOWEST_SHRINK = 0.6
MOST_STEPS = 40


def fit_together(
    objective: Objective, weights: Tensor, start: Tensor, factor: Tensor, tolerance: float
) -> tuple[Tensor, list[int]]:
    """The optimal θ for each row of `weights`, as rows, and the indices of those that fell short.

    `factor` is the Cholesky factor of the Hessian at `start`, and `tolerance` is on any logit.
    """
    design, structure = objective.design, objective.structure
    models, thetas = design.num_models, start.repeat(len(weights), 1)
    is_open = torch.ones_like(weights[:, 0], dtype=torch.bool)
    is_settled, last_reach = ~is_open, torch.full_like(weights[:, 0], torch.nan)
    for _ in range(MOST_STEPS):
        gradients = _scores(objective, weights, thetas) * structure.scale + objective.ridge * thetas
        gradients[:, :models] += (
            structure.connections.group_mean(thetas[:, :models].T).view(-1, len(thetas)).T
        )
        steps = torch.cholesky_solve(gradients.T, factor).T
        thetas -= steps.where(is_open[:, None], 0)
        reach = 2 * steps[:, :models].abs().amax(1) + steps[:, models:].abs() @ structure.largest
        # Steps shrink geometrically, so this is about the sum of all that remain.
        shrink, last_reach = reach / last_reach, reach
        is_settled |= is_open & ((reach < tolerance / 10) | (2 * reach * shrink < tolerance))
        is_open &= ~is_settled & ~(shrink > SLOWEST_SHRINK)
        if not is_open.any():
            break
    return thetas, (~is_settled).nonzero()[:, 0].tolist()


def _scores(objective: Objective, weights: Tensor, thetas: Tensor) -> Tensor:
    """Σ w·(p − y)·x for each row of `weights` and of `thetas`."""
    design, natural = objective.design, thetas * objective.structure.scale
    scores = torch.zeros_like(thetas)
    for block in design.blocks():
        a, b = (side.long().expand(len(thetas), -1) for side in (block.model_a, block.model_b))
        terms = design.terms(block.section)
        logits = natural.gather(1, a).sub_(natural.gather(1, b))
        logits.addmm_(natural[:, terms], block.columns)
        residuals = logits.sigmoid_().sub_(block.outcome).mul_(weights[:, block.rows])
        scores[:, terms] += residuals @ block.columns.T
        scores.scatter_add_(1, a, residuals).scatter_add_(1, b, residuals.neg_())
    return scores
