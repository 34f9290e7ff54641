"""Many small logistic regressions at once, one for each group of rows."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from evenhand_server.stats.tensors import sum_by

MOST_STEPS = 60
# The fits stop once no group's log-likelihood can rise by more than about this.
TOLERANCE = 1e-9


class Rows(NamedTuple):
    """Outcomes from 0 to 1, each with its weight and its group, of which there are `size`."""

    group: Tensor
    size: int
    outcome: Tensor
    weight: Tensor

    def total(self, values: Tensor) -> Tensor:
        """Each group's weighted sum of `values`."""
        return sum_by(self.group, self.weight * values, self.size)

    def log_likelihood(self, logit: Tensor) -> Tensor:
        return self.total(logsigmoid(logit) - (1 - self.outcome) * logit)


def fit_each(
    rows: Rows, offset: Tensor, columns: Tensor, precision: float
) -> tuple[Tensor, Tensor]:
    """Fits p = σ(offset + θ·x) in each group, with the penalty ½ · precision · |θ|².

    `columns` is (terms, rows). Returns θ as (terms, groups), and the penalised log-likelihoods.
    It is Newton's method, in which a group whose step does not help tries half of it next.
    """
    terms = len(columns)
    theta = offset.new_zeros(terms, rows.size)
    logit, best, reach = offset, rows.log_likelihood(offset), offset.new_ones(rows.size)
    for _ in range(MOST_STEPS if terms and rows.size else 0):
        chance = logit.sigmoid()
        residual, slope = rows.outcome - chance, chance * (1 - chance)
        gradient = torch.stack([rows.total(residual * x) for x in columns]) - precision * theta
        curvature = offset.new_empty(rows.size, terms, terms)
        for i, j in combinations_with_replacement(range(terms), 2):
            products = rows.total(slope * columns[i] * columns[j]) + precision * (i == j)
            curvature[:, i, j] = curvature[:, j, i] = products
        step = torch.linalg.solve(curvature, gradient.T).T
        if (step * gradient).sum(0).max() < TOLERANCE:
            break
        tried = theta + reach * step
        tried_logit = offset + (tried[:, rows.group] * columns).sum(0)
        reached = rows.log_likelihood(tried_logit) - precision / 2 * tried.square().sum(0)
        helps = reached > best - TOLERANCE
        theta, best = torch.where(helps, tried, theta), torch.where(helps, reached, best)
        logit = torch.where(helps[rows.group], tried_logit, logit)
        reach = torch.where(helps, (2 * reach).clamp(max=1), reach / 2)
    return theta, best
