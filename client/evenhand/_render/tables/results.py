"""What to show of a result of any kind."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from evenhand._core.text import quoted
from evenhand._render.tables import arbitration_tables, audit_tables, biases, findings, fit_tables
from evenhand._render.tables.fit_tables import asked_categories
from evenhand._render.tables.left_out import left_out_sentences
from evenhand._render.tables.table import TextTable
from evenhand.v1 import results_pb2 as pb

AnySummary = pb.FitSummary | pb.AuditSummary | pb.ArbitrationSummary


class _Layout(NamedTuple):
    title: str | Callable[[Any], str]
    headline: Callable[[Any], str]
    tables: Callable[[Any], Iterable[TextTable]]
    finding: Callable[[Any], list[str]] = lambda _: []


_LAYOUTS = {
    pb.FitSummary: _Layout("Leaderboard", fit_tables.headline, fit_tables.tables, findings.of_fit),
    pb.AuditSummary: _Layout(
        audit_tables.title, audit_tables.headline, audit_tables.tables, findings.of_audit
    ),
    pb.ArbitrationSummary: _Layout(
        "Arbitration", arbitration_tables.headline, arbitration_tables.tables
    ),
}


def title(summary: AnySummary) -> str:
    name = _LAYOUTS[type(summary)].title
    return name if isinstance(name, str) else name(summary)


def headline(summary: AnySummary) -> str:
    """One line that counts the votes behind the result."""
    return _LAYOUTS[type(summary)].headline(summary)


def finding(summary: AnySummary) -> list[str]:
    """The result's conclusions as sentences, the main one first."""
    return [*_LAYOUTS[type(summary)].finding(summary), *left_out_sentences(summary)]


def tables(summary: AnySummary) -> list[TextTable]:
    """The result's tables that have any rows, the main one first."""
    return [table for table in _LAYOUTS[type(summary)].tables(summary) if table.rows]


def tables_after_finding(summary: AnySummary) -> list[TextTable]:
    """As `tables`, less one that would only repeat the finding."""
    is_said = isinstance(summary, pb.FitSummary) and findings.states_every_bias(summary)
    return [table for table in tables(summary) if not (is_said and table.title == biases.TITLE)]


def warnings(summary: AnySummary) -> list[tuple[str, str]]:
    """Each warning's code and message, those of a fit's categories included."""
    found = [(warning.code, warning.message) for warning in summary.warnings]
    for board in asked_categories(summary) if isinstance(summary, pb.FitSummary) else ():
        found += [(w.code, f"In {board.category}: {w.message}") for w in board.warnings]
    for fit in summary.criteria if isinstance(summary, pb.FitSummary) else ():
        found += [(code, f"On {quoted(fit.criterion)}: {text}") for code, text in warnings(fit)]
    return found
