"""Which charts a page has, and what they show."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evenhand._core.tasks.rules import FLAG_ABOVE
from evenhand._core.text import quoted
from evenhand._render.pages.drawing import (
    MARGIN,
    Axis,
    IntervalChart,
    LineChart,
    Row,
    Series,
    percent,
)
from evenhand._render.tables.audit_tables import in_points, verdict
from evenhand._render.tables.fit_tables import has_baseline, on_criterion, raw_against_baseline
from evenhand.v1 import results_pb2 as pb

# So that a chart fits on one sheet of paper. The table beside it has every row.
MOST_ROWS = 15
_KEY = "Each line is a 95% interval."


def intervals(
    title: str, note: str, rows: Sequence[Row], mark: float | None, mark_name: str, are_rates: bool
) -> Iterator[IntervalChart]:
    rows = [row for row in rows if row.estimate.ListFields()]
    if len(rows) > MOST_ROWS:
        note += f" These are the first {MOST_ROWS} of {len(rows):,}."
        rows = rows[:MOST_ROWS]
    if rows:
        estimates, points = [row.estimate for row in rows], [mark, *(row.raw for row in rows)]
        axis = Axis.around(estimates, points, percent if are_rates else "{:g}".format)
        yield IntervalChart(title, note, rows, axis, mark, mark_name)


def standings(summary: pb.FitSummary) -> Iterator[IntervalChart]:
    def marked(figure: str, row: pb.Standing) -> str:
        return f"{figure}, provisional" if row.provisional else figure

    if has_baseline(summary):
        baseline, raw = summary.settings.baseline, raw_against_baseline(summary)
        rows = [
            Row(
                row.model,
                marked(f"{row.vs_baseline.estimate:.1%}", row),
                row.vs_baseline,
                raw.get(row.model),
            )
            for row in summary.leaderboard
            if row.model != baseline
        ]
        note = f"{_KEY} Right of the dashed line is better than the baseline."
        title = f"Chance of beating {baseline}"
        yield from intervals(title, note, rows, 0.5, "Baseline", are_rates=True)
    else:
        rows = [
            Row(row.model, marked(f"{row.rating.estimate:.0f}", row), row.rating)
            for row in summary.leaderboard
            if not row.group
        ]
        yield from intervals("Ratings", _KEY, rows, None, "", are_rates=False)


def decision(decided: pb.GateDecision) -> Iterator[IntervalChart]:
    for each in decided.criteria:
        yield from (on_criterion(chart, each.criterion) for chart in decision(each))
    if decided.criteria:
        return

    def row(label: str, part: pb.GateDecision | pb.CategoryDecision) -> Row:
        # The overall row gets no label: one category can fail the gate while this line passes.
        outcome = "" if part is decided else f", {part.decision}"
        figure = f"{part.vs_baseline.estimate:.1%}{outcome}"
        raw = part.raw_rate if part.HasField("raw_rate") else None
        return Row(label, figure, part.vs_baseline, raw)

    worst_first = sorted(decided.categories, key=lambda part: part.vs_baseline.high or 1)
    rows = [row("Overall", decided), *(row(part.category, part) for part in worst_first)]
    note = (
        f"The candidate is {quoted(decided.candidate)}. Each line is the interval that was decided "
        "on. To pass, the whole line must be at or right of the dashed bar, "
        f"{decided.at_least:.1%}."
    )
    if decided.categories:
        note += f" A category fails if its line is wholly under {decided.category_at_least:.1%}."
    title = f"Chance of beating {decided.baseline}"
    yield from intervals(title, note, rows, decided.at_least, "Bar", are_rates=True)


def margins(judges: Sequence[pb.JudgeAudit]) -> Iterator[IntervalChart]:
    rows = []
    for judge in sorted(judges, key=lambda judge: -judge.favoritism_margin.estimate):
        margin = in_points(judge.favoritism_margin)
        rows.append(Row(judge.judge, f"{margin.estimate:+z.1f}, {verdict(judge)}", margin))
    title = "Margin for a judge's own family, in points"
    note = f"{_KEY} A judge whose dot is right of the dashed line is flagged."
    yield from intervals(title, note, rows, 100 * FLAG_ABOVE, "Limit", are_rates=False)


def length_curve(summary: pb.FitSummary) -> Iterator[LineChart]:
    if not (bins := summary.length_curve):
        return
    most = max(each.votes for each in bins)
    sizes = [round(2.5 + 5 * (each.votes / most) ** 0.5, 1) for each in bins]
    series = [
        Series("Raw", [(each.length_difference, each.observed) for each in bins], sizes),
        Series("Fitted", [(each.length_difference, each.fitted) for each in bins]),
    ]
    note = "Larger dots hold more votes. "
    if any(effect.control == "length" for effect in summary.effects):
        adjusted = [(each.length_difference, each.debiased) for each in bins]
        series.append(Series("Adjusted", adjusted))
        note += (
            "Where they stray from the fitted line, try another --length-shape. The adjusted line "
            "still slopes if the better models write longer answers."
        )
    else:
        note += "If they are steeper than the fitted line, add --control length."
    # It starts right of the other axis's labels, on a phone too.
    x = replace(Axis.over(each.length_difference for each in bins), start=2 * MARGIN)
    title = "How often A wins, by difference in length"
    yield LineChart(title, note, series, x, Axis(0, 1, percent), "A's length minus B's")
