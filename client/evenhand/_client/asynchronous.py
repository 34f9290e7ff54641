"""The client for asyncio. It mirrors `Client`, whose docstrings hold for it too."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import cached_property
from os import PathLike
from typing import Any, Generic, Self, TypeVar

import grpc

from evenhand._client import calls
from evenhand._client.channel import OPTIONS, Target
from evenhand._client.faults import Patience
from evenhand._client.status import Event, JobStatus
from evenhand._core.errors import UnavailableError
from evenhand._model.tasks import R_co, Task
from evenhand.v1 import service_pb2 as pb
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

    @cached_property
    def _channel(self) -> grpc.aio.Channel:
        """Made on first use, because a channel belongs to the loop that is running then."""
        if credentials := self._target.credentials:
            return grpc.aio.secure_channel(self._target.address, credentials, OPTIONS)
        return grpc.aio.insecure_channel(self._target.address, OPTIONS)

    @cached_property
    def _stub(self) -> Any:
        return EvenhandServiceStub(self._channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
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
        return AsyncJob(self, await self._retrying(lambda: self._upload(submission)))

    async def _upload(self, submission: calls.Submission) -> str:
        call = self._stub.SubmitJob(submission.messages(), metadata=self._metadata)
        job_id: str = (await call).job.id
        return job_id

    async def run(
        self,
        task: Task[R_co],
        *,
        timeout: float | None = None,
        request_id: str | None = None,
        labels: Mapping[str, str] | None = None,
        time_limit: float | None = None,
    ) -> R_co:
        job = await self.submit(task, request_id=request_id, labels=labels, time_limit=time_limit)
        return await job.result(timeout)

    def job(self, job_id: str) -> "AsyncJob[Any]":
        return AsyncJob(self, job_id)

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

    async def watch(
        self,
        *,
        after: str | None = None,
        labels: Mapping[str, str] | None = None,
        states: calls.States = (),
    ) -> AsyncIterator[Event]:
        """Without `after`, events count from when iteration begins."""
        wanted, outage = calls.job_filter(labels, states), self._patience.outage()
        while True:
            request = pb.WatchJobsRequest(filter=wanted, after=after or "")
            stream = self._stub.WatchJobs(request, metadata=self._metadata)
            try:
                async for response in stream:
                    outage.is_over()
                    after = response.cursor
                    if response.HasField("event"):
                        yield Event(response.event)
            except grpc.RpcError as failure:
                await asyncio.sleep(outage.pause_after(failure))
            finally:
                stream.cancel()

    async def _call(self, method: Callable[..., Awaitable[T]], request: object) -> T:
        return await self._retrying(
            lambda: method(request, timeout=calls.CALL_SECONDS, metadata=self._metadata)
        )

    async def _retrying(
        self, call: Callable[[], Awaitable[T]], deadline: float = float("inf")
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
        return JobStatus((await self._client._call(self._client._stub.CancelJob, request)).job)

    async def result(self, timeout: float | None = None) -> R_co:
        client, wait = self._client, calls.Wait(self.id, timeout)

        def poll() -> Any:
            request = wait.request()
            seconds = request.timeout_seconds + 5
            return client._stub.WaitJob(request, timeout=seconds, metadata=client._metadata)

        async def download() -> calls.Download:
            parts, request = (
                calls.Download(),
                pb.ReadResultRequest(job_id=self.id, include_columns=True),
            )
            async for part in client._stub.ReadResult(request, metadata=client._metadata):
                parts.add(part)
            return parts

        try:
            while not wait.is_over((answer := await client._retrying(poll, wait.deadline)).job):
                pass
        except UnavailableError:
            wait.check_time("could not be reached")
            raise
        parts = calls.Download(answer.result) if answer.result else await client._retrying(download)
        result: R_co = parts.result()
        return result
