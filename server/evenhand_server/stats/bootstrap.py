"""The cluster bootstrap: refit on prompts drawn with replacement."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from evenhand_server.stats.fit import Fitted
from evenhand_server.stats.newton import minimise
from evenhand_server.stats.objective import Objective

# On the furthest logit, and so thousands of times finer than the replicates' own spread.
TOLERANCE = 5e-6
# A replicate can lose a model's only defeat, or all its votes, so it always needs some ridge.
LEAST_RIDGE = 1e-6


def replicates(
    fitted: Fitted, factor: Tensor | None, count: int, seed: int
) -> Iterator[tuple[Objective, Tensor]]:
    """Yield the objective and the optimal θ of each of `count` draws from `seed`.

    Each refit starts from the fit's θ, and from `factor`, the Cholesky factor of its Hessian.
    """
    objective = replace(fitted.objective, ridge=max(fitted.objective.ridge, LEAST_RIDGE))
    # Drawn on the CPU, so that a seed means the same on every device.
    generator = torch.Generator().manual_seed(seed)
    for done in range(count):
        fitted.design.monitor.report("bootstrap", done / count)
        resampled = objective.resampled(*_draw(fitted, generator))
        optimum = minimise(resampled, fitted.optimum.theta, tolerance=TOLERANCE, factor=factor)
        yield resampled, optimum.theta


def _draw(fitted: Fitted, generator: torch.Generator) -> tuple[Tensor, Tensor | None]:
    """A weight for each vote and, where there are prompts, how often each was drawn."""
    votes, clusters = fitted.design.votes, fitted.clusters
    device = votes.outcome.device

    def counts(size: int) -> Tensor:
        drawn = torch.randint(size, (size,), generator=generator, device="cpu")
        return drawn.to(device).bincount(minlength=size).double()

    if clusters:
        used = clusters.sizes > 0
        by_prompt = votes.outcome.new_zeros(clusters.count)
        by_prompt[used] = counts(int(used.sum()))
        return by_prompt.index_select(0, clusters.prompt) * votes.weights(), by_prompt
    if votes.weight is None:
        return counts(len(votes)), None
    # A row of weight w is w votes, each drawn on its own.
    return torch.poisson(votes.weight.cpu(), generator).to(device), None
