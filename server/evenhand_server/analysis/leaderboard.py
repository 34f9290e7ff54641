"""Lays a fit out as one row a model."""

from collections.abc import Sequence
from itertools import pairwise

from evenhand._core.boundary import RATING_CENTRE, RATING_PER_UTILITY
from evenhand.v1.results_pb2 import Adjustment, Lead, Standing
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.messages import estimates, without_bounds
from evenhand_server.stats.fit import Fitted
from evenhand_server.stats.intervals import Bounds, Interval, ranks
from evenhand_server.stats.rates import WinRates

MOST_LEADS = 100


def standings(
    data: Dataset,
    fitted: Fitted,
    intervals: Bounds | None,
    parameters: Interval,
    baseline: int | None,
    rates: WinRates,
    controls: Sequence[str],
) -> list[Standing]:
    """The rows by group, best first. `parameters` starts with the centred utilities."""
    structure, models = fitted.objective.structure, data.models
    rows, abstentions = data.coverage.rows, data.coverage.abstentions
    provisional = structure.connections.provisional.tolist()
    gap, vs_baseline = parameters, None
    if baseline is not None and intervals:
        gap, vs_baseline = intervals.against(baseline)
    elif baseline is not None:
        gap = without_bounds(fitted.utilities - fitted.utilities[baseline])
        vs_baseline = without_bounds(gap.estimate.sigmoid())
    utilities = estimates(parameters)
    ratings = estimates(gap.affine(RATING_PER_UTILITY, RATING_CENTRE))
    chances = estimates(vs_baseline) if vs_baseline else None
    ranges = [side.tolist() for side in intervals.rank_ranges()] if intervals else None
    place = ranks(fitted.utilities, structure.connections.group).tolist()
    group, has_votes = structure.connections.group.tolist(), fitted.rated.tolist()
    prompts = fitted.prompts_by_model.ceil().clamp(max=2**32 - 1)

    board = []
    counts = zip(*(column.long().tolist() for column in (rows, abstentions, prompts)), strict=True)
    shares = zip(rates.raw.tolist(), rates.adjusted.tolist(), rates.changes.T.tolist(), strict=True)
    for m, (count, (raw, adjusted, changes)) in enumerate(zip(counts, shares, strict=True)):
        row = Standing(model=models[m], group=group[m], raw_win_rate=raw, win_rate=adjusted)
        row.votes, row.abstentions, row.prompts = count
        board.append(row)
        if not has_votes[m]:
            continue
        row.rank, row.provisional = place[m], provisional[m]
        row.utility.CopyFrom(utilities[m])
        row.adjustments.extend(
            Adjustment(control=control, change=change)
            for control, change in zip(controls, changes, strict=True)
        )
        if ranges:
            row.rank_best, row.rank_worst = ranges[0][m], ranges[1][m]
        if baseline is None or group[m] == group[baseline]:
            row.rating.CopyFrom(ratings[m])
            if chances:
                row.vs_baseline.CopyFrom(chances[m])
    return sorted(board, key=lambda row: (row.group, row.rank))


def leads(board: Sequence[Standing], data: Dataset, intervals: Bounds) -> list[Lead]:
    """The gaps between neighbours at the top. A provisional model's place says too little."""
    settled = [row for row in board[: 2 * MOST_LEADS] if row.rank and not row.provisional]
    pairs = [(a.model, b.model) for a, b in pairwise(settled) if a.group == b.group][:MOST_LEADS]
    if not pairs:
        return []
    number = {model: n for n, model in enumerate(data.models)}
    i, j = data.votes.model_a.new_tensor([[number[a], number[b]] for a, b in pairs]).T
    gaps = estimates(intervals.between(i, j).affine(RATING_PER_UTILITY))
    return [Lead(model=a, over=b, points=gap) for (a, b), gap in zip(pairs, gaps, strict=True)]
