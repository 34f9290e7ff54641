"""What to show of a fit."""

from collections.abc import Iterator, Sequence
from typing import Literal

from evenhand._core.controls import LENGTH_SHAPES, control
from evenhand._core.text import counted
from evenhand._report.sheet import ABSENT, Sheet, bounds, figure, votes_phrase
from evenhand.v1 import results_pb2 as pb


def headline(summary: pb.FitSummary) -> str:
    removed = ", ".join(dict.fromkeys(effect.control for effect in summary.effects))
    models = counted(len(summary.models), "model")
    line = f"{votes_phrase(summary)} on {models}; biases removed: {removed or 'none'}"
    if summary.HasField("anchoring"):
        line += f"; anchored to {counted(summary.anchoring.labels, 'label')}"
    return line


def sheets(summary: pb.FitSummary) -> Iterator[Sheet]:
    yield _leaderboard(summary)
    yield _anchoring(summary)
    yield effects_sheet(summary.effects, summary.settings.length_shape)
    yield _adjustments(summary)
    yield from map(_leaderboard, summary.categories)


def _leaderboard(summary: pb.FitSummary) -> Sheet:
    board = summary.leaderboard

    def place(row: pb.Standing) -> str:
        rank = figure(row, "rank", "d")
        if row.rank_best == row.rank_worst:
            return rank
        return f"{rank} ({row.rank_best}–{row.rank_worst})"

    columns = {
        "Rank": [place(row) for row in board],
        "Model": [row.model for row in board],
        "Rating": [figure(row, "rating", ".0f") for row in board],
    }
    note = "Win is with the biases removed and Raw without; both depend on whom a model met."
    if any(row.HasField("vs_baseline") for row in board):
        columns["Vs base"] = [figure(row, "vs_baseline", ".1%") for row in board]
        columns["95% interval"] = [
            bounds(row.vs_baseline, ".1%").replace("% to ", "–") for row in board
        ]
        note = f"Vs base is the debiased chance of beating {summary.settings.baseline}. {note}"
    else:
        columns["95% interval"] = [bounds(row.rating, ".0f") for row in board]
    columns["Win"] = [f"{row.win_rate:.1%}" for row in board]
    columns["Raw"] = [f"{row.raw_win_rate:.1%}" for row in board]
    columns["Votes"] = [f"{row.votes:,}" for row in board]
    if any(row.group for row in board):
        columns["Group"] = [str(row.group + 1) for row in board]
    if any(row.provisional or row.pinned for row in board):
        columns[""] = [
            "provisional" if r.provisional else "pinned" if r.pinned else "" for r in board
        ]
    if any(row.provisional for row in board):
        note += " A provisional model has only won, or only lost, against the rest."
    title = f"Leaderboard: {summary.category}" if summary.HasField("category") else "Leaderboard"
    note = "" if summary.HasField("category") else note
    return Sheet.of_columns(title, columns, ("Rank", "Model", ""), note)


def _anchoring(summary: pb.FitSummary) -> Sheet:
    anchoring, has_baseline = summary.anchoring, summary.settings.HasField("baseline")
    form = ".1%" if has_baseline else ".0f"

    def cell(row: pb.AnchoredModel, name: Literal["judges", "people", "anchored"]) -> str:
        if not row.HasField(name):
            return ABSENT
        return f"{figure(row, name, form)} ({bounds(getattr(row, name), form)})"

    rows = [row for row in anchoring.models if row.model != summary.settings.baseline]
    columns = {
        "Model": [row.model for row in rows],
        "Judges alone": [cell(row, "judges") for row in rows],
        "People alone": [cell(row, "people") for row in rows],
        "Anchored": [cell(row, "anchored") for row in rows],
        "Labels": [f"{row.labels:,}" for row in rows],
    }
    note = (
        f"{'Vs base' if has_baseline else 'Ratings'}, with 95% intervals. "
        f"{anchoring.labels:,} of {counted(anchoring.pairs, 'pair')} are labelled."
    )
    if anchoring.HasField("label_worth"):
        note += f" With the judges' help, a label is worth {anchoring.label_worth:.1f} labels."
    return Sheet.of_columns("Anchored to people", columns, ["Model"], note)


def effects_sheet(effects: Sequence[pb.Effect], length_shape: str) -> Sheet:
    def unit(name: str) -> str:
        return LENGTH_SHAPES.get(length_shape, "") if name == "length" else control(name).unit

    columns = {}
    if any(effect.judge for effect in effects):
        effects = sorted(effects, key=lambda effect: effect.control)
        columns["Judge"] = [effect.judge for effect in effects]
    columns["Bias"] = [effect.control for effect in effects]
    columns["Log-odds"] = [f"{effect.coefficient.estimate:+.3g}" for effect in effects]
    columns["95% interval"] = [bounds(effect.coefficient, "+.3g") for effect in effects]
    columns[""] = [unit(effect.control) for effect in effects]
    is_shrunk = any(effect.shrunk for effect in effects)
    note = "Prompt effects shrink these towards zero." if is_shrunk else ""
    return Sheet.of_columns("Biases", columns, ("Judge", "Bias", ""), note)


def _adjustments(summary: pb.FitSummary) -> Sheet:
    """With one control, Win minus Raw already says it all."""
    moved = [row for row in summary.leaderboard if len(row.adjustments) > 1]
    controls = [move.control for row in moved[:1] for move in row.adjustments]
    rows = [
        [
            row.model,
            f"{row.raw_win_rate:.1%}",
            *(f"{100 * move.change:+z.1f}" for move in row.adjustments),
            f"{row.win_rate:.1%}",
        ]
        for row in moved
    ]
    return Sheet("From raw to adjusted, in points", ["Model", "Raw", *controls, "Win"], rows)
