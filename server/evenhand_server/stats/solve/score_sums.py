"""The sums over the votes that the sandwich needs, taken in one pass."""

from typing import NamedTuple

from torch import Tensor

from evenhand_server.stats.model.clusters import Clusters
from evenhand_server.stats.model.design import Block
from evenhand_server.stats.model.sums import gram_sum
from evenhand_server.stats.solve.objective import Objective


class Sums(NamedTuple):
    """The objective's derivatives, and the middle of the sandwich, in the solver's scaled units.

    `score_products` is Σ s·sᵀ over the scores s of prompts or, without any, of votes.
    """

    gradient: Tensor
    hessian: Tensor
    score_products: Tensor


def sandwich_sums(objective: Objective, clusters: Clusters | None, theta: Tensor) -> Sums:
    design = objective.design
    residuals, by_vote = theta.new_empty(len(design.votes) if clusters else 0), gram_sum(design)

    def add(block: Block, residual: Tensor) -> None:
        if clusters:
            residuals[block.rows] = block.weigh(residual)
        else:
            by_vote.add(block, block.weigh(residual.square()))

    gradient, hessian = objective.derivatives(theta, hessian=True, on_residuals=add)
    assert hessian is not None
    design.monitor.check()
    score_products = clusters.gram(residuals) if clusters else by_vote.total()
    return Sums(gradient, hessian, objective.scaled(score_products))
