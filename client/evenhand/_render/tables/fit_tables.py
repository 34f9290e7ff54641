"""What to show of a fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from evenhand._core.text import counted
from evenhand._core.votes.controls import BUSY_VOTERS, JUDGES_TASTE
from evenhand._render.tables.biases import LengthScale, effects_table
from evenhand._render.tables.table import (
    ABSENT,
    TextTable,
    bounds,
    figure,
    side_of,
    votes_phrase,
    with_bounds,
)
from evenhand.v1 import results_pb2 as pb


class _HasTitle(Protocol):
    @property
    def title(self) -> str: ...


Titled = TypeVar("Titled", bound=_HasTitle)
# With more controls than this, their effects on each model get a table of their own.
MOST_EFFECT_COLUMNS = 2
# A browser takes seconds to lay out more.
MOST_CATEGORY_CELLS = 20_000
# A model that these warnings name still has sound figures.
HARMLESS_CODES = ("OPTION_UNUSED", "UNBEATEN", "DISCONNECTED", "CONTROL_DROPPED", "SELF_BATTLES")


def doubts_on(summary: pb.FitSummary, *models: str) -> list[str]:
    """The codes of the warnings that cast doubt on every figure, or on those of `models`."""
    codes = [
        warning.code
        for warning in summary.warnings
        if warning.code == "DRIFT"
        or (warning.code not in HARMLESS_CODES and any(model in warning.models for model in models))
    ]
    codes += ["CONTROL_DROPPED" for t in summary.dropped_controls if t.reason == "confounded"]
    codes += [w.code for w in summary.warnings if w.code == "SELF_BATTLES" and w.controls]
    return list(dict.fromkeys(codes))


def warned_models(summary: pb.FitSummary) -> set[str]:
    return {m for w in summary.warnings if w.code not in HARMLESS_CODES for m in w.models}


def removed_controls(summary: pb.FitSummary) -> list[str]:
    return list(dict.fromkeys(effect.control for effect in summary.effects))


def headline(summary: pb.FitSummary) -> str:
    if summary.criteria:
        models, count = counted(len(summary.models), "model"), len(summary.criteria)
        return f"{votes_phrase(summary)} on {models} and {count} criteria, which are never pooled"
    removed = ", ".join(removed_controls(summary))
    biases = f"biases removed: {removed}" if summary.effects else "not adjusted"
    line = f"{votes_phrase(summary)} on {counted(len(summary.models), 'model')}; {biases}"
    if summary.HasField("anchoring"):
        line += f"; anchored to {counted(summary.anchoring.labels, 'label')}"
    return line


def tables(summary: pb.FitSummary) -> Iterator[TextTable]:
    for fit in summary.criteria:
        yield from (on_criterion(table, fit.criterion) for table in tables(fit))
    yield leaderboard(summary)
    yield anchoring(summary)
    yield effects_table(summary.effects, LengthScale.of(summary))
    yield adjustments(summary)
    yield from map(leaderboard, asked_categories(summary))


def on_criterion(block: Titled, criterion: str) -> Titled:
    """A table or a chart, with the criterion that it is about in its title."""
    return replace(block, title=f"{criterion}: {block.title}")  # type: ignore[type-var]


def asked_categories(summary: pb.FitSummary) -> Sequence[pb.FitSummary]:
    """The categories' leaderboards, unless they were only fitted in case of a gate."""
    return summary.categories if summary.settings.by_category else []


def has_baseline(summary: pb.FitSummary) -> bool:
    return any(row.HasField("vs_baseline") for row in summary.leaderboard)


