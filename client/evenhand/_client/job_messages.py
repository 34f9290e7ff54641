"""Builds the requests about jobs, and reads their responses."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from evenhand._api.results import view
from evenhand._api.tasks import Audit, Task, check_is_task
from evenhand._core.checks import check_choice
from evenhand._core.errors import InputError, JobCancelledError, JobFailedError
from evenhand._core.tasks.payload import name_voters
from evenhand._core.votes.packing import job_messages
from evenhand._core.wire.chunks import build, join
from evenhand._core.wire.coding import result_columns
from evenhand._core.wire.protocol import JobState, check_job_device
from evenhand._core.wire.versions import versioned
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.jobs_pb2 import Job, JobHeader
from evenhand.v1.results_pb2 import Summary

States = Iterable[JobState | str]


def submission(
    task: Task[Any],
    request_id: str | None,
    labels: Mapping[str, str] | None,
    time_limit: float | None,
    device: str,
) -> Callable[[], Iterator[pb.SubmitJobRequest]]:
    """A task's upload. It always has a request id, so sending it again makes no second job."""
    check_is_task(task)
    check_job_device(device)
    message, catalog, columns = task._payload()
    header = build(
        JobHeader,
        request_id=request_id or str(uuid.uuid4()),
        labels=labels,
        task=versioned(message),
        catalog=catalog,
        time_limit_seconds=time_limit,
        device="" if device == "auto" else device,
    )
    return lambda: job_messages(header, columns)


def has_succeeded(job: Job) -> bool:
    """False while the job may still succeed. Raises if it never will."""
    if job.state == JobState.FAILED.value:
        raise JobFailedError(f"job {job.id} failed: {job.failure.message}", job.failure.reason)
    if job.state == JobState.CANCELLED.value:
        raise JobCancelledError(f"job {job.id} was cancelled")
    return job.state == JobState.SUCCEEDED.value


def names_kept(task: Task[Any]) -> Catalog | None:
    """The names that the task's result will lack, because they are not sent."""
    return task.votes._set.catalog if isinstance(task, Audit) else None


def result_of(parts: Sequence[pb.ReadResultResponse], names: Catalog | None = None) -> Any:
    """The result that the parts make up: a summary, whole or in pieces, and then columns."""
    pieces = b"".join(part.summary_piece for part in parts)
    summary = Summary.FromString(pieces) if pieces else parts[0].summary
    if names is not None:
        name_voters(summary, names)
    return view(summary, join(result_columns(part.columns) for part in parts))


def checked_id(job_id: str) -> str:
    if not isinstance(job_id, str):
        raise InputError(f"a job's id is text, such as job.id, and not {type(job_id).__name__}")
    return build(pb.GetJobRequest, job_id=job_id).job_id


def job_filter(labels: Mapping[str, str] | None, states: States) -> pb.JobFilter:
    states = [states] if isinstance(states, str | JobState) else states
    names = [str(state).upper() for state in states]
    for name in names:
        check_choice("the state", name, list(JobState.__members__))
    return build(pb.JobFilter, labels=labels, states=[JobState[name].value for name in names])
