"""Leaderboards from LLM-judge votes, with the judges' biases measured and removed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand._api.comparisons import Comparisons
    from evenhand._api.decisions import Decision
    from evenhand._api.gate import gate
    from evenhand._api.losses import Losses, losses
    from evenhand._api.reading import read
    from evenhand._api.reporting import write_report
    from evenhand._api.results import ArbitrationResult, AuditResult, FitResult
    from evenhand._api.tasks import Arbitrate, Audit, Fit
    from evenhand._api.verdicts import Ballot, Verdict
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
    from evenhand._core.gate.codes import Code
    from evenhand._core.wire.protocol import BEGINNING, JobState
    from evenhand._embedded import open_board, run_local
    from evenhand._judges.judging import Panel
    from evenhand._judges.panel.judge import Judge
    from evenhand._policy.policy import Policy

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
    "Code",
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
    "Policy",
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
    "_core.wire.protocol": ["BEGINNING", "JobState"],
    "_embedded": ["open_board", "run_local"],
    "_judges.panel.judge": ["Judge"],
    "_judges.judging": ["Panel"],
    "_policy.policy": ["Policy"],
    "_core.gate.codes": ["Code"],
    "_api.comparisons": ["Comparisons"],
    "_api.decisions": ["Decision"],
    "_api.gate": ["gate"],
    "_api.losses": ["Losses", "losses"],
    "_api.reading": ["read"],
    "_api.reporting": ["write_report"],
    "_api.results": ["ArbitrationResult", "AuditResult", "FitResult"],
    "_api.tasks": ["Arbitrate", "Audit", "Fit"],
    "_api.verdicts": ["Ballot", "Verdict"],
}

if not TYPE_CHECKING:  # Hidden, or a type checker would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
