"""The RPCs of service.proto."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator

from evenhand._core.checks import check_range
from evenhand._core.wire.coding import plain_chunks
from evenhand._core.wire.protocol import FINAL_STATES
from evenhand.v1 import service_pb2 as pb
from evenhand.v1.jobs_pb2 import JOB_STATE_CANCELLED, JOB_STATE_SUCCEEDED, Job
from evenhand.v1.results_pb2 import ResultColumns
from evenhand.v1.service_pb2_grpc import EvenhandServiceServicer
from evenhand_server.gateway import metrics
from evenhand_server.gateway.jobs.hub import HEARTBEAT_SECONDS, EventHub
from evenhand_server.gateway.jobs.submission import receive
from evenhand_server.gateway.statuses import Context, answering
from evenhand_server.gateway.tokens import Tokens
from evenhand_server.limits import Limits
from evenhand_server.store.connection import Connection
from evenhand_server.store.jobs import LARGEST_REPLY_BYTES, Jobs

log = logging.getLogger(__name__)
LONGEST_WAIT = 30.0
PAGE_SIZE, LARGEST_PAGE = 100, 1000


def _selected(job: Job, by: pb.JobFilter) -> bool:
    labelled = all(job.labels.get(name) == value for name, value in by.labels.items())
    return labelled and (not by.states or job.state in by.states)


def _result_part(stored: bytes, is_first: bool) -> pb.ReadResultResponse:
    part = pb.ReadResultResponse()
    (part.summary if is_first else part.columns).MergeFromString(stored)
    return part


class JobServicer(EvenhandServiceServicer):
    def __init__(
        self, connection: Connection, hub: EventHub, limits: Limits, tokens: Tokens
    ) -> None:
        self._connection, self._hub, self._limits, self._tokens = connection, hub, limits, tokens
        self._jobs = Jobs(connection)

    async def SubmitJob(
        self, request_iterator: AsyncIterator[pb.SubmitJobRequest], context: Context
    ) -> pb.SubmitJobResponse:
        async with answering(context, "SubmitJob"):
            requests = aiter(request_iterator)
            submitter = self._tokens.name(context.invocation_metadata())
            job, is_new = await receive(requests, self._connection, self._limits, submitter)
            if is_new:
                log.info("Queued %s of %d votes", job.kind, job.votes, extra={"job_id": job.id})
        return pb.SubmitJobResponse(job=job)

    async def GetJob(self, request: pb.GetJobRequest, context: Context) -> pb.GetJobResponse:
        async with answering(context, "GetJob"):
            job = await self._jobs.get(request.job_id)
        return pb.GetJobResponse(job=job)

    async def WaitJob(self, request: pb.WaitJobRequest, context: Context) -> pb.WaitJobResponse:
        async with answering(context, "WaitJob"):
            is_given = request.HasField("timeout_seconds")
            seconds = min(request.timeout_seconds, LONGEST_WAIT) if is_given else LONGEST_WAIT
            check_range("timeout_seconds", seconds, 0)
            # The waiter is registered before the job is read, so an end in between is not missed.
            with self._hub.waiter_for(request.job_id) as end:
                job = await self._jobs.get(request.job_id)
                if job.state not in FINAL_STATES:
                    await asyncio.wait([end], timeout=seconds)
                    job = end.result() if end.done() else await self._jobs.get(request.job_id)
            wanted = request.include_small_result and job.state == JOB_STATE_SUCCEEDED
            parts = await self._jobs.small_result(job.id) if wanted else []
        result = [_result_part(stored, is_first=not n) for n, stored in enumerate(parts)]
        is_coded = any(part.columns.HasField("coded_probabilities") for part in result)
        if is_coded and not request.accept_coded:
            result = []  # In plain form, it is not small.
        return pb.WaitJobResponse(job=job, result=result)

    async def ReadResult(
        self, request: pb.ReadResultRequest, context: Context
    ) -> AsyncIterator[pb.ReadResultResponse]:
        async with answering(context, "ReadResult"):
            is_first = True
            async for stored in self._jobs.result(request.job_id, request.include_columns):
                if is_first and request.split_summary and len(stored) > LARGEST_REPLY_BYTES:
                    for start in range(0, len(stored), LARGEST_REPLY_BYTES):
                        piece = stored[start : start + LARGEST_REPLY_BYTES]
                        yield pb.ReadResultResponse(summary_piece=piece)
                elif is_first or request.accept_coded:
                    yield _result_part(stored, is_first)
                else:
                    for chunk in plain_chunks(ResultColumns.FromString(stored)):
                        yield pb.ReadResultResponse(columns=chunk)
                is_first = False

    async def CancelJob(
        self, request: pb.CancelJobRequest, context: Context
    ) -> pb.CancelJobResponse:
        async with answering(context, "CancelJob"):
            job = await self._jobs.cancel(request.job_id)
            if job.state == JOB_STATE_CANCELLED:
                log.info("Cancelled", extra={"job_id": job.id})
        return pb.CancelJobResponse(job=job)

    async def ListJobs(self, request: pb.ListJobsRequest, context: Context) -> pb.ListJobsResponse:
        async with answering(context, "ListJobs"):
            size = min(request.page_size or PAGE_SIZE, LARGEST_PAGE)
            jobs, token = await self._jobs.page(request.page_token, size)
        selected = [job for job in jobs if _selected(job, request.filter)]
        return pb.ListJobsResponse(jobs=selected, next_page_token=token)

    async def WatchJobs(
        self, request: pb.WatchJobsRequest, context: Context
    ) -> AsyncIterator[pb.WatchJobsResponse]:
        async with answering(context, "WatchJobs"):
            cursor = await self._hub.resolve(request.after)
            with metrics.WATCHERS.track_inprogress():
                yield pb.WatchJobsResponse(cursor=cursor)
                last_sent = time.monotonic()
                async for event in self._hub.follow(cursor):
                    cursor = event.cursor if event else cursor
                    wanted = event if event and _selected(event.job, request.filter) else None
                    if wanted or not event or time.monotonic() - last_sent > HEARTBEAT_SECONDS:
                        yield pb.WatchJobsResponse(cursor=cursor, event=wanted)
                        last_sent = time.monotonic()

    async def ListWorkers(
        self, request: pb.ListWorkersRequest, context: Context
    ) -> pb.ListWorkersResponse:
        async with answering(context, "ListWorkers"):
            workers = await self._jobs.workers()
        return pb.ListWorkersResponse(workers=workers)
