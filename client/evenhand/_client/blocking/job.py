# Generated from asynchronous/job.py by `make stubs`. Do not edit.
"""A handle on a job."""

from collections.abc import Callable
from typing import Generic

from evenhand._api.tasks import R_co
from evenhand._client.blocking.transport import Gateway
from evenhand._client.job_messages import has_succeeded, result_of
from evenhand._client.status import JobStatus
from evenhand._core.deadline import Deadline
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.comparisons_pb2 import Catalog

# A call that the gateway answers at once is tried again if it takes longer than this.
CALL_SECONDS = 15.0
POLL_SECONDS = 10.0


class Job(Generic[R_co]):
    """A handle on a job, from a client's `submit` or `job`.

    Each method raises `NotFoundError` if the job is unknown or has expired, and `UnavailableError`
    if the gateway stays out of reach.
    """

    def __init__(self, gateway: Gateway, job_id: str, names: Catalog | None = None) -> None:
        self._gateway, self.id, self._names = gateway, job_id, names

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def status(self) -> JobStatus:
        """The job as it is now."""
        request = pb.GetJobRequest(job_id=self.id)
        answer = self._gateway.call(request, pb.GetJobResponse, Deadline(), CALL_SECONDS)
        return JobStatus(answer.job)

    def cancel(self, timeout: float | None = None) -> JobStatus:
        """Cancels the job, and returns its status. One that has already ended stays as it is."""
        request, deadline = pb.CancelJobRequest(job_id=self.id), Deadline(timeout)
        with deadline.during(f"job {self.id} could not be reached after {{}}; it may go on"):
            answer = self._gateway.call(request, pb.CancelJobResponse, deadline, CALL_SECONDS)
        return JobStatus(answer.job)

    def result(self, timeout: float | None = None) -> R_co:
        """Waits for the job to end, and returns its result.

        Raises `JobFailedError` if it failed or was cancelled. After `timeout` seconds it raises
        `JobTimeoutError`, and the job goes on.
        """
        return self._result(Deadline(timeout))

    def _result(
        self, deadline: Deadline, on_status: Callable[[JobStatus], None] | None = None
    ) -> R_co:
        """`on_status` hears of the job about once a second, for as long as it is not done."""
        poll_seconds = 1.0 if on_status else POLL_SECONDS
        while not has_succeeded((answer := self._poll(deadline, poll_seconds)).job):
            status = JobStatus(answer.job)
            state, job = status.state.name.lower(), answer.job
            why = f", and no {job.pool.upper()} worker is running" if job.pool_has_no_worker else ""
            deadline.check(f"job {self.id} is still {state} after {{}}{why}; it goes on")
            if on_status:
                on_status(status)
        request = pb.ReadResultRequest(
            job_id=self.id, include_columns=True, split_summary=True, accept_coded=True
        )
        late = f"job {self.id} is done, but its result had not arrived after {{}}; ask again"
        with deadline.during(late):
            parts = answer.result or self._gateway.download(
                request, pb.ReadResultResponse, deadline
            )
        result: R_co = result_of(parts, self._names)
        return result

    def _poll(self, deadline: Deadline, most_seconds: float) -> pb.WaitJobResponse:
        seconds = min(most_seconds, deadline.left())
        request = pb.WaitJobRequest(
            job_id=self.id, timeout_seconds=seconds, include_small_result=True, accept_coded=True
        )
        with deadline.during(f"job {self.id} could not be reached after {{}}; it goes on"):
            return self._gateway.call(request, pb.WaitJobResponse, deadline, seconds + CALL_SECONDS)
