"""A connection to a gateway."""

from collections.abc import AsyncIterator, Mapping
from os import PathLike
from typing import Any, Self

from evenhand._api.tasks import R_co, Task
from evenhand._client.address import Target
from evenhand._client.asynchronous.board import AsyncBoard, list_boards, watch_boards
from evenhand._client.asynchronous.job import CALL_SECONDS, AsyncJob
from evenhand._client.asynchronous.transport import AsyncGateway, Upload
from evenhand._client.board_messages import Names
from evenhand._client.job_messages import States, checked_id, job_filter, names_kept, submission
from evenhand._client.status import Event, JobStatus
from evenhand._core.deadline import Deadline
from evenhand._core.wire.protocol import JobDevice
from evenhand.v1 import boards_pb2
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.jobs_pb2 import Worker

_UNSENT = "the upload had not ended after {}; with a request_id, it is safe to submit again"


class AsyncClient:
    """A connection to a gateway. The blocking one suits many threads, and the other one event loop.

    Args:
        address: HOST:PORT. By default EVENHAND_SERVER, or else 127.0.0.1:50051.
        token: By default EVENHAND_TOKEN.
        tls: Whether to connect with TLS. By default EVENHAND_TLS.
        ca_file: A private authority to trust, which turns TLS on. By default EVENHAND_CA_FILE.
        retry_for: The seconds of outage that a call rides out, once the gateway has answered any.

    Any call raises `UnavailableError` past that, and `ServiceError` if the gateway refuses it.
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
        self._gateway = AsyncGateway(Target(address, token, tls, ca_file), retry_for)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the connection, which ends this client's watches. Its jobs go on."""
        await self._gateway.close()

    async def submit(
        self,
        task: Task[R_co],
        *,
        request_id: str | None = None,
        labels: Mapping[str, str] | None = None,
        time_limit: float | None = None,
        device: JobDevice = "auto",
    ) -> AsyncJob[R_co]:
        """Queues a task, and returns a handle on its job.

        Args:
            task: A `Fit`, an `Audit` or an `Arbitrate`.
            request_id: The same id and content return the same job.
            labels: Free text to list and watch jobs by.
            time_limit: The seconds that one attempt may run.
            device: "cuda" waits for a GPU worker and "cpu" for a CPU worker. "auto" sends large
                work to a GPU while one is live, and takes whichever pool has a worker.

        Raises:
            InputError: The task is past a limit, or the id was used for other content.
        """
        return await self._submit(
            task, submission(task, request_id, labels, time_limit, device), Deadline()
        )

    async def run(
        self,
        task: Task[R_co],
        *,
        timeout: float | None = None,
        request_id: str | None = None,
        labels: Mapping[str, str] | None = None,
        time_limit: float | None = None,
        device: JobDevice = "auto",
    ) -> R_co:
        """Submits a task and returns its result, as `submit` and the job's `result` would.

        `timeout` bounds the upload, the wait and the download together.
        """
        deadline = Deadline(timeout)
        upload = submission(task, request_id, labels, time_limit, device)
        job: AsyncJob[R_co] = await self._submit(task, upload, deadline)
        return await job._result(deadline)

    def job(self, job_id: str) -> AsyncJob[Any]:
        """A handle on a job that anyone submitted."""
        return AsyncJob(self._gateway, checked_id(job_id))

    async def jobs(
        self, *, labels: Mapping[str, str] | None = None, states: States = ()
    ) -> AsyncIterator[JobStatus]:
        """The jobs that have all of `labels` and any of `states`, newest first."""
        request = pb.ListJobsRequest(filter=job_filter(labels, states))
        while True:
            page = await self._gateway.call(request, pb.ListJobsResponse, Deadline(), CALL_SECONDS)
            for job in page.jobs:
                yield JobStatus(job)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def workers(self, timeout: float | None = None) -> list[Worker]:
        """The workers that are live."""
        request, deadline = pb.ListWorkersRequest(), Deadline(timeout)
        with deadline.during("the gateway had not listed its workers after {}"):
            answer = await self._gateway.call(
                request, pb.ListWorkersResponse, deadline, CALL_SECONDS
            )
        return list(answer.workers)

    def watch(
        self,
        *,
        after: str | None = None,
        labels: Mapping[str, str] | None = None,
        states: States = (),
    ) -> AsyncIterator[Event]:
        """The events of the jobs that have all of `labels` and any of `states`, without end.

        It starts after the cursor `after`, at `BEGINNING`, or else before this client's next call.
        It reconnects by itself, and raises `NotFoundError` where it would otherwise miss an event.
        """
        request = pb.WatchJobsRequest(filter=job_filter(labels, states), after=after or "")
        responses = self._gateway.watch(request, pb.WatchJobsResponse)

        async def events() -> AsyncIterator[Event]:
            async for response in responses:
                if response.HasField("event"):
                    yield Event(response.event)

        return events()

    def board(self, name: str) -> AsyncBoard:
        """A handle on one of the gateway's boards, which need not exist yet."""
        return AsyncBoard(name, self._gateway)

    async def boards(self, timeout: float | None = None) -> list[boards_pb2.Board]:
        """The gateway's boards, by name."""
        return await list_boards(self._gateway, timeout)

    def watch_boards(
        self, *, after: str | None = None, kinds: Names = ()
    ) -> AsyncIterator[boards_pb2.BoardEvent]:
        """Every board's events in one stream, those of boards made later too, without end.

        It starts after the cursor `after`, at `BEGINNING`, or else before this client's next call.
        By default the `kinds` are the results, the failed refits and the decisions. It reconnects
        by itself, and raises `NotFoundError` where it would otherwise miss an event. To go on with
        the events that are left, watch again after that error's `resume_after`.
        """
        return watch_boards(self._gateway, after, kinds)

    async def _submit(self, task: Task[R_co], upload: Upload, deadline: Deadline) -> AsyncJob[R_co]:
        with deadline.during(_UNSENT):
            answer = await self._gateway.upload(upload, pb.SubmitJobResponse, deadline)
        return AsyncJob(self._gateway, answer.job.id, names_kept(task))
