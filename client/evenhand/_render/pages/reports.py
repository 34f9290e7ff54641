"""The reports on a fit, an audit and a gate: what each says, and in which order."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from evenhand._core.gate.combining import on_criterion, with_parts
from evenhand._core.text import listed
from evenhand._render.pages import charts
from evenhand._render.pages.comparing import Comparer, comparer
from evenhand._render.pages.drawing import IntervalChart
from evenhand._render.pages.page import Page, WarningGroup
from evenhand._render.tables import decisions, fit_tables
from evenhand._render.tables.biases import LengthScale, effects_table
from evenhand._render.tables.commands import Commands
from evenhand._render.tables.results import finding, headline, tables, title
from evenhand._render.tables.settings import settings_table
from evenhand._render.tables.table import TextTable
from evenhand.v1 import results_pb2 as pb


def fit_report(summary: pb.FitSummary, source: str) -> Page:
    """`source` says what was read, and when."""
    blocks = [*_fit_blocks(summary), settings_table(summary.settings)]
    about = f"{source}. {headline(summary)}."
    warnings = [on_criterion(w, fit.criterion) for fit in summary.criteria for w in fit.warnings]
    cautions = _cautions([*summary.warnings, *warnings], summary.categories)
    return Page(title(summary), about, finding(summary), _with_rows(blocks), cautions)


def _fit_blocks(summary: pb.FitSummary) -> list[Any]:
    if summary.criteria:
        return [
            fit_tables.on_criterion(block, fit.criterion)
            for fit in summary.criteria
            for block in _fit_blocks(fit)
        ]
    return [
        *_standings(summary),
        fit_tables.leaderboard(summary),
        fit_tables.across_categories(summary),
        fit_tables.anchoring(summary),
        comparer(summary),
        fit_tables.leads(summary),
        fit_tables.adjustments(summary),
        effects_table(summary.effects, LengthScale.of(summary)),
        *charts.length_curve(summary),
        fit_tables.cross_checks(summary),
    ]


def _standings(summary: pb.FitSummary) -> Iterator[IntervalChart]:
    for chart in charts.standings(summary):
        yield _with_note(chart, fit_tables.raw_rests_on_fewer_votes(summary))


def _with_note(chart: IntervalChart, raw_rests_on_fewer: bool) -> IntervalChart:
    note = " A ring rests only on votes against the baseline, and a dot on all the votes."
    has_rings = any(row.raw is not None for row in chart.rows)
    return replace(chart, note=chart.note + note) if raw_rests_on_fewer and has_rings else chart


def audit_report(summary: pb.AuditSummary, source: str) -> Page:
    blocks = [*charts.margins(summary.judges), *tables(summary), settings_table(summary.settings)]
    about = f"{source}. {headline(summary)}."
    return Page(
        title(summary), about, finding(summary), _with_rows(blocks), _cautions(summary.warnings)
    )


def gate_report(
    decision: pb.GateDecision,
    summary: pb.FitSummary | None,
    source: str,
    steps: Commands | None = None,
) -> Page:
    """With `summary`, the fit behind the decision follows it."""
    fit = fit_report(summary, source) if summary else Page("", f"{source}.")
    _, *advice = decisions.sentences(decision)
    reason = decision.reason[:1].upper() + decision.reason[1:]
    sentences = [decisions.verdict(decision), f"{reason}.", *advice]
    if summary and (decision.anytime or any(part.best_of > 1 for part in with_parts(decision))):
        why = "hold at every look" if decision.anytime else "allow for the choice of a candidate"
        sentences.append(
            f"The gate's intervals are widened to {why}. The leaderboard's 95% intervals further "
            "down are not, so do not decide on them."
        )
    if steps is None and decisions.has_losses_to_read(decision):
        sentences.append("Given the votes, evenhand losses shows the prompts that it loses.")
    # The tables of candidates and criteria are the answer, and the other tables its evidence.
    parts = decisions.parts_tables(decision)
    blocks = [
        *parts,
        *_decision_charts(decision),
        *([steps] if steps and steps.commands else []),
        *decisions.tables(decision)[len(parts) :],
        *_without_verdicts(fit.blocks, decision),
    ]
    return replace(
        fit,
        title="Release gate",
        finding=sentences,
        tone=decision.decision,
        blocks=_with_rows(blocks),
        cautions=_cautions(decision.warnings, summary.categories if summary else ()),
    )


def _decision_charts(decision: pb.GateDecision) -> Iterator[IntervalChart]:
    drawn = copy(decision)
    for each in drawn.criteria or [drawn]:
        parts: list[pb.GateDecision | pb.CategoryDecision] = [each, *each.categories]
        for part in parts if each.met_others else ():
            if part.raw_votes < fit_tables.FEWEST_RAW_VOTES:
                part.ClearField("raw_rate")
    for chart in charts.decision(drawn):
        if len(decision.candidates) > 1:
            chart = replace(chart, title=f"{chart.title}, for {decision.candidate}")
        yield _with_note(chart, any(each.met_others for each in drawn.criteria or [drawn]))


def _without_verdicts(blocks: Sequence[object], decision: pb.GateDecision) -> Iterator[object]:
    """The fit's own chart and comparisons would answer the gate's question again, less strictly."""
    answered = [fit_tables.LEADS, fit_tables.CROSS_CHECKS]
    if any(part.categories for part in with_parts(decision)):
        answered.append(fit_tables.BY_CATEGORY)
    for block in blocks:
        is_answered = isinstance(block, TextTable) and block.title.endswith(tuple(answered))
        if not (is_answered or isinstance(block, IntervalChart | Comparer)):
            yield block


def _with_rows(blocks: Iterable[object]) -> list[object]:
    return [block for block in blocks if not isinstance(block, TextTable) or block.rows]


def _cautions(
    warnings: Iterable[pb.Warning], categories: Iterable[pb.FitSummary] = ()
) -> list[WarningGroup]:
    """Each code once. Categories repeat the whole's warnings, so mostly they are only named."""
    messages: dict[str, list[str]] = {}
    for warning in warnings:
        messages.setdefault(warning.code, []).append(warning.message)
    found_in: dict[str, dict[str, str]] = {}
    for board in categories:
        for warning in board.warnings:
            found_in.setdefault(warning.code, {}).setdefault(board.category, warning.message)
    for code, by_category in found_in.items():
        if code not in messages:
            first = next(iter(by_category))
            messages[code] = [f"In {first}: {by_category.pop(first)}"]
        if by_category:
            messages[code].append(f"It also applies in {listed(by_category, 12)}.")
    return [WarningGroup(code, list(dict.fromkeys(texts))) for code, texts in messages.items()]
