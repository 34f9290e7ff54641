"""The data with which a page's script compares any two models."""

import math
from dataclasses import dataclass

from evenhand._core.gate.boundary import RATING_PER_UTILITY
from evenhand._render.tables.fit_tables import doubts_on, warned_models
from evenhand.v1 import results_pb2 as pb

# With less evidence, a difference needs variance floors and profile bounds, which a page lacks.
FEWEST_PROMPTS, LARGEST_ERROR = 50, 0.4


@dataclass(frozen=True)
class Comparer:
    """`models` has each one's name, group, rating and reach: the longer half of its interval.

    `reaches[i][j]`, for j < i, is the reach of the two models' difference. If `reaches` is empty,
    the script adds the two models' own reaches, which errs on the wide side.
    """

    models: list[tuple[str, int, float, float]]
    reaches: list[list[float]]
    title: str = "Compare any two"


def comparer(summary: pb.FitSummary) -> Comparer:
    warned = warned_models(summary)
    rows = [
        row
        for row in summary.leaderboard
        if row.prompts >= FEWEST_PROMPTS
        and 0 < row.utility.standard_error <= LARGEST_ERROR
        and row.model not in warned
    ]
    number, covariance = {m: n for n, m in enumerate(summary.models)}, summary.basis.covariance
    # An anchored fit's evidence is its labels, which `prompts` does not count.
    if summary.HasField("anchoring") or doubts_on(summary, summary.settings.baseline):
        rows = []

    def reach(utility: pb.Estimate) -> float:
        return max(utility.high - utility.estimate, utility.estimate - utility.low)

    def of_difference(one: pb.Standing, other: pb.Standing) -> float:
        a, b = one.utility, other.utility
        j, i = sorted((number[one.model], number[other.model]))
        variance = a.standard_error**2 + b.standard_error**2 - 2 * covariance[i * (i + 1) // 2 + j]
        # Where thin evidence raised the errors above the covariance's, they may be fully opposed.
        stored = [covariance[n * (n + 3) // 2] for n in (i, j)]
        if a.standard_error**2 + b.standard_error**2 > 1.01 * sum(stored):
            return reach(a) + reach(b)
        return max(reach(e) / e.standard_error for e in (a, b)) * math.sqrt(max(variance, 0))

    def points(utility: float) -> float:
        return round(RATING_PER_UTILITY * utility, 2)

    models = [
        (row.model, row.group, points(row.utility.estimate), points(reach(row.utility)))
        for row in rows
    ]
    if not covariance:
        return Comparer(models, [])
    reaches = [[points(of_difference(a, b)) for b in rows[:n]] for n, a in enumerate(rows)]
    return Comparer(models, reaches)
