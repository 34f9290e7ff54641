"""What to show of a fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from evenhand._core.gate.cross_checks import checks_of
from evenhand._core.gate.match import ALL_BUT_ROUNDING
from evenhand._core.text import counted
from evenhand._core.votes.controls import BUSY_VOTERS, JUDGES_TASTE
from evenhand._render.tables.biases import LengthScale, effects_table
from evenhand._render.tables.table import (
    ABSENT,
    TextTable,
    bounds,
    figure,
    number,
    rank_with_range,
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
LEADS, BY_CATEGORY, CROSS_CHECKS = "Head to head", "By category", "Cross-checks"
PROVISIONAL = (
    "A provisional model has only won, or only lost, against the rest, so its rating is a guess."
)
# Two rates this close are shown as one.
SAME_RATE = 0.0005
# A raw rate on fewer votes is too noisy to draw beside a figure that rests on more.
FEWEST_RAW_VOTES = 30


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
    yield adjustments(summary)
    yield effects_table(summary.effects, LengthScale.of(summary))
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
    notes = ["In brackets are the ranks that the intervals allow."]
    if by_rate := has_baseline(summary):
        columns["Beats baseline"] = [figure(row, "vs_baseline", ".1%") for row in board]
        columns["95% interval"] = [
            ABSENT if row.model == baseline else bounds(row.vs_baseline, ".1%") for row in board
        ]
        adjusted = ", with the biases removed" if controls else ""
        notes.append(f"Beats baseline is the chance of beating {baseline}{adjusted}.")
    else:
        columns["95% interval"] = [bounds(row.rating, ".0f") for row in board]
    notes.append("A lead of 100 in rating means winning 64% of the time.")
    if _has_room_for_raw(summary):
        account = _account(board, controls, without=baseline)
        if by_rate:  # Beats baseline is the adjusted rate here.
            account.pop("Adjusted", None)
        columns |= account
        notes.append(_account_note(summary, "Beats baseline" if by_rate else "Adjusted"))
    if any(row.HasField("both_bad_rate") for row in board):
        columns["Both bad"] = [with_bounds(row.both_bad_rate, ".1%") for row in board]
        notes.append(
            "Both bad is how often both answers were marked bad, among the votes that could say "
            "so. It counts as a tie."
        )
    columns["Votes"] = [number(row.votes - row.abstentions, ",") for row in board]
    if any(row.abstentions for row in board):
        notes.append("Votes leaves out abstentions.")
    if any(row.group for row in board):
        columns["Group"] = [str(row.group + 1) for row in board]
        notes.append("Models of different groups never met, and cannot be compared.")
    if any(marks := _row_notes(summary)):
        columns["Notes"] = marks
    if any(row.provisional for row in board):
        notes.append(PROVISIONAL)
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


def _has_room_for_raw(summary: pb.FitSummary) -> bool:
    """Whether a leaderboard's row can show how its raw rate becomes its adjusted one.

    With a baseline it can only if each model met nothing else. Otherwise the raw rate is against
    other opponents than Beats baseline is, and the two would not add up.
    """
    if summary.HasField("anchoring") or len(_adjusted_for(summary)) > MOST_EFFECT_COLUMNS:
        return False
    direct = _met_only_the_baseline(summary)
    return not has_baseline(summary) or all(
        row.model in direct and abs(row.win_rate - row.vs_baseline.estimate) < SAME_RATE
        for row in summary.leaderboard
        if row.rank and row.model != summary.settings.baseline
    )


def _met_only_the_baseline(summary: pb.FitSummary) -> set[str]:
    return {e.model for e in summary.gate_evidence if e.head_to_head_share > ALL_BUT_ROUNDING}


def _account(
    rows: Sequence[pb.Standing], controls: list[str], without: str | None = None
) -> dict[str, list[str]]:
    """The columns from Raw to Adjusted. All rest on a model's own votes, so they add up."""
    columns = {"Raw": [number(row.raw_win_rate, ".1%") for row in rows]}
    changes = [{move.control: move.change for move in row.adjustments} for row in rows]
    for name in controls:
        columns[f"From {name}"] = [
            number(-100 * own[name], "+z.1f") if name in own else ABSENT for own in changes
        ]
    if controls:
        columns["Adjusted"] = [number(row.win_rate, ".1%") for row in rows]
    is_shown = [row.votes > row.abstentions and row.model != without for row in rows]
    return {
        heading: [cell if shown else ABSENT for cell, shown in zip(cells, is_shown, strict=True)]
        for heading, cells in columns.items()
    }


def _account_note(summary: pb.FitSummary, result: str) -> str:
    votes = "the judges' votes on it" if summary.HasField("anchoring") else "its votes"
    note = f"Raw is the share of {votes} that it won."
    if controls := _adjusted_for(summary):
        biases = controls[0] if len(controls) == 1 else "each bias"
        note += f" {result} is Raw minus the percentage points that it gained from {biases}."
    if result == "Adjusted":
        note += f" {'Both depend' if controls else 'It depends'} on which opponents it faced."
    return note


def _adjusted_for(summary: pb.FitSummary) -> list[str]:
    """The names of the adjustments between a raw rate and an adjusted one."""
    made = {each.control for row in summary.leaderboard for each in row.adjustments}
    return removed_controls(summary) + [
        name for name in (JUDGES_TASTE, BUSY_VOTERS) if name in made
    ]


def _rank_cell(row: pb.Standing) -> str:
    return rank_with_range(row)


