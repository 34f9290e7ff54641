"""Works out what a gate needs beyond `vs_baseline`: wider intervals, and the cross-checks.

The gate itself runs in the client, on a finished result, so this is done for every model.
"""

from typing import Any

import torch
from torch import Tensor

from evenhand._core.gate.boundary import FEWEST_PROMPTS, MISS_RATE, anytime_critical
from evenhand.v1.results_pb2 import Adjustment, FitSummary, GateEvidence
from evenhand_server.analysis.checks.run import Level, Levels
from evenhand_server.analysis.checks.scores import only_scores
from evenhand_server.analysis.checks.view import FINE, View
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.fit.leaderboard import as_counts
from evenhand_server.analysis.fit.solution import Solution
from evenhand_server.analysis.messages import estimates
from evenhand_server.stats.intervals.bounds import Bounds
from evenhand_server.stats.intervals.rates import changes_against
from evenhand_server.stats.intervals.sparse_intervals import SparseIntervals
from evenhand_server.stats.intervals.student import t_critical
from evenhand_server.stats.panel.balance import head_to_head, shown_first_lead
from evenhand_server.stats.solve.fit import refit
from evenhand_server.stats.solve.objective import Objective


def add_gate_evidence(
    summary: FitSummary, solution: Solution, cast: Dataset, among: int | None
) -> Levels | None:
    """Adds a message for each model that has an interval against the baseline, with no readings.

    `cast` has the judges' votes as they were cast. `among` is the number of categories, where these
    votes are one's. Returns the levels to cross-check at, or None if there is nothing to check.
    """
    rated = {row.model for row in summary.leaderboard if row.vs_baseline.HasField("low")}
    task, data, intervals = summary.settings, solution.data, solution.intervals
    if not (rated and intervals):
        return None
    baseline = data.models.index(task.baseline)
    levels = _levels(intervals, baseline, MISS_RATE / (among or 1))
    direct = head_to_head(cast.as_cast, baseline)
    fields: dict[str, list[Any]] = {
        "model": data.models,
        "anytime": estimates(levels.anytime.rate),
        "head_to_head_share": direct.share.tolist(),
        "raw_head_to_head": direct.raw.tolist(),
        "head_to_head_votes": as_counts(direct.votes).tolist(),
        "shown_first_lead": shown_first_lead(data.votes, data.columns.get("order_known")).tolist(),
        "unprofiled": intervals.unprofiled(baseline).tolist(),
        "only_scores": only_scores(cast).tolist(),
    }
    if not task.HasField("gold"):  # That fit is of predicted labels, and not of these votes.
        fields["head_to_head_adjustments"] = [
            [
                Adjustment(control=c, change=x)
                for c, x in zip(solution.controls, own, strict=True)
                if x
            ]
            for own in changes_against(solution.fitted, baseline).T.tolist()
        ]
    if isinstance(intervals, SparseIntervals):
        fields["approximate"] = [model != task.exact for model in data.models]
    if among:
        fields["among_categories"] = estimates(levels.once.rate)
    elif (challengers := len(rated) - 1) > 1:
        widest = _levels(intervals, baseline, MISS_RATE / challengers)
        fields["among_models"] = estimates(widest.once.rate)
        fields["anytime_among_models"] = estimates(widest.anytime.rate)
    for values in zip(*fields.values(), strict=True):
        evidence = GateEvidence(cross_checked=True, **dict(zip(fields, values, strict=True)))
        if not evidence.head_to_head_share:
            evidence.ClearField("raw_head_to_head")
        if evidence.model in rated:
            summary.gate_evidence.append(evidence)
    # A category this small can rarely be decided, and there may be hundreds of them.
    most_prompts = max(row.prompts for row in summary.leaderboard if row.model in rated)
    return None if among and most_prompts < FEWEST_PROMPTS else levels


def view_of(summary: FitSummary, solution: Solution, levels: Levels) -> View:
    """The solution as the cross-checks see it. Prompt effects and pins are first fitted away."""
    fitted, votes, per_judge = solution.fitted, solution.data.votes, solution.per_judge
    if type(fitted.objective) is not Objective or solution.is_pinned:
        fitted = refit(fitted, votes, solution.columns, per_judge=per_judge, tolerance=FINE)
    return View(
        summary.settings,
        solution.data,
        solution.controls,
        solution.columns,
        fitted,
        per_judge,
        levels.error,
        solution.is_pinned,
    )


def _levels(intervals: Bounds, baseline: int, miss_rate: float) -> Levels:
    def once(prompts: Tensor) -> Tensor:
        return t_critical(prompts - 1, miss_rate)

    def anytime(prompts: Tensor) -> Tensor:
        distinct, place = torch.unique(prompts, return_inverse=True)
        criticals = [anytime_critical(count, miss_rate) for count in distinct.tolist()]
        return prompts.new_tensor(criticals)[place]

    return Levels(*(Level(each, intervals.against(baseline, each)[1]) for each in (once, anytime)))
