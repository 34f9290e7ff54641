"""The requests that both clients send, and what they make of the answers."""

import math
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evenhand._core import versions
from evenhand._core.checks import check_choice
from evenhand._core.errors import JobCancelledError, JobFailedError, JobTimeoutError
from evenhand._core.protocol import JobState
from evenhand._core.wire import Columns, build, from_chunk, join, to_chunks
from evenhand._model.results import view
from evenhand._model.tasks import Task
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.comparisons_pb2 import VoteColumns
from evenhand.v1.jobs_pb2 import Job, JobHeader
from evenhand.v1.results_pb2 import Summary

CALL_SECONDS = 15.0
POLL_SECONDS = 10.0
States = Iterable[JobState | str]


class Submission:
    """Always has a request id, so that sending it again cannot make a second job."""

    def __init__(
        self,
        task: Task[Any],
        request_id: str | None,
        labels: Mapping[str, str] | None,
        time_limit: float | None,
    ) -> None:
        message, catalog, self._columns, checks = task._payload()
        self._header = build(
            JobHeader,
            request_id=request_id or str(uuid.uuid4()),
            labels=labels,
            task=versions.wrapped(message, self._columns, checks),
            catalog=catalog,
            time_limit_seconds=time_limit,
        )

    def messages(self) -> Iterator[pb.SubmitJobRequest]:
        chunks = to_chunks(VoteColumns, self._columns)
        yield pb.SubmitJobRequest(header=self._header, votes=next(chunks, None))
        for chunk in chunks:
            yield pb.SubmitJobRequest(votes=chunk)


class Wait:
    """A wait for one job, as a series of long polls."""

    def __init__(self, job_id: str, timeout: float | None) -> None:
        self._job_id, self._timeout = job_id, timeout
        self.deadline = math.inf if timeout is None else time.monotonic() + timeout

    def request(self) -> pb.WaitJobRequest:
        seconds = min(POLL_SECONDS, max(0.0, self.deadline - time.monotonic()))
        return pb.WaitJobRequest(
            job_id=self._job_id, timeout_seconds=seconds, include_small_result=True
        )

    def is_over(self, job: Job) -> bool:
        """Whether the job succeeded; raises if it never will, or the time is up."""
        state = JobState(job.state)
        if state == JobState.FAILED:
            message, reason = job.failure.message, job.failure.reason
            if message == versions.FIRST_WORKERS_REFUSAL:
                message, reason = str(versions.upgrade_needed("worker")), versions.UPGRADE_NEEDED
            raise JobFailedError(f"job {job.id} failed: {message}", reason)
        if state == JobState.CANCELLED:
            raise JobCancelledError(f"job {job.id} was cancelled")
        if not state.is_final:
            self.check_time(f"is still {state.name.lower()}")
        return state.is_final

    def check_time(self, situation: str) -> None:
        if time.monotonic() >= self.deadline:
            message = f"job {self._job_id} {situation} after {self._timeout:g} s; it goes on"
            raise JobTimeoutError(message) from None


class Download:
    def __init__(self, parts: Iterable[pb.ReadResultResponse] = ()) -> None:
        self._summary, self._chunks = Summary(), list[Columns]()
        for part in parts:
            self.add(part)

    def add(self, part: pb.ReadResultResponse) -> None:
        if part.HasField("summary"):
            self._summary = part.summary
        else:
            self._chunks.append(from_chunk(part.columns))

    def result(self) -> Any:
        return view(self._summary, join(self._chunks))


def job_filter(labels: Mapping[str, str] | None, states: States) -> pb.JobFilter:
    names = [str(state).upper() for state in states]
    for name in names:
        check_choice("the state", name, list(JobState.__members__))
    return build(pb.JobFilter, labels=labels, states=[JobState[name].value for name in names])
