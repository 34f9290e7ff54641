"""`write_report`: from a result to a page."""

from os import PathLike

from evenhand._core.errors import InputError
from evenhand._model.results import AuditResult, FitResult
from evenhand._report.page import write_page


def write_report(result: FitResult | AuditResult, path: str | PathLike[str]) -> None:
    """Write one self-contained HTML page."""
    if not isinstance(result, FitResult | AuditResult):
        raise InputError("a report needs the result of a Fit or an Audit")
    write_page(result.summary, path)
