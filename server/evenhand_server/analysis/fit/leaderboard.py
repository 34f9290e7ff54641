"""Lays a fit out as one row a model."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from evenhand._core.gate.boundary import RATING_CENTRE, RATING_PER_UTILITY
from evenhand._core.votes.columns import MOST_COUNTED
from evenhand.v1.results_pb2 import FitSummary, Lead, Standing
from evenhand.v1.shares_pb2 import Share
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.messages import estimates, filler, without_bounds
from evenhand_server.stats.intervals.bounds import Bounds, Interval
from evenhand_server.stats.intervals.ranks import ranks
from evenhand_server.stats.intervals.rates import WinRates
from evenhand_server.stats.intervals.shares import shares_by_model
from evenhand_server.stats.intervals.sparse_intervals import SparseIntervals
from evenhand_server.stats.solve.fit import Fitted

# Without a dense covariance, each takes a solve.
MOST_SPARSE_LEADS = 8


def add_standings(
    summary: FitSummary,
    data: Dataset,
    fitted: Fitted,
    intervals: Bounds | None,
    parameters: Interval,
    baseline: int | None,
    rates: WinRates,
    controls: Sequence[str],
) -> None:
    """Add the rows by group, best first. `parameters` starts with the centred utilities.

    Rows are filled in where they lie, since with many models each copy takes as long as a solve.
    """
    connections, models = fitted.objective.structure.connections, data.models
    gap, vs_baseline = parameters, None
    if baseline is not None and intervals:
        gap, vs_baseline = intervals.against(baseline)
    elif baseline is not None:
        gap = without_bounds(fitted.utilities - fitted.utilities[baseline])
        vs_baseline = without_bounds(gap.estimate.sigmoid())
    fill_utility = filler(parameters)
    fill_rating = filler(gap.affine(RATING_PER_UTILITY, RATING_CENTRE))
    fill_chance = filler(vs_baseline) if vs_baseline else None
    best, worst = (side.tolist() for side in intervals.rank_ranges()) if intervals else ([], [])
    place = ranks(fitted.utilities, connections.group) * fitted.rated
    order = (connections.group * (len(models) + 1) + place).argsort(stable=True).tolist()
    rank, group, provisional = (
        place.tolist(),
        connections.group.tolist(),
        connections.provisional.tolist(),
    )
    votes, abstentions, prompts = as_counts(torch.stack(_counts(data, fitted))).tolist()
    raw, adjusted = rates.raw.tolist(), rates.adjusted.tolist()
    changes = list(zip(controls, rates.changes.tolist(), strict=True))

    add_row = summary.leaderboard.add
    for m in order:
        row = add_row()
        row.model, row.group, row.raw_win_rate, row.win_rate = (
            models[m],
            group[m],
            raw[m],
            adjusted[m],
        )
        row.votes, row.abstentions, row.prompts = votes[m], abstentions[m], prompts[m]
        if not rank[m]:
            continue
        row.rank, row.provisional = rank[m], provisional[m]
        fill_utility(row.utility, m)
        for control, change in changes:
            row.adjustments.add(control=control, change=change[m])
        if best:
            row.rank_best, row.rank_worst = best[m], worst[m]
        if baseline is None or group[m] == group[baseline]:
            fill_rating(row.rating, m)
            if fill_chance:
                fill_chance(row.vs_baseline, m)


def add_both_bad_rates(summary: FitSummary, data: Dataset) -> None:
    """Gives each model its rate among those of the votes, as cast, that record the verdict."""
    if "both_bad" not in data.columns or not len(data.as_cast):
        return
    votes, both_bad = data.as_cast, data.columns["both_bad"]
    if (unknown := data.columns.get("both_bad_unknown")) is not None:
        votes = replace(votes, weight=votes.weights() * (both_bad | ~unknown))
    rates = estimates(shares_by_model(votes, both_bad, data.voter))
    by_model = dict(zip(data.models, rates, strict=True))
    for row in summary.leaderboard:
        if (rate := by_model[row.model]).HasField("low"):
            figures = {field.name: value for field, value in rate.ListFields()}
            row.both_bad_rate.CopyFrom(Share(**figures | {"estimate": rate.estimate}))


def as_counts(weights: Tensor) -> Tensor:
    """Totals of weight as whole numbers. Any weight at all counts as 1 or more."""
    return torch.maximum(weights.round(), weights.sign()).clamp(max=MOST_COUNTED).long()


def _counts(data: Dataset, fitted: Fitted) -> tuple[Tensor, Tensor, Tensor]:
    """By model: its votes, its abstentions and its prompts."""
    prompts = fitted.prompts_by_model.ceil()
    if fitted.design.votes is data.votes and data.votes.weight is None:  # All counted already.
        return fitted.objective.structure.appearances, torch.zeros_like(prompts), prompts
    return data.coverage.votes, data.coverage.abstentions, prompts


def leads(board: Sequence[Standing], data: Dataset, intervals: Bounds) -> list[Lead]:
    """The gaps between neighbours. A provisional model's place says too little."""
    most = MOST_SPARSE_LEADS if isinstance(intervals, SparseIntervals) else None
    settled = [row for row in board if row.rank and not row.provisional]
    pairs = [(a.model, b.model) for a, b in pairwise(settled) if a.group == b.group][:most]
    if not pairs:
        return []
    number = {model: n for n, model in enumerate(data.models)}
    i, j = data.votes.model_a.new_tensor([[number[a], number[b]] for a, b in pairs]).T
    gaps = estimates(intervals.between(i, j).affine(RATING_PER_UTILITY))
    return [Lead(model=a, over=b, points=gap) for (a, b), gap in zip(pairs, gaps, strict=True)]
