"""The client for ordinary, blocking code."""

import time
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from typing import Any, Generic, Self, TypeVar

import grpc

from evenhand._client import calls
from evenhand._client.channel import Target
from evenhand._client.faults import Patience
from evenhand._client.status import Event, JobStatus
from evenhand._core.deadline import Deadline
from evenhand._model.board import Board, send
from evenhand._model.board_calls import list_boards
from evenhand._model.tasks import R_co, Task
from evenhand.v1 import boards_pb2
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.board_service_pb2_grpc import BoardServiceStub
from evenhand.v1.jobs_pb2 import Worker
from evenhand.v1.service_pb2_grpc import EvenhandServiceStub

T = TypeVar("T")


class Client:
    """A connection to a gateway, safe to share between threads.

    The address, token, `tls` and CA file default to the EVENHAND_SERVER, _TOKEN, _TLS and
    _CA_FILE variables. Once the gateway has answered, calls ride out `retry_for` seconds of outage.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: bool = False,
        ca_file: str | PathLike[str] | None = None,
        retry_for: float = 60.0,
    ) -> None:
        target = Target(address, token, tls, ca_file)
        if target.credentials:
            self._channel = grpc.secure_channel(target.address, target.credentials, target.options)
        else:
            self._channel = grpc.insecure_channel(target.address, target.options)
        self._stub: Any = EvenhandServiceStub(self._channel)
        self._metadata, self._patience = target.metadata, Patience(target.address, retry_for)
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Also ends this client's watches."""
        self._closed = True
        self._channel.close()

    def submit(
        self,
        task: Task[R_co],
        *,
        request_id: str | None = None,
        labels: Mapping[str, str] | None = None,
        time_limit: float | None = None,
    ) -> "Job[R_co]":
        """Queue a task. The same `request_id` and content return the same job."""
        submission = calls.Submission(task, request_id, labels, time_limit)
        return self._submit(submission, Deadline())

    def _submit(self, submission: calls.Submission, deadline: Deadline) -> "Job[Any]":
        def upload() -> Any:
            return self._stub.SubmitJob(submission.messages(), deadline.for_call(), self._metadata)

        with deadline.during(calls.UNSENT):
            return Job(self, self._retrying(upload, deadline).job.id)

    def run(
        self,
        task: Task[R_co],
        *,
        timeout: float | None = None,
        request_id: str | None = None,
        labels: Mapping[str, str] | None = None,
        time_limit: float | None = None,
    ) -> R_co:
        """Submit, and wait for the result. `timeout` bounds upload, wait and download together."""
        deadline = Deadline(timeout)
        job: Job[R_co] = self._submit(
            calls.Submission(task, request_id, labels, time_limit), deadline
        )
        return job._result(deadline)

    def job(self, job_id: str) -> "Job[Any]":
        """A handle on a job that anyone submitted."""
        return Job(self, calls.checked_id(job_id))

    def jobs(
        self, *, labels: Mapping[str, str] | None = None, states: calls.States = ()
    ) -> Iterator[JobStatus]:
        """Newest first."""
        request = pb.ListJobsRequest(filter=calls.job_filter(labels, states))
        while True:
            page = self._call(self._stub.ListJobs, request)
            yield from map(JobStatus, page.jobs)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def workers(self) -> list[Worker]:
        return list(self._call(self._stub.ListWorkers, pb.ListWorkersRequest()).workers)

    def watch(
        self,
        *,
        after: str | None = None,
        labels: Mapping[str, str] | None = None,
        states: calls.States = (),
    ) -> Iterator[Event]:
        """Events after a cursor, from `BEGINNING`, or from now on. It reconnects by itself."""
        request = pb.WatchJobsRequest(filter=calls.job_filter(labels, states), after=after or "")
        responses = self._follow(self._stub.WatchJobs, request)
        next(responses)  # The opening heartbeat, which fixes what "now" means.
        return (Event(response.event) for response in responses if response.HasField("event"))

    def board(self, name: str) -> Board:
        """A handle on one of the gateway's boards."""
        return Board(name, _Gateway(self))

    def boards(self) -> list[boards_pb2.Board]:
        return send(_Gateway(self), list_boards())

    def _follow(self, method: Callable[..., Any], request: Any) -> Iterator[Any]:
        outage = self._patience.outage()
        while True:
            stream = method(request, metadata=self._metadata)
            try:
                for response in stream:
                    outage.is_over()
                    request.after = response.cursor
                    yield response
            except grpc.RpcError as failure:
                time.sleep(0 if self._closed else outage.pause_after(failure))
            finally:
                stream.cancel()
            if self._closed:
                return

    def _call(self, method: Callable[..., T], request: object) -> T:
        return self._retrying(lambda: method(request, calls.CALL_SECONDS, self._metadata))

    def _has_workers(self, deadline: Deadline) -> bool:
        """For a progress line, so it asks once and briefly, and takes silence for yes."""
        try:
            request = pb.ListWorkersRequest()
            return bool(
                self._stub.ListWorkers(request, deadline.for_call(1), self._metadata).workers
            )
        except grpc.RpcError:
            return True

    def _retrying(self, call: Callable[[], T], deadline: Deadline | None = None) -> T:
        outage = self._patience.outage(deadline)
        while True:
            try:
                answer = call()
            except grpc.RpcError as failure:
                time.sleep(outage.pause_after(failure))
            else:
                outage.is_over()
                return answer