def leaderboard(summary: pb.FitSummary) -> TextTable:
    board, baseline = summary.leaderboard, summary.settings.baseline
    controls = _adjusted_for(summary)
    columns = {
        "Rank": [_rank_cell(row) for row in board],
        "Model": [row.model for row in board],
        "Rating": [figure(row, "rating", ".0f") for row in board],
    }
    notes = [
        "In brackets are the ranks that the intervals allow.",
        "A lead of 100 in rating means winning 64% of the time.",
    ]

    def except_baseline(cells: Sequence[str]) -> list[str]:
        return [ABSENT if board[n].model == baseline else cell for n, cell in enumerate(cells)]

    if by_rate := has_baseline(summary):
        raw = raw_against_baseline(summary)
        columns["Beats baseline"] = [figure(row, "vs_baseline", ".1%") for row in board]
        columns["95% interval"] = except_baseline([bounds(row.vs_baseline, ".1%") for row in board])
        columns["Raw"] = [f"{raw[row.model]:.1%}" if row.model in raw else ABSENT for row in board]
        adjusted = ", with the biases removed" if controls else ""
        notes.append(
            f"Beats baseline is the chance of beating {baseline}{adjusted}. Raw is the share of "
            f"{_whose_votes(summary)} against that model that it won."
        )
    else:
        columns["95% interval"] = [bounds(row.rating, ".0f") for row in board]
        if controls:
            columns["Adjusted"] = [f"{row.win_rate:.1%}" for row in board]
        columns["Raw"] = [f"{row.raw_win_rate:.1%}" for row in board]
        adjusted = ", and Adjusted is that with the biases removed" if controls else ""
        notes.append(
            f"Raw is the share of {_whose_votes(summary)} that it won{adjusted}. It depends on "
            "whom it met."
        )
    if 0 < len(controls) <= MOST_EFFECT_COLUMNS:
        for heading, cells in _adjustment_columns(board, controls).items():
            columns[heading] = except_baseline(cells)
        notes.append(f"From {controls[0]} is how many points of win rate that bias had given it.")
    if any(row.HasField("both_bad_rate") for row in board):
        columns["Both bad"] = [with_bounds(row.both_bad_rate, ".1%") for row in board]
        notes.append("Both bad, which counts as a tie, is a share of the votes that record it.")
    columns["Votes"] = [f"{row.votes:,}" for row in board]
    if any(row.group for row in board):
        columns["Group"] = [str(row.group + 1) for row in board]
        notes.append("Models of different groups never met, and cannot be compared.")
    if any(marks := _row_notes(summary)):
        columns["Notes"] = marks
    if any(row.provisional for row in board):
        notes.append("A provisional model has only won, or only lost, against the rest.")
    if any(row.pinned for row in board):
        notes.append("A pinned model keeps its figures from an earlier result.")

    is_category = summary.HasField("category")
    return TextTable.of_columns(
        f"Leaderboard: {summary.category}" if is_category else "Leaderboard",
        columns,
        ("Rank", "Model", "Notes"),
        "" if is_category else " ".join(notes),
        plot=[row.vs_baseline if by_rate else row.rating for row in board],
        plot_mark=0.5 if by_rate else None,
        by_model=True,
    )


def _whose_votes(summary: pb.FitSummary) -> str:
    return "the judges' votes on it" if summary.HasField("anchoring") else "its votes"


def _adjusted_for(summary: pb.FitSummary) -> list[str]:
    """The names of the adjustments between a raw rate and an adjusted one."""
    made = {each.control for row in summary.leaderboard for each in row.adjustments}
    return removed_controls(summary) + [
        name for name in (JUDGES_TASTE, BUSY_VOTERS) if name in made
    ]


def _rank_cell(row: pb.Standing) -> str:
    rank = figure(row, "rank", "d")
    return rank if row.rank_best == row.rank_worst else f"{rank} ({row.rank_best}–{row.rank_worst})"


def raw_against_baseline(summary: pb.FitSummary) -> dict[str, float]:
    return {
        e.model: e.raw_head_to_head for e in summary.gate_evidence if e.HasField("raw_head_to_head")
    }


def _adjustment_columns(board: Sequence[pb.Standing], controls: list[str]) -> dict[str, list[str]]:
    changes = [{move.control: move.change for move in row.adjustments} for row in board]
    return {
        f"From {name}": [f"{-100 * own[name]:+z.1f}" if name in own else ABSENT for own in changes]
        for name in controls
    }


def _row_notes(summary: pb.FitSummary) -> list[str]:
    """Each row's Notes cell: its flags, and the codes of the warnings that name its model."""
    codes = defaultdict[str, dict[str, None]](dict)
    for warning in summary.warnings:
        for model in warning.models:
            codes[model][warning.code] = None
    marks = []
    for row in summary.leaderboard:
        is_baseline = row.model == summary.settings.baseline
        flags = {"baseline": is_baseline, "provisional": row.provisional, "pinned": row.pinned}
        marks.append(" ".join([*filter(flags.get, flags), *codes[row.model]]))
    return marks


