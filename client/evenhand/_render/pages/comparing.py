"""What a page's script needs in order to set any two models side by side."""

import math
from dataclasses import dataclass

from evenhand._core.gate.boundary import RATING_PER_UTILITY
from evenhand._render.tables.fit_tables import HARMLESS, doubts_on
from evenhand.v1 import results_pb2 as pb

# On thinner evidence a difference has floors and profile bounds, which a page cannot work out.
FEWEST_PROMPTS, LARGEST_ERROR = 50, 0.4


@dataclass(frozen=True)
class Comparer:
    """`models` has each one's name, group, rating and reach: its interval's longer half.

    `reaches[i][j]`, for j < i, is that of their difference. Without those, it is taken to be the
    sum of the two, which errs on the wide side.
    """

    models: list[tuple[str, int, float, float]]
    reaches: list[list[float]]


def comparer(summary: pb.FitSummary) -> Comparer:
    warned = {m for w in summary.warnings if w.code not in HARMLESS for m in w.models}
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

    return Comparer(
        [
            (row.model, row.group, points(row.utility.estimate), points(reach(row.utility)))
            for row in rows
        ],
        [
            [points(of_difference(row, other)) for other in rows[:n]]
            for n, row in enumerate(rows)
            if covariance
        ],
    )
