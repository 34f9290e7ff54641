"""The reports on a fit, an audit and a gate: what each says, and in which order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from evenhand._core.text import listed, quoted
from evenhand._report import charts, decisions, fit_sheets
from evenhand._report.biases import Scale, effects_sheet
from evenhand._report.comparing import Comparer, comparer
from evenhand._report.drawing import IntervalChart
from evenhand._report.page import Caution, Page
from evenhand._report.settings import settings_sheet
from evenhand._report.sheet import Sheet
from evenhand._report.sheets import finding, headline, sheets, title
from evenhand.v1 import results_pb2 as pb


def fit_report(summary: pb.FitSummary, source: str) -> Page:
    """`source` says what was read, and when."""
    blocks = [
        *charts.standings(summary),
        fit_sheets.leaderboard(summary),
        fit_sheets.across_categories(summary),
        fit_sheets.anchoring(summary),
        comparer(summary),
        fit_sheets.leads(summary),
        effects_sheet(summary.effects, Scale.of(summary)),
        *charts.length_curve(summary),
        fit_sheets.adjustments(summary),
        settings_sheet(summary.settings),
    ]
    about = f"{source}. {headline(summary)}."
    cautions = _cautions(summary.warnings, summary.categories)
    return Page(title(summary), about, finding(summary), _with_rows(blocks), cautions)


def audit_report(summary: pb.AuditSummary, source: str) -> Page:
    blocks = [*charts.margins(summary.judges), *sheets(summary), settings_sheet(summary.settings)]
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
    by_category = replace(decisions.category_sheet(decision), title="The gate in each category")
    return replace(
        fit,
        title="Release gate",
        finding=sentences,
        tone=decision.decision,
        blocks=_with_rows(
            [*charts.decision(decision), by_category, *_without_verdicts(fit.blocks)]
        ),
        cautions=_cautions(decision.warnings, summary.categories if summary else ()),
    )


def _without_verdicts(blocks: Sequence[object]) -> Iterator[object]:
    """The fit's own chart and comparisons would answer the gate's question again, less strictly."""
    for block in blocks:
        is_leads = isinstance(block, Sheet) and "Verdict" in block.header
        if not (is_leads or isinstance(block, IntervalChart | Comparer)):
            yield block


def _with_rows(blocks: Iterable[object]) -> list[object]:
    return [block for block in blocks if not isinstance(block, Sheet) or block.rows]


def _cautions(
    warnings: Iterable[pb.Warning], categories: Iterable[pb.FitSummary] = ()
) -> list[Caution]:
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
    return [Caution(code, list(dict.fromkeys(texts))) for code, texts in messages.items()]
