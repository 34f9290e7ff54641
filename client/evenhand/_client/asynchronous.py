"""The client for asyncio. It mirrors `Client`, whose docstrings hold for it too."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from functools import cached_property
from os import PathLike
from typing import Any, Generic, Self, TypeVar

import grpc

from evenhand._client import calls
from evenhand._client.async_board import AsyncBoard
from evenhand._client.channel import Target
from evenhand._client.faults import Patience
from evenhand._client.status import Event, JobStatus
from evenhand._core.deadline import Deadline
from evenhand._model.board_calls import Call, list_boards
from evenhand._model.tasks import R_co, Task
from evenhand.v1 import boards_pb2
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.board_service_pb2_grpc import BoardServiceStub
from evenhand.v1.jobs_pb2 import Worker
from evenhand.v1.service_pb2_grpc import EvenhandServiceStub

T = TypeVar("T")


class AsyncClient:
    """As `Client`, for one event loop."""

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: bool = False,
        ca_file: str | PathLike[str] | None = None,
        retry_for: float = 60.0,
    ) -> None:
        self._target = Target(address, token, tls, ca_file)
        self._metadata = self._target.metadata
        self._patience = Patience(self._target.address, retry_for)
        self._opening_watches: set[asyncio.Task[Any]] = set()

    @cached_property
    def _channel(self) -> grpc.aio.Channel:
        """Made on first use, because a channel belongs to the loop that is running then."""
        if credentials := self._target.credentials:
            return grpc.aio.secure_channel(self._target.address, credentials, self._target.options)
        return grpc.aio.insecure_channel(self._target.address, self._target.options)

    @cached_property
    def _stub(self) -> Any:
        return EvenhandServiceStub(self._channel)

    @cached_property
    def _board_stub(self) -> Any:
        return BoardServiceStub(self._channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        for opening in self._opening_watches:
            opening.cancel()
        await self._channel.close(None)

    async def submit(
        self,
        task: Task[R_co],
        *,
        request_id: str | None = None,
        labels: Mapping[str, str] | None = None,
        time_limit: float | None = None,
    ) -> "AsyncJob[R_co]":
        submission = calls.Submission(task, request_id, labels, time_limit)
        return await self._submit(submission, Deadline())

    async def _submit(self, submission: calls.Submission, deadline: Deadline) -> "AsyncJob[Any]":
        def upload() -> Any:
            seconds = deadline.for_call()
            return self._stub.SubmitJob(
                submission.messages(), timeout=seconds, metadata=self._metadata
            )

        await self._let_watches_open(deadline)
        with deadline.during(calls.UNSENT):
            return AsyncJob(self, (await self._retrying(upload, deadline)).job.id)

    async def _let_watches_open(self, deadline: Deadline) -> None:
        """So that a watch which was asked for earlier sees what this client does next."""
        if self._opening_watches:
            await asyncio.wait(
                self._opening_watches, timeout=min(deadline.left(), deadline.for_call())
            )

    async def run(
        self,
        task: Task[R_co],
        *,
        timeout: float | None = None,
        request_id: str | None = None,
        labels: Mapping[str, str] | None = None,
        time_limit: float | None = None,
    ) -> R_co:
        deadline, submission = (
            Deadline(timeout),
            calls.Submission(task, request_id, labels, time_limit),
        )
        job: AsyncJob[R_co] = await self._submit(submission, deadline)
        return await job._result(deadline)

    def job(self, job_id: str) -> "AsyncJob[Any]":
        return AsyncJob(self, calls.checked_id(job_id))

    async def jobs(
        self, *, labels: Mapping[str, str] | None = None, states: calls.States = ()
    ) -> AsyncIterator[JobStatus]:
        request = pb.ListJobsRequest(filter=calls.job_filter(labels, states))
        while True:
            page = await self._call(self._stub.ListJobs, request)
            for job in page.jobs:
                yield JobStatus(job)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def workers(self) -> list[Worker]:
        return list((await self._call(self._stub.ListWorkers, pb.ListWorkersRequest())).workers)

    def watch(
        self,
        *,
        after: str | None = None,
        labels: Mapping[str, str] | None = None,
        states: calls.States = (),
    ) -> AsyncIterator[Event]:
        """Without `after`, it has every event from this client's next submit or cancel on."""
        request = pb.WatchJobsRequest(filter=calls.job_filter(labels, states), after=after or "")
        return self._events(lambda: self._stub.WatchJobs, request, Event)

    def board(self, name: str) -> AsyncBoard:
        def follow(request: Any) -> AsyncIterator[boards_pb2.BoardEvent]:
            return self._events(lambda: self._board_stub.WatchBoard, request, lambda event: event)

        return AsyncBoard(name, self._send, follow)

    async def boards(self) -> list[boards_pb2.Board]:
        return await self._send(list_boards())

    async def _send(self, call: Call[T]) -> T:
        rpc, deadline = calls.BoardRpc(self._board_stub, call.method), call.deadline

        async def attempt() -> list[Any]:
            answer = rpc.start(call.messages(), deadline, self._metadata)
            return [response async for response in answer] if rpc.is_stream else [await answer]

        await self._let_watches_open(deadline)
        with deadline.during(calls.UNANSWERED):
            return call.read(await self._retrying(attempt, deadline))

    def _events(
        self, method: Callable[[], Any], request: Any, view: Callable[[Any], T]
    ) -> AsyncIterator[T]:
        """`method` gives the RPC, which cannot be looked up until a loop is running."""
        responses, opening = self._follow(method, request), None

        async def heartbeat() -> None:
            await anext(responses)

        with suppress(RuntimeError):  # Outside a loop, it opens when iteration begins.
            loop = asyncio.get_running_loop()
            self._opening_watches.add(opening := loop.create_task(heartbeat()))
            opening.add_done_callback(self._opening_watches.discard)

        async def events() -> AsyncIterator[T]:
            await (opening or heartbeat())
            async with aclosing(responses):
                async for response in responses:
                    if response.HasField("event"):
                        yield view(response.event)

        return events()

    async def _follow(self, method: Callable[[], Any], request: Any) -> AsyncGenerator[Any]:
        outage = self._patience.outage()
        while True:
            stream = method()(request, metadata=self._metadata)
            try:
                async for response in stream:
                    outage.is_over()
                    request.after = response.cursor
                    yield response
            except grpc.RpcError as failure:
                await asyncio.sleep(outage.pause_after(failure))
            finally:
                stream.cancel()

    async def _call(self, method: Callable[..., Awaitable[T]], request: object) -> T:
        return await self._retrying(
            lambda: method(request, timeout=calls.CALL_SECONDS, metadata=self._metadata)
        )

    async def _retrying(
        self, call: Callable[[], Awaitable[T]], deadline: Deadline | None = None
    ) -> T:
        outage = self._patience.outage(deadline)
        while True:
            try:
                answer = await call()
            except grpc.RpcError as failure:
                await asyncio.sleep(outage.pause_after(failure))
            else:
                outage.is_over()
                return answer


