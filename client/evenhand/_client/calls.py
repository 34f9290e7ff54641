"""The requests that both clients send, and what they make of the answers."""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evenhand._core import versions
from evenhand._core.checks import check_choice
from evenhand._core.deadline import Deadline
from evenhand._core.errors import InputError, JobCancelledError, JobFailedError
from evenhand._core.payload import upload_messages
from evenhand._core.protocol import JobState
from evenhand._core.wire import Columns, build, from_chunk, join
from evenhand._model.results import view
from evenhand._model.tasks import Task, check_is_task
from evenhand.v1 import board_service_pb2
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.jobs_pb2 import Job, JobHeader
from evenhand.v1.results_pb2 import Summary

CALL_SECONDS = 15.0
POLL_SECONDS = 10.0
UNSENT = "the upload had not ended after {}; with a request_id, it is safe to submit again"
UNANSWERED = "the board had not answered after {}; it may still do what was asked"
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
        check_is_task(task)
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
        return upload_messages(pb.SubmitJobRequest, self._header, self._columns)


class Wait:
    """A wait for one job, as a series of long polls, and then its download."""

    def __init__(self, job_id: str, deadline: Deadline, poll_seconds: float = POLL_SECONDS) -> None:
        self._job_id, self._deadline, self._poll_seconds = job_id, deadline, poll_seconds
        self.unreached = f"job {job_id} could not be reached after {{}}; it goes on"
        self.unread = f"job {job_id} is done, but its result had not arrived after {{}}; ask again"
        self.read_request = pb.ReadResultRequest(
            job_id=job_id, include_columns=True, split_summary=True
        )

    def request(self) -> tuple[pb.WaitJobRequest, float]:
        """The next poll, and the seconds to allow it."""
        seconds = min(self._poll_seconds, self._deadline.left())
        request = pb.WaitJobRequest(
            job_id=self._job_id, timeout_seconds=seconds, include_small_result=True
        )
        return request, self._deadline.for_call(seconds + CALL_SECONDS)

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
            self._deadline.check(
                f"job {job.id} is still {state.name.lower()} after {{}}; it goes on"
            )
        return state.is_final


class Download:
    def __init__(self, parts: Iterable[pb.ReadResultResponse] = ()) -> None:
        self._summary, self._pieces, self._chunks = Summary(), list[bytes](), list[Columns]()
        for part in parts:
            self.add(part)

    def add(self, part: pb.ReadResultResponse) -> None:
        if part.HasField("summary"):
            self._summary = part.summary
        elif part.HasField("summary_piece"):
            self._pieces.append(part.summary_piece)
        else:
            self._chunks.append(from_chunk(part.columns))

    def result(self) -> Any:
        summary = Summary.FromString(b"".join(self._pieces)) if self._pieces else self._summary
        return view(summary, join(self._chunks))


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


class BoardRpc:
    """One of the RPCs on boards, whether it streams or not."""

    def __init__(self, stub: Any, method: str) -> None:
        self._method = getattr(stub, method)
        self._shape = board_service_pb2.DESCRIPTOR.services_by_name["BoardService"].methods_by_name[
            method
        ]
        self.is_stream = self._shape.server_streaming

    def start(self, messages: Iterator[Any], deadline: Deadline, metadata: Any) -> Any:
        request = messages if self._shape.client_streaming else next(messages)
        return self._method(request, timeout=deadline.for_call(), metadata=metadata)