def raw_against_baseline(summary: pb.FitSummary) -> dict[str, float]:
    """Each model's raw rate against the baseline, unless that is of only a few of its votes."""
    direct = _met_only_the_baseline(summary)
    return {
        each.model: each.raw_head_to_head
        for each in summary.gate_evidence
        if each.model in direct or each.head_to_head_votes >= FEWEST_RAW_VOTES
    }


def raw_rests_on_fewer_votes(summary: pb.FitSummary) -> bool:
    return bool(raw_against_baseline(summary).keys() - _met_only_the_baseline(summary))


def _flags(summary: pb.FitSummary, models: Sequence[str]) -> dict[str, list[str]]:
    """A Notes column that marks the provisional and the pinned, if there are any."""
    rows = {row.model: row for row in summary.leaderboard}
    cells = [
        " ".join(flag for flag in ("provisional", "pinned") if getattr(rows[model], flag))
        for model in models
    ]
    return {"Notes": cells} if any(cells) else {}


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
        "Labels": [number(row.labels, ",") for row in rows],
        **_flags(summary, [row.model for row in rows]),
    }
    note = (
        f"{'Beats baseline' if by_rate else 'Rating'}, with 95% intervals. Anchored estimates "
        f"what people prefer, from their labels and the judges' votes together. {labels.labels:,} "
        f"of {counted(labels.pairs, 'pair')} are labelled."
    )
    if labels.HasField("label_worth"):
        note += f" With the judges' help, a label is worth {labels.label_worth:.1f} labels."
    return TextTable.of_columns(
        "Anchored to people", columns, ["Model", "Notes"], note, by_model=True
    )


def adjustments(summary: pb.FitSummary) -> TextTable:
    """What each bias adds to each win rate. It is empty if the leaderboard shows that already."""
    rows = [] if _has_room_for_raw(summary) else [row for row in summary.leaderboard if row.rank]
    anchored = {each.model: each for each in summary.anchoring.models}

    def votes(row: pb.Standing) -> str:
        if row.model in anchored:
            return figure(anchored[row.model], "judged_votes", ",")
        return number(row.votes - row.abstentions, ",")

    columns = {
        "Model": [row.model for row in rows],
        **_account(rows, _adjusted_for(summary)),
        "Votes": list(map(votes, rows)),
        **_flags(summary, [row.model for row in rows]),
    }
    title, note = "Win rates against all opponents", _account_note(summary, "Adjusted")
    return TextTable.of_columns(title, columns, ["Model", "Notes"], note, by_model=True)


def cross_checks(summary: pb.FitSummary) -> TextTable:
    """One row a model, and one column a cross-check, with the figures of a gate at 50%."""
    evidence = {each.model: each for each in summary.gate_evidence if each.readings}
    evidence.pop(summary.settings.baseline, None)
    rows = [row for row in summary.leaderboard if row.model in evidence]
    used = {reading.check for each in evidence.values() for reading in each.readings}
    names = [check.name for check in summary.cross_checks if check.name in used]
    shown = rows[: MOST_CATEGORY_CELLS // (len(names) + 1)]
    outcomes = [
        {each.outcome.name: each.outcome for each in checks_of(summary, evidence[row.model], 0.5)}
        for row in shown
    ]

    def cells(name: str) -> list[str]:
        return [figure(own.get(name, pb.CheckOutcome()), "vs_baseline", ".1%") for own in outcomes]

    columns = {
        "Model": [row.model for row in shown],
        "As fitted": [figure(row, "vs_baseline", ".1%") for row in shown],
        **{name[0].upper() + name[1:]: cells(name) for name in names},
        **_flags(summary, [row.model for row in shown]),
    }
    note = (
        "Each column estimates Beats baseline again, under another assumption or from a part of "
        "the votes. A gate passes a model only if its interval clears the bar in each."
    )
    if len(shown) < len(rows):
        note += f" Only the first {len(shown):,} models are here; --format json has all."
    return TextTable.of_columns(CROSS_CHECKS, columns, ["Model", "Notes"], note, by_model=True)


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
        "Lead": [number(gap.estimate, "z.0f") for gap in gaps],
        "95% interval": [bounds(gap, "+z.0f") for gap in gaps],
        "Verdict": list(map(verdict, summary.leads)),
    }
    note = (
        "Each model's lead in rating over the next. It is clear only where the whole interval is "
        "above 0. Among many pairs, about one in forty that are equal will look clear by chance."
    )
    settled = [row.group for row in summary.leaderboard if row.rank and not row.provisional]
    if len(gaps) < (pairs := len(settled) - len(set(settled))):
        note += f" This result has only the first {len(gaps):,} of the {pairs:,} leads."
    texts = ("Model", "Next below", "Verdict")
    return TextTable.of_columns(LEADS, columns, texts, note, plot=gaps, plot_mark=0, by_model=True)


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
            cell += ", provisional" if row.provisional else ""
            yield cell + (" !" if all_are_warned or model in warned else "")

    note = "Rank in each category's own fit, with the ranks that the intervals allow."
    if by_rate:
        note = (
            "Beats baseline in each category's own fit, with 95% intervals. ▲ is clearly above "
            "50%, and ▼ clearly below."
        )
    note += " A ! marks a figure that a warning is about."
    if any(row.provisional for board in boards for row in board.leaderboard):
        note += f" {PROVISIONAL}"
    if len(shown) < len(models):
        note += f" Only the first {len(shown):,} models are here; --format csv has all."
    header = ["Model", "Overall", *(board.category for board in summary.categories)]
    rows = list(zip(shown, *map(cells, boards), strict=True))
    return TextTable(BY_CATEGORY, header, rows, note=note, by_model=True)