class _Gateway:
    """A client's gateway, as the keeper of boards."""

    def __init__(self, client: Client) -> None:
        self._client, self._stub = client, BoardServiceStub(client._channel)

    def call(
        self, method: str, messages: Callable[[], Iterator[Any]], deadline: Deadline
    ) -> list[Any]:
        rpc = calls.BoardRpc(self._stub, method)

        def attempt() -> list[Any]:
            answer = rpc.start(messages(), deadline, self._client._metadata)
            return list(answer) if rpc.is_stream else [answer]

        with deadline.during(calls.UNANSWERED):
            return self._client._retrying(attempt, deadline)

    def follow(self, request: Any) -> Iterator[Any]:
        return self._client._follow(self._stub.WatchBoard, request)


class Job(Generic[R_co]):
    """A handle on a job, from `Client.submit` or `Client.job`."""

    def __init__(self, client: Client, job_id: str) -> None:
        self._client, self.id = client, job_id

    def __repr__(self) -> str:
        return f"<Job {self.id}>"

    def status(self) -> JobStatus:
        request = pb.GetJobRequest(job_id=self.id)
        return JobStatus(self._client._call(self._client._stub.GetJob, request).job)

    def cancel(self) -> JobStatus:
        """A job that has already ended stays as it is."""
        return self._cancel(Deadline())

    def _cancel(self, deadline: Deadline) -> JobStatus:
        client, request = self._client, pb.CancelJobRequest(job_id=self.id)

        def cancel() -> Any:
            seconds = deadline.for_call(calls.CALL_SECONDS)
            return client._stub.CancelJob(request, seconds, client._metadata)

        return JobStatus(client._retrying(cancel, deadline).job)

    def result(self, timeout: float | None = None) -> R_co:
        """Wait for the result. After `timeout` seconds it raises, and the job goes on."""
        return self._result(Deadline(timeout))

    def _result(
        self, deadline: Deadline, on_status: Callable[[JobStatus], None] | None = None
    ) -> R_co:
        """`on_status` hears of the job about once a second, for as long as it is not done."""
        client, stub = self._client, self._client._stub
        wait = calls.Wait(self.id, deadline, 1.0 if on_status else calls.POLL_SECONDS)

        def poll() -> Any:
            return stub.WaitJob(*wait.request(), client._metadata)

        def download() -> calls.Download:
            parts = stub.ReadResult(wait.read_request, deadline.for_call(), client._metadata)
            return calls.Download(parts)

        with deadline.during(wait.unreached):
            while not wait.is_over((answer := client._retrying(poll, deadline)).job):
                if on_status:
                    on_status(JobStatus(answer.job))
        with deadline.during(wait.unread):
            parts = (
                calls.Download(answer.result)
                if answer.result
                else client._retrying(download, deadline)
            )
        result: R_co = parts.result()
        return result
