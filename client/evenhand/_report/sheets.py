"""What to show of a result of any kind."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from evenhand._report import arbitration_sheets, audit_sheets, findings, fit_sheets
from evenhand._report.sheet import Sheet
from evenhand.v1 import results_pb2 as pb

AnySummary = pb.FitSummary | pb.AuditSummary | pb.ArbitrationSummary


class _Layout(NamedTuple):
    title: str
    headline: Callable[[Any], str]
    sheets: Callable[[Any], Iterable[Sheet]]
    finding: Callable[[Any], list[str]] = lambda _: []


_LAYOUTS = {
    pb.FitSummary: _Layout("Leaderboard", fit_sheets.headline, fit_sheets.sheets, findings.of_fit),
    pb.AuditSummary: _Layout(
        "Audit of the judges", audit_sheets.headline, audit_sheets.sheets, findings.of_audit
    ),
    pb.ArbitrationSummary: _Layout(
        "Arbitration", arbitration_sheets.headline, arbitration_sheets.sheets
    ),
}


def title(summary: AnySummary) -> str:
    return _LAYOUTS[type(summary)].title


def headline(summary: AnySummary) -> str:
    """One line on what went in."""
    return _LAYOUTS[type(summary)].headline(summary)


def finding(summary: AnySummary) -> list[str]:
    """What it comes to, in sentences, the main one first."""
    return _LAYOUTS[type(summary)].finding(summary)


def sheets(summary: AnySummary) -> list[Sheet]:
    """The result's tables that have any rows, the main one first."""
    return [sheet for sheet in _LAYOUTS[type(summary)].sheets(summary) if sheet.rows]


def warnings(summary: AnySummary) -> list[tuple[str, str]]:
    """Each warning's code and message, those of a fit's categories included."""
    found = [(warning.code, warning.message) for warning in summary.warnings]
    for board in summary.categories if isinstance(summary, pb.FitSummary) else ():
        found += [(w.code, f"In {board.category}: {w.message}") for w in board.warnings]
    return found
