"""Reads an earlier result as the tensors that a pinned fit holds, and knows its votes again."""

from collections.abc import Sequence

import torch
from torch import Tensor

from evenhand._core.gate.boundary import RATING_PER_UTILITY
from evenhand._core.tasks.pins import held_rows, unknown_judge
from evenhand.v1.results_pb2 import FitSummary
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.stats.pins.pinning import Pin
from evenhand_server.stats.tensors import ratio, sum_by

# A judge, or "" for all of them, and a control's term.
Term = tuple[str, str]
# Mean outcomes closer than this differ only by the order in which they were summed.
SAME_MEAN = 1e-9


def as_tensors(earlier: FitSummary, data: Dataset, terms: Sequence[Term]) -> Pin:
    """The pin of `data`'s models, and then of `terms`. A term that it dropped is held at 0."""
    rows, effects = held_rows(earlier), {(e.judge, e.control): e for e in earlier.effects}
    table = []
    for model in data.models:
        if row := rows.get(model):
            errors = row.utility.standard_error, row.rating.standard_error / RATING_PER_UTILITY
            table.append([1, row.utility.estimate, *errors, row.prompts])
        else:
            table.append([0] * 5)
    for term in terms:
        found = effects[term].coefficient if term in effects else None
        table.append(
            [1, found.estimate, *[found.standard_error] * 2, 0] if found else [1, 0, 0, 0, 0]
        )
    held, values, centred, relative, prompts = data.votes.outcome.new_tensor(table).T
    if earlier.settings.baseline not in rows:
        relative = centred

    covariance = None
    if earlier.basis.covariance:
        places = {name: n for n, name in enumerate([*earlier.models, *effects])}
        at = held.new_tensor([places.get(name, -1) for name in [*data.models, *terms]]).long()
        stored = held.new_zeros(len(places), len(places))
        lower = torch.tril_indices(len(places), len(places), device=held.device)
        stored[lower[0], lower[1]] = stored[lower[1], lower[0]] = held.new_tensor(
            earlier.basis.covariance
        )
        is_known = held * (at >= 0)
        covariance = stored[at][:, at] * is_known * is_known[:, None]
        # Thin evidence raised some errors above the sandwich's.
        covariance.diagonal().clamp_(min=centred.square())
    return Pin(
        held > 0, values, torch.stack([centred, relative]), covariance, prompts[: len(data.models)]
    )


def terms_dropped(
    earlier: FitSummary, terms: Sequence[Term], is_used: Sequence[bool]
) -> dict[int, str]:
    """The `terms` that the pin has no coefficient for, by index, with the reason.

    `is_used` says which of them are not always zero in the votes.
    """
    known = {(effect.judge, effect.control) for effect in earlier.effects}
    reasons = {(term.judge, term.control): term.reason for term in earlier.dropped_controls}
    dropped = {}
    for index, (term, used) in enumerate(zip(terms, is_used, strict=True)):
        if term in known:
            continue
        reason = reasons.get(term)
        if used and reason is None and earlier.settings.per_judge:
            raise unknown_judge(term[0])
        # A bias that the pin had no occasion to measure stays in the new models' ratings.
        dropped[index] = (
            "confounded" if used and reason in (None, "constant") else reason or "constant"
        )
    return dropped


def mean_outcomes(data: Dataset) -> Tensor:
    """Each model's raw win rate, or 0.5 without votes."""
    votes, size = data.as_cast, len(data.models)
    weight, outcome = votes.weights() * votes.counted(), votes.outcome.nan_to_num()
    wins = sum_by(votes.model_a, weight * outcome, size)
    wins += sum_by(votes.model_b, weight * (1 - outcome), size)
    return ratio(wins, votes.by_model(weight), 0.5)


def unseen_votes(earlier: FitSummary, data: Dataset) -> Tensor:
    """A mask of all the votes but the pin's own, where those are recognised as the first rows."""
    rows = earlier.rows or earlier.votes
    is_later = torch.arange(len(data.votes), device=data.votes.outcome.device) >= rows
    raw = {row.model: row.raw_win_rate for row in earlier.leaderboard}
    raw |= dict(zip(earlier.models, earlier.basis.mean_outcomes, strict=False))
    found = mean_outcomes(data.take(~is_later))
    expected = found.new_tensor([raw.get(model, 0.5) for model in data.models])
    is_same = len(data.votes) >= rows and (found - expected).abs().max() < SAME_MEAN
    return is_later if is_same else torch.ones_like(is_later)
