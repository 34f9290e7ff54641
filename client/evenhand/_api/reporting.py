"""`write_report`: from a result to a page."""

from datetime import date
from os import PathLike

from evenhand._api.decisions import Decision
from evenhand._api.results import AuditResult, FitResult
from evenhand._core.errors import InputError
from evenhand._files.write.destinations import replacing
from evenhand._render.loss_cases import LossList, losses_report
from evenhand._render.pages import reports
from evenhand._render.pages.page import Page, as_html
from evenhand.v1.results_pb2 import GateDecision


def write_report(
    result: FitResult | AuditResult | Decision | GateDecision | LossList,
    path: str | PathLike[str],
    *,
    name: str | None = None,
    decision: Decision | GateDecision | None = None,
) -> None:
    """Writes a report as one self-contained HTML page.

    Args:
        result: The result of a `Fit` or an `Audit`, a `Decision`, or `Losses`.
        path: The file to write. Any earlier one is replaced.
        name: What the votes are, shown under the title.
        decision: The gate's decision on that fit, for the page to open with.

    Raises:
        InputError: `result` is of another kind, or the file cannot be written.
    """
    source = dated(name)
    result = result.message if isinstance(result, Decision) else result
    decision = decision.message if isinstance(decision, Decision) else decision
    if decision is not None:
        if not (isinstance(result, FitResult) and isinstance(decision, GateDecision)):
            raise InputError("decision goes with the result of a Fit, and comes from its gate")
        page = reports.gate_report(decision, result.summary, source)
    elif isinstance(result, GateDecision):
        page = reports.gate_report(result, None, source)
    elif isinstance(result, FitResult):
        page = reports.fit_report(result.summary, source)
    elif isinstance(result, AuditResult):
        page = reports.audit_report(result.summary, source)
    elif isinstance(result, LossList):
        page = losses_report(result, source)
    else:
        raise InputError("a report needs the result of a Fit or an Audit, a decision, or losses")
    save(page, path)


def dated(name: str | None) -> str:
    return f"{name}, {date.today()}" if name else str(date.today())


def save(page: Page, path: str | PathLike[str]) -> None:
    with replacing(path) as draft:
        draft.write_text(as_html(page), "utf-8", errors="replace", newline="")
