"""Typed views of a job's state and of its events."""

from collections.abc import Mapping
from dataclasses import dataclass

from evenhand._api.notebooks import ShownAsTable
from evenhand._core.wire.protocol import JobState
from evenhand.v1 import jobs_pb2
from evenhand.v1.results_pb2 import ArbitrationSummary, AuditSummary, FitSummary


@dataclass(frozen=True)
class JobStatus(ShownAsTable):
    """A job at one moment. `message` has the rest: times, attempts, progress and failure."""

    message: jobs_pb2.Job

    @property
    def id(self) -> str:
        return self.message.id

    @property
    def state(self) -> JobState:
        return JobState(self.message.state)

    @property
    def labels(self) -> Mapping[str, str]:
        return dict(self.message.labels)


@dataclass(frozen=True)
class Event(ShownAsTable):
    """A change of state, or progress. Resume a watch after its `cursor`."""

    message: jobs_pb2.JobEvent

    @property
    def cursor(self) -> str:
        return self.message.cursor

    @property
    def job(self) -> JobStatus:
        return JobStatus(self.message.job)

    @property
    def job_id(self) -> str:
        return self.job.id

    @property
    def state(self) -> JobState:
        return self.job.state

    @property
    def summary(self) -> FitSummary | AuditSummary | ArbitrationSummary | None:
        """The result's summary, on success, unless it is over 256 KiB."""
        kind = self.message.summary.WhichOneof("kind")
        return getattr(self.message.summary, kind) if kind else None
