"""Leaderboards from LLM-judge votes, with the judges' biases measured and removed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand._client.asynchronous import AsyncClient, AsyncJob
    from evenhand._client.blocking import Client, Job
    from evenhand._client.status import BEGINNING, Event, JobState, JobStatus
    from evenhand._comparisons import Comparisons
    from evenhand._embedded import run_local
    from evenhand._errors import (
        EvenhandError,
        InputError,
        JobCancelledError,
        JobFailedError,
        JobTimeoutError,
        MissingDependencyError,
        NotFoundError,
        ServiceError,
        UnavailableError,
    )
    from evenhand._gate import gate
    from evenhand._judges.judge import Judge
    from evenhand._judges.panel import Panel
    from evenhand._readers.votes import read
    from evenhand._report.page import write_report
    from evenhand._results import ArbitrationResult, AuditResult, Ballot, FitResult, Verdict
    from evenhand._tasks import Arbitrate, Audit, Fit

__all__ = [
    "BEGINNING",
    "Arbitrate",
    "ArbitrationResult",
    "AsyncClient",
    "AsyncJob",
    "Audit",
    "AuditResult",
    "Ballot",
    "Client",
    "Comparisons",
    "EvenhandError",
    "Event",
    "Fit",
    "FitResult",
    "InputError",
    "Job",
    "JobCancelledError",
    "JobFailedError",
    "JobState",
    "JobStatus",
    "JobTimeoutError",
    "Judge",
    "MissingDependencyError",
    "NotFoundError",
    "Panel",
    "ServiceError",
    "UnavailableError",
    "Verdict",
    "gate",
    "read",
    "run_local",
    "write_report",
]

# Loaded on first use, so that a name costs only the imports that it needs.
_MODULES = {
    "_errors": [name for name in __all__ if name.endswith("Error")],
    "_client.asynchronous": ["AsyncClient", "AsyncJob"],
    "_client.blocking": ["Client", "Job"],
    "_client.status": ["BEGINNING", "Event", "JobState", "JobStatus"],
    "_comparisons": ["Comparisons"],
    "_embedded": ["run_local"],
    "_gate": ["gate"],
    "_judges.judge": ["Judge"],
    "_judges.panel": ["Panel"],
    "_readers.votes": ["read"],
    "_report.page": ["write_report"],
    "_results": ["ArbitrationResult", "AuditResult", "Ballot", "FitResult", "Verdict"],
    "_tasks": ["Arbitrate", "Audit", "Fit"],
}

if not TYPE_CHECKING:  # Hidden, or a type checker would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
