"""The cluster bootstrap: refit on prompts drawn with replacement."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from evenhand_server.stats.intervals.batched_fits import fit_together
from evenhand_server.stats.model.tallies import tallied
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.solve.newton import minimise
from evenhand_server.stats.solve.objective import Objective
from evenhand_server.stats.tensors import spans, sum_by

# On the furthest logit, and so thousands of times finer than the replicates' own spread.
TOLERANCE = 5e-6
# A replicate can lose a model's only defeat, or all its votes, so it always needs some ridge.
LEAST_RIDGE = 1e-6
# The weights of one batch of replicates: 512 MiB, and twice that again in a step.
BATCH_CELLS = 1 << 26

# A replicate's weight for each vote and, with prompts, how often each of those was drawn.
Draw = tuple[Tensor, Tensor | None]


def replicates(
    fitted: Fitted, factor: Tensor, count: int, seed: int
) -> Iterator[tuple[Objective, Tensor]]:
    """Yield the objective and the optimal θ of each of `count` draws from `seed`.

    Each refit starts from the fit's θ, and from `factor`, the Cholesky factor of its Hessian.
    """
    objective, draws = _resampling(fitted, count, seed)
    for drawn in draws:
        resampled = objective.resampled(*drawn)
        optimum = minimise(resampled, fitted.optimum.theta, tolerance=TOLERANCE, factor=factor)
        yield resampled, optimum.theta


def replicates_in_batches(fitted: Fitted, factor: Tensor, count: int, seed: int) -> Tensor:
    """The same θs, as rows, with few waits for the device. Only for the plain `Objective`."""
    (objective, draws), thetas = _resampling(fitted, count, seed), []
    rows = len(objective.design.votes)
    for batch in spans(0, count, max(1, BATCH_CELLS // rows)):
        weights = fitted.design.zeros(batch.stop - batch.start, rows)
        for row in weights:
            row.copy_(next(draws)[0])
        found, unsettled = fit_together(objective, weights, fitted.optimum.theta, factor, TOLERANCE)
        for n in unsettled:  # Too far from the fit for its Hessian to serve.
            resampled = objective.resampled(weights[n], None)
            found[n] = minimise(
                resampled, fitted.optimum.theta, tolerance=TOLERANCE, factor=factor
            ).theta
        thetas.append(found)
    return torch.cat(thetas)


def _resampling(fitted: Fitted, count: int, seed: int) -> tuple[Objective, Iterator[Draw]]:
    """The objective to refit, and the draws of its votes."""
    objective = replace(fitted.objective, ridge=max(fitted.objective.ridge, LEAST_RIDGE))
    if (tallies := tallied(fitted.design)) is None:
        return objective, _draws(fitted, count, seed)
    draws = _draws_of_tallies(fitted, tallies.votes.weights(), count, seed)
    return replace(objective, design=tallies), draws


def _draws_of_tallies(fitted: Fitted, tallies: Tensor, count: int, seed: int) -> Iterator[Draw]:
    """What `_draws` would add up to over each kind of vote, in distribution.

    Sums of its counts are multinomial, and with weights a sum of Poisson counts is Poisson.
    """
    votes, means = fitted.design.votes, tallies.cpu().numpy()
    random, shares = np.random.default_rng(seed % (1 << 64)), means / means.sum()
    for done in range(count):
        fitted.design.monitor.report("bootstrap", done / count)
        is_plain = votes.weight is None
        drawn = random.multinomial(len(votes), shares) if is_plain else random.poisson(means)
        yield torch.from_numpy(drawn).to(tallies.device, torch.float64), None


def _draws(fitted: Fitted, count: int, seed: int) -> Iterator[Draw]:
    """Draws of the prompts or, without any, of the votes."""
    votes, clusters = fitted.design.votes, fitted.clusters
    # Drawn on the CPU, so that a seed means the same on every device.
    generator, device = torch.Generator().manual_seed(seed), votes.outcome.device
    used = clusters.sizes.nonzero()[:, 0] if clusters else None
    rates = None if votes.weight is None else votes.weight.cpu()
    ones = torch.ones_like(votes.outcome)

    def counts(size: int) -> Tensor:
        drawn = torch.randint(size, (size,), generator=generator, device="cpu").to(device)
        return ones.new_zeros(size).scatter_add_(0, drawn, ones[:size])

    for done in range(count):
        fitted.design.monitor.report("bootstrap", done / count)
        if clusters and used is not None:
            by_prompt = sum_by(used, counts(len(used)), clusters.count)
            yield by_prompt.index_select(0, clusters.prompt) * votes.weights(), by_prompt
        elif rates is None:
            yield counts(len(votes)), None
        else:  # A row of weight w is w votes, each drawn on its own.
            yield torch.poisson(rates, generator).to(device), None
