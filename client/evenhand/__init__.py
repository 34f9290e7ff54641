"""Leaderboards from LLM-judge votes, with the judges' biases measured and removed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand._client.asynchronous.board import AsyncBoard
    from evenhand._client.asynchronous.client import AsyncClient
    from evenhand._client.asynchronous.job import AsyncJob
    from evenhand._client.blocking.board import Board
    from evenhand._client.blocking.client import Client
    from evenhand._client.blocking.job import Job
    from evenhand._client.status import Event, JobStatus
    from evenhand._core.errors import (
        EvenhandError,
        GateError,
        InputError,
        JobCancelledError,
        JobFailedError,
        JobTimeoutError,
        MissingDependencyError,
        NotFoundError,
        ServiceError,
        UnavailableError,
    )
    from evenhand._core.protocol import BEGINNING, JobState
    from evenhand._embedded import open_board, run_local
    from evenhand._judges.judge import Judge
    from evenhand._judges.panel import Panel
    from evenhand._model.comparisons import Comparisons
    from evenhand._model.decisions import Decision
    from evenhand._model.gate import gate
    from evenhand._model.losses import Losses, losses
    from evenhand._model.reading import read
    from evenhand._model.reporting import write_report
    from evenhand._model.results import ArbitrationResult, AuditResult, FitResult
    from evenhand._model.tasks import Arbitrate, Audit, Fit
    from evenhand._model.verdicts import Ballot, Verdict

__all__ = [
    "BEGINNING",
    "Arbitrate",
    "ArbitrationResult",
    "AsyncBoard",
    "AsyncClient",
    "AsyncJob",
    "Audit",
    "AuditResult",
    "Ballot",
    "Board",
    "Client",
    "Comparisons",
    "Decision",
    "EvenhandError",
    "Event",
    "Fit",
    "FitResult",
    "GateError",
    "InputError",
    "Job",
    "JobCancelledError",
    "JobFailedError",
    "JobState",
    "JobStatus",
    "JobTimeoutError",
    "Judge",
    "Losses",
    "MissingDependencyError",
    "NotFoundError",
    "Panel",
    "ServiceError",
    "UnavailableError",
    "Verdict",
    "gate",
    "losses",
    "open_board",
    "read",
    "run_local",
    "write_report",
]

# Loaded on first use, so that a name costs only the imports that it needs.
_MODULES = {
    "_client.asynchronous.board": ["AsyncBoard"],
    "_client.asynchronous.client": ["AsyncClient"],
    "_client.asynchronous.job": ["AsyncJob"],
    "_client.blocking.board": ["Board"],
    "_client.blocking.client": ["Client"],
    "_client.blocking.job": ["Job"],
    "_client.status": ["Event", "JobStatus"],
    "_core.errors": [name for name in __all__ if name.endswith("Error")],
    "_core.protocol": ["BEGINNING", "JobState"],
    "_embedded": ["open_board", "run_local"],
    "_judges.judge": ["Judge"],
    "_judges.panel": ["Panel"],
    "_model.comparisons": ["Comparisons"],
    "_model.decisions": ["Decision"],
    "_model.gate": ["gate"],
    "_model.losses": ["Losses", "losses"],
    "_model.reading": ["read"],
    "_model.reporting": ["write_report"],
    "_model.results": ["ArbitrationResult", "AuditResult", "FitResult"],
    "_model.tasks": ["Arbitrate", "Audit", "Fit"],
    "_model.verdicts": ["Ballot", "Verdict"],
}

if not TYPE_CHECKING:  # Hidden, or a type checker would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
