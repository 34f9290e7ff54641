"""What the other voters would say of each vote, from fits that leave its own voter out."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from evenhand_server.stats.model.voters import with_voters
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.solve.fit import fit
from evenhand_server.stats.tensors import net_by_model, ratio, renumber, sum_by

# The voters are dealt into this many groups, and each is set against a fit of the rest.
FOLDS = 5
RIDGE = 0.25
# In the errors, a model is taken to vary by at least this among categories, in squared log-odds.
LEAST_CATEGORY_VARIANCE = 0.1
CATEGORY_STEPS = 6


@dataclass(frozen=True)
class Crowd:
    """For each vote, in log-odds for A: the models' `gap`, and the `bias` from the controls.

    `error` is (2, votes): the standard errors of A's and of B's strength.
    """

    gap: Tensor
    bias: Tensor
    error: Tensor


def ask_the_others(
    votes: Votes, columns: Tensor, voter: Tensor, category: Tensor | None, monitor: Monitor
) -> Crowd:
    """`voter` is negative where it is unknown. Busy voters are capped, as on a leaderboard."""
    capped, fold = with_voters(votes, voter), _folds(voter)
    by_category = None if category is None else _in_categories(votes, category)
    gap, bias = torch.zeros_like(votes.outcome), torch.zeros_like(votes.outcome)
    error = gap.new_zeros(2, len(votes))
    for number in range(FOLDS):
        monitor.report("fitting the other voters", number / FOLDS)
        is_own = fold == number
        weight = capped.weights() * ~is_own
        others = Votes(votes.num_models, votes.model_a, votes.model_b, votes.outcome, weight)
        fitted = fit(others, columns, ridge=RIDGE, monitor=monitor)
        their_bias = fitted.parameters[votes.num_models :] @ columns
        strength, variance = _shrunk(others, fitted.utilities, their_bias)
        their_gap, variances = _gap(votes, strength), _sides(votes, variance)
        if by_category is not None:
            cells = replace(by_category, weight=weight)
            shift, variance = _category_shifts(cells, their_gap + their_bias)
            their_gap += _gap(cells, shift)
            variances += _sides(cells, variance)
        gap, bias = torch.where(is_own, their_gap, gap), torch.where(is_own, their_bias, bias)
        error = torch.where(is_own, variances.sqrt(), error)
    return Crowd(gap, bias, error)


def _folds(voter: Tensor) -> Tensor:
    """Each vote's group. Dealing the busiest first evens them out. Unknown voters are in none."""
    voters, place = renumber(voter + 1)
    busiest = sum_by(place, voter >= 0, len(voters)).argsort(descending=True, stable=True)
    return (busiest.argsort() % FOLDS)[place].masked_fill(voter < 0, -1)


def _in_categories(votes: Votes, category: Tensor) -> Votes:
    """The votes, with each model counted as a different one in each category."""
    first = category.long() * votes.num_models
    cells, cell = renumber(torch.cat([first + votes.model_a, first + votes.model_b]))
    return Votes(len(cells), cell[: len(votes)], cell[len(votes) :], votes.outcome)


def _gap(votes: Votes, strength: Tensor) -> Tensor:
    return strength[votes.model_a] - strength[votes.model_b]


def _sides(votes: Votes, values: Tensor) -> Tensor:
    return torch.stack([values[votes.model_a], values[votes.model_b]])


def _score(votes: Votes, logit: Tensor) -> tuple[Tensor, Tensor]:
    """For each model, the log-likelihood's slope in its strength, and the information on that."""
    chance, weight = logit.sigmoid(), votes.weights()
    residual = weight * (votes.outcome - chance)
    slope = net_by_model(votes.model_a, votes.model_b, residual, votes.num_models)
    return slope, votes.by_model(weight * chance * (1 - chance))


def _shrunk(votes: Votes, utility: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """The utilities, shrunk as far as they are noise, and their variances.

    Otherwise a busy voter would be listed for not sharing the others' luck.
    """
    noise = 1 / (_score(votes, _gap(votes, utility) + bias)[1] + RIDGE)
    spread = ((utility.square() / noise - 1).sum() / (1 / noise).sum()).clamp(min=0)
    return utility * spread / (spread + noise), noise


def _category_shifts(cells: Votes, logit: Tensor) -> tuple[Tensor, Tensor]:
    """How much stronger each model is in each category, under a normal prior, and its variance."""
    slope, information = _score(cells, logit)
    spread = ratio((slope.square() - information).sum(), information.square().sum())
    precision = 1 / spread.clamp(min=1e-6)
    shift = torch.zeros_like(slope)
    for _ in range(CATEGORY_STEPS):
        # Half a step, because both models of a vote move at once.
        shift += ((slope - precision * shift) / (information + precision) / 2).clamp(-1, 1)
        slope, information = _score(cells, logit + _gap(cells, shift))
    return shift, 1 / (information + precision.clamp(max=1 / LEAST_CATEGORY_VARIANCE))
