"""Two ways to reach a fit's optimum with fewer passes over the votes. Neither moves it."""

from dataclasses import replace

import torch
from torch import Tensor

from evenhand_server.stats.design import SAMPLE_STRIDE, Design
from evenhand_server.stats.newton import minimise
from evenhand_server.stats.objective import Objective
from evenhand_server.stats.votes import Votes

# A firm ridge keeps a model that is unbeaten only in the sample from flying off.
SAMPLE_RIDGE = 1.0
# The sample's optimum is itself only near the true one, so a close fit to it would be wasted.
SAMPLE_TOLERANCE = 0.5


def as_count_table(objective: Objective) -> Objective:
    """The same objective with one weighted vote for each ordered pair, at its mean outcome.

    Only for a design with no controls, where the votes of a pair all have the same logit.
    """
    met, won = objective.structure.met, objective.structure.won
    a, b = met.nonzero(as_tuple=True)
    table = Votes(len(met), a, b, won[a, b] / met[a, b], weight=met[a, b])
    design = Design.of(table, met.new_zeros(0, len(a)), False, objective.design.monitor)
    return replace(objective, design=design)


def warm_start(objective: Objective) -> Tensor:
    """A θ to start Newton's method from: zeros, unless there are enough votes to sample.

    Then it is the sample's optimum, moved one step on all the votes with the sample's Hessian.
    """
    if (sample := objective.design.sample) is None:
        return torch.zeros_like(objective.structure.scale)
    sampled = replace(objective, design=sample, ridge=max(objective.ridge, SAMPLE_RIDGE))
    rough = minimise(sampled, warm_start(sampled), tolerance=SAMPLE_TOLERANCE)
    # All the votes have about `SAMPLE_STRIDE` times the sample's Hessian.
    factor = None if rough.factor is None else rough.factor * SAMPLE_STRIDE**0.5
    return minimise(objective, rough.theta, factor=factor, most_iterations=1).theta