class AsyncJob(Generic[R_co]):
    """As `Job`."""

    def __init__(self, client: AsyncClient, job_id: str) -> None:
        self._client, self.id = client, job_id

    def __repr__(self) -> str:
        return f"<AsyncJob {self.id}>"

    async def status(self) -> JobStatus:
        request = pb.GetJobRequest(job_id=self.id)
        return JobStatus((await self._client._call(self._client._stub.GetJob, request)).job)

    async def cancel(self) -> JobStatus:
        request = pb.CancelJobRequest(job_id=self.id)
        await self._client._let_watches_open(Deadline())
        return JobStatus((await self._client._call(self._client._stub.CancelJob, request)).job)

    async def result(self, timeout: float | None = None) -> R_co:
        return await self._result(Deadline(timeout))

    async def _result(self, deadline: Deadline) -> R_co:
        client, stub, wait = self._client, self._client._stub, calls.Wait(self.id, deadline)

        def poll() -> Any:
            request, seconds = wait.request()
            return stub.WaitJob(request, timeout=seconds, metadata=client._metadata)

        async def download() -> calls.Download:
            parts, seconds = calls.Download(), deadline.for_call()
            async for part in stub.ReadResult(
                wait.read_request, timeout=seconds, metadata=client._metadata
            ):
                parts.add(part)
            return parts

        with deadline.during(wait.unreached):
            while not wait.is_over((answer := await client._retrying(poll, deadline)).job):
                pass
        with deadline.during(wait.unread):
            parts = (
                calls.Download(answer.result)
                if answer.result
                else await client._retrying(download, deadline)
            )
        result: R_co = parts.result()
        return result
