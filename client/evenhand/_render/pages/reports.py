"""The reports on a fit, an audit and a gate: what each says, and in which order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from evenhand._core.gate.combining import on_criterion
from evenhand._core.text import listed, quoted
from evenhand._render.pages import charts
from evenhand._render.pages.comparing import Comparer, comparer
from evenhand._render.pages.drawing import IntervalChart
from evenhand._render.pages.page import Page, WarningGroup
from evenhand._render.tables import decisions, fit_tables
from evenhand._render.tables.biases import LengthScale, effects_table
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
        *charts.standings(summary),
        fit_tables.leaderboard(summary),
        fit_tables.across_categories(summary),
        fit_tables.anchoring(summary),
        comparer(summary),
        fit_tables.leads(summary),
        effects_table(summary.effects, LengthScale.of(summary)),
        *charts.length_curve(summary),
        fit_tables.adjustments(summary),
    ]


def audit_report(summary: pb.AuditSummary, source: str) -> Page:
    blocks = [*charts.margins(summary.judges), *tables(summary), settings_table(summary.settings)]
    about = f"{source}. {headline(summary)}."
    return Page(
        title(summary), about, finding(summary), _with_rows(blocks), _cautions(summary.warnings)
    )


def gate_report(decision: pb.GateDecision, summary: pb.FitSummary | None, source: str) -> Page:
    """With `summary`, the fit behind the decision follows it."""
    fit = fit_report(summary, source) if summary else Page("", f"{source}.")
    candidate, baseline = quoted(decision.candidate), quoted(decision.baseline)
    verdict = {
        "pass": f"PASS: {candidate} clears the bar against {baseline}.",
        "fail": f"FAIL: {candidate} falls short against {baseline}.",
    }.get(decision.decision, f"INCONCLUSIVE: these votes do not clear {candidate}.")
    _, *advice = decisions.sentences(decision)
    sentences = [verdict, f"{decision.reason}.", *advice]
    if decision.allowed:
        sentences.append(f"Waived: {', '.join(decision.allowed)}.")
    if decision.anytime:
        sentences.append(
            "An anytime interval is wider than a 95% one, so as to hold at every look. The 95% "
            "intervals further down hold for one look only, so do not decide on them."
        )
    if decision.decision != "pass":
        sentences.append("To read the prompts that it loses, run evenhand losses.")
    return replace(
        fit,
        title="Release gate",
        finding=sentences,
        tone=decision.decision,
        blocks=_with_rows(
            [
                *charts.decision(decision),
                *decisions.tables(decision),
                *_without_verdicts(fit.blocks),
            ]
        ),
        cautions=_cautions(decision.warnings, summary.categories if summary else ()),
    )


def _without_verdicts(blocks: Sequence[object]) -> Iterator[object]:
    """The fit's own chart and comparisons would answer the gate's question again, less strictly."""
    for block in blocks:
        is_leads = isinstance(block, TextTable) and "Verdict" in block.header
        if not (is_leads or isinstance(block, IntervalChart | Comparer)):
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