def anchoring(summary: pb.FitSummary) -> TextTable:
    labels, by_rate = summary.anchoring, summary.settings.HasField("baseline")
    form = ".1%" if by_rate else ".0f"
    rows = [row for row in labels.models if row.model != summary.settings.baseline]
    columns = {
        "Model": [row.model for row in rows],
        "Judges alone": [with_bounds(row.judges, form) for row in rows],
        "People alone": [with_bounds(row.people, form) for row in rows],
        "Anchored": [with_bounds(row.anchored, form) for row in rows],
        "Labels": [f"{row.labels:,}" for row in rows],
    }
    note = (
        f"{'Beats baseline' if by_rate else 'Rating'}, with 95% intervals. Anchored uses the "
        f"judges to stretch people's labels. {labels.labels:,} of "
        f"{counted(labels.pairs, 'pair')} are labelled."
    )
    if labels.HasField("label_worth"):
        note += f" With the judges' help, a label is worth {labels.label_worth:.1f} labels."
    return TextTable.of_columns("Anchored to people", columns, ["Model"], note, by_model=True)


def adjustments(summary: pb.FitSummary) -> TextTable:
    """What each bias adds to each win rate. It is empty if the leaderboard shows that already."""
    controls, baseline = _adjusted_for(summary), summary.settings.baseline
    rows = [row for row in summary.leaderboard if row.rank and row.model != baseline]
    direct = {each.model for each in summary.gate_evidence if each.head_to_head_share > 0.999}
    is_shown = not has_baseline(summary) or all(row.model in direct for row in rows)
    if is_shown and len(controls) <= MOST_EFFECT_COLUMNS:
        rows = []
    columns = {
        "Model": [row.model for row in rows],
        "Raw": [f"{row.raw_win_rate:.1%}" for row in rows],
        **_adjustment_columns(rows, controls),
    }
    votes = _whose_votes(summary)
    note = f"Raw is the share of all {votes} that it won. It depends on whom it met."
    if controls:
        columns["Adjusted"] = [f"{row.win_rate:.1%}" for row in rows]
        note += " Adjusted is what is left without the points that it had from each bias."
    title = "Win rates against all opponents"
    return TextTable.of_columns(title, columns, ["Model"], note, by_model=True)


def leads(summary: pb.FitSummary) -> TextTable:
    def verdict(lead: pb.Lead) -> str:
        if side_of(lead.points, 0) <= 0:
            return "too close to call"
        is_doubted = doubts_on(summary, lead.model, lead.over)
        return "ahead, but see the warnings" if is_doubted else "clearly ahead"

    gaps = [lead.points for lead in summary.leads]
    columns = {
        "Model": [lead.model for lead in summary.leads],
        "Next below": [lead.over for lead in summary.leads],
        "Lead": [f"{gap.estimate:z.0f}" for gap in gaps],
        "95% interval": [bounds(gap, "+z.0f") for gap in gaps],
        "Verdict": list(map(verdict, summary.leads)),
    }
    note = (
        "Each model's lead in rating over the next. It is clear only where the whole interval is "
        "above 0. Among many pairs, about one in forty that are equal will look clear by chance."
    )
    texts = ("Model", "Next below", "Verdict")
    return TextTable.of_columns(
        "Head to head", columns, texts, note, plot=gaps, plot_mark=0, by_model=True
    )


def across_categories(summary: pb.FitSummary) -> TextTable:
    """One row a model, and one column a category."""
    boards, by_rate = [summary, *summary.categories], has_baseline(summary)
    models = [row.model for row in summary.leaderboard if row.model != summary.settings.baseline]
    shown = models[: MOST_CATEGORY_CELLS // len(boards)] if summary.categories else []

    def cells(board: pb.FitSummary) -> Iterator[str]:
        rows = {row.model: row for row in board.leaderboard}
        warned = {model for warning in board.warnings for model in warning.models}
        all_are_warned = bool(doubts_on(board, summary.settings.baseline))
        for model in shown:
            row = rows.get(model, pb.Standing())
            if by_rate:
                arrow = ("", " ▲", " ▼")[side_of(row.vs_baseline, 0.5)]
                cell = with_bounds(row.vs_baseline, ".0%") + arrow
            else:
                cell = _rank_cell(row) + (
                    f", group {row.group + 1}" if row.group and row.rank else ""
                )
            yield cell + (" !" if all_are_warned or model in warned else "")

    note = "Rank in each category's own fit, with the ranks that the intervals allow."
    if by_rate:
        note = (
            "Beats baseline in each category's own fit, with 95% intervals. ▲ is clearly above "
            "50%, and ▼ clearly below."
        )
    note += " A ! marks a figure that a warning is about."
    if len(shown) < len(models):
        note += f" Only the first {len(shown):,} models are here; --format csv has all."
    header = ["Model", "Overall", *(board.category for board in summary.categories)]
    rows = list(zip(shown, *map(cells, boards), strict=True))
    return TextTable("By category", header, rows, note=note, by_model=True)
