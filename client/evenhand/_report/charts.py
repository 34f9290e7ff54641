"""The report's charts, as Plotly figures."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

from evenhand._core.task_rules import FLAG_ABOVE
from evenhand._core.text import printable
from evenhand.v1 import results_pb2 as pb

BLUE, ORANGE, GREY = "#1f63b5", "#d9730d", "#8a919c"
ROW_PIXELS = 24
LONGEST_LABEL = 42
# A bound that rests on the ridge can be thousands of points away; it may run off the chart.
WIDEST_RATING_MARGIN = 400


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    figure: Any


def charts(summary: pb.FitSummary | pb.AuditSummary) -> Iterator[Chart]:
    if isinstance(summary, pb.FitSummary):
        yield from _ratings(summary.leaderboard)
        yield from _raw_and_adjusted([row for row in summary.leaderboard if row.HasField("rank")])
        yield from _length_curve(summary.length_curve)
    if isinstance(summary, pb.AuditSummary):
        yield from _margins([row for row in summary.judges if row.HasField("favoritism_margin")])
    yield from _effects(summary)


def _text(name: str) -> str:
    """Plotly reads a subset of HTML in its labels."""
    return html.escape(printable(name), quote=False)


def _figure(height: int, x_title: str, **x_axis: Any) -> Any:
    figure = go.Figure()
    figure.update_layout(
        template="none",
        height=height,
        margin={"l": 10, "r": 20, "t": 10, "b": 10},
        font={"family": "system-ui, sans-serif", "size": 13, "color": "#1c2430"},
        legend={"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top"},
        showlegend=False,
        xaxis={"title": x_title, "automargin": True, "zeroline": False, **x_axis},
        yaxis={"automargin": True, "zeroline": False},
    )
    return figure


def _row_figure(names: Sequence[str], x_title: str, **x_axis: Any) -> Any:
    """One row a name, the first on top. Rows are numbered, or Plotly would read 007 as 7."""
    half = LONGEST_LABEL // 2
    short = [n if len(n) <= LONGEST_LABEL else f"{n[:half]}…{n[-half:]}" for n in names]
    figure = _figure(100 + ROW_PIXELS * len(names), x_title, **x_axis)
    if len(names) > 25:  # A tall chart is read from the top.
        figure.update_xaxes(side="top")
    return figure.update_yaxes(
        tickvals=list(range(len(names))),
        ticktext=[f"{_text(name)} " for name in short],
        range=[len(names) - 0.4, -0.6],
        gridcolor="#f0f2f5",
    )


def _add_estimates(
    figure: Any, names: Sequence[str], found: Sequence[pb.Estimate], form: str
) -> None:
    figure.add_scatter(
        x=[e.estimate for e in found],
        y=list(range(len(found))),
        text=list(map(_text, names)),
        mode="markers",
        marker={"color": BLUE, "size": 8},
        error_x={
            "array": [e.high - e.estimate if e.HasField("high") else 0 for e in found],
            "arrayminus": [e.estimate - e.low if e.HasField("low") else 0 for e in found],
            "color": BLUE,
            "width": 3,
        },
        hovertemplate=f"%{{text}}: %{{x:{form}}}<extra></extra>",
    )


def _ratings(board: Sequence[pb.Standing]) -> Iterator[Chart]:
    groups: dict[int, list[pb.Standing]] = {}
    for row in board:
        if row.HasField("rating"):
            groups.setdefault(row.group, []).append(row)
    for group, rows in list(groups.items())[:10]:
        names, ratings = [row.model for row in rows], [row.rating for row in rows]
        ends = [
            value
            for e in ratings
            for value in (e.estimate, e.low or e.estimate, e.high or e.estimate)
        ]
        low = max(min(ends), ratings[-1].estimate - WIDEST_RATING_MARGIN)
        high = min(max(ends), ratings[0].estimate + WIDEST_RATING_MARGIN)
        figure = _row_figure(names, "Rating", range=[low - 15, high + 15])
        _add_estimates(figure, names, ratings, ".0f")
        title = f"Ratings, group {group + 1}" if len(groups) > 1 else "Ratings"
        yield Chart(title, "With the biases removed, and 95% intervals.", figure)


def _raw_and_adjusted(rows: Sequence[pb.Standing]) -> Iterator[Chart]:
    if not rows:
        return
    figure = _row_figure([row.model for row in rows], "Win rate", tickformat=".0%")
    figure.add_scatter(
        x=[rate for row in rows for rate in (row.raw_win_rate, row.win_rate, None)],
        y=[place for place in range(len(rows)) for _ in range(3)],
        mode="lines",
        line={"color": GREY, "width": 1.5},
        showlegend=False,
        hoverinfo="skip",
    )
    for name, field, colour, symbol in (
        ("Raw", "raw_win_rate", ORANGE, "diamond"),
        ("Adjusted", "win_rate", BLUE, "circle"),
    ):
        figure.add_scatter(
            name=name,
            x=[getattr(row, field) for row in rows],
            y=list(range(len(rows))),
            text=[_text(row.model) for row in rows],
            mode="markers",
            marker={"color": colour, "size": 9, "symbol": symbol},
            hovertemplate="%{text}: %{x:.1%}",
        )
    caption = (
        "Against the opponents that each model met. A long line marks a rate that bias had moved."
    )
    yield Chart("Raw and adjusted win rates", caption, figure.update_layout(showlegend=True))


def _length_curve(bins: Sequence[pb.LengthBin]) -> Iterator[Chart]:
    if not bins:
        return
    figure = _figure(400, "Length of A minus length of B")
    figure.update_layout(showlegend=True)
    figure.update_yaxes(title="A's win rate", tickformat=".0%", range=[-0.04, 1.04])
    x, most = [b.length_difference for b in bins], max(b.votes for b in bins)
    figure.add_scatter(
        name="Observed",
        x=x,
        y=[b.observed for b in bins],
        text=[f"{b.votes:,.0f} votes" for b in bins],
        mode="markers",
        marker={"color": ORANGE, "size": [5 + 13 * (b.votes / most) ** 0.5 for b in bins]},
    )
    for name, field, line in (
        ("Fitted", "fitted", {"color": GREY}),
        ("With biases removed", "debiased", {"color": BLUE, "dash": "dash"}),
    ):
        figure.add_scatter(
            name=name, x=x, y=[getattr(b, field) for b in bins], mode="lines", line=line
        )
    caption = (
        "Larger dots hold more votes. Where they stray from the fitted curve, try another length "
        "shape. Any slope left in the dashed line is that of better models writing longer answers."
    )
    yield Chart("Win rate against length difference", caption, figure)


def _margins(judges: Sequence[pb.JudgeAudit]) -> Iterator[Chart]:
    if not judges:
        return
    names = [judge.judge for judge in judges]
    figure = _row_figure(names, "Excess favouritism margin", zeroline=True, rangemode="tozero")
    _add_estimates(figure, names, [judge.favoritism_margin for judge in judges], "+.3f")
    figure.add_vline(FLAG_ABOVE, line={"color": ORANGE, "dash": "dash"})
    caption = "With 95% intervals. A judge whose estimate is right of the dashed line is flagged."
    yield Chart("Favouritism towards a judge's own family", caption, figure)


def _effects(summary: pb.FitSummary | pb.AuditSummary) -> Iterator[Chart]:
    if not summary.effects:
        return
    effects = sorted(summary.effects, key=lambda effect: effect.control)
    # Per character, a length effect would be invisible beside the others.
    per_length = isinstance(summary, pb.FitSummary) and summary.settings.length_shape == "linear"
    names, found = [], []
    for effect in effects:
        scale = 1000 if per_length and effect.control == "length" else 1
        label = "length, per 1,000" if scale > 1 else effect.control
        names.append(f"{label}: {effect.judge}" if effect.judge else label)
        found.append(pb.Estimate(**{f.name: scale * v for f, v in effect.coefficient.ListFields()}))
    figure = _row_figure(names, "Log-odds", zeroline=True, rangemode="tozero")
    _add_estimates(figure, names, found, "+.2f")
    caption = (
        "Right of zero, judges favour the longer, more formatted, first-shown or kindred answer."
    )
    yield Chart("The judges' biases", caption, figure)
