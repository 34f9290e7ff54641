"""Gets boards fitted, as ordinary jobs.

What is owed is in SQL, so nothing is lost with Redis or a gateway. A fit's job has the same
request id on every gateway, so several that want it share one.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from dataclasses import replace

from evenhand._core.errors import EvenhandError, InputError, JobFailedError, NotFoundError
from evenhand._core.text import quoted
from evenhand._core.wire.chunks import upload_messages
from evenhand._core.wire.protocol import FINAL_STATES
from evenhand._core.wire.versions import versioned
from evenhand.v1.jobs_pb2 import JOB_STATE_CANCELLED, JOB_STATE_FAILED, Job, JobHeader
from evenhand.v1.results_pb2 import FitSummary, Summary
from evenhand.v1.service_pb2 import SubmitJobRequest
from evenhand_server.boards.fits import Fitted, Order, Want
from evenhand_server.boards.service import Boards
from evenhand_server.gateway.boards.sql_threads import SqlThreads
from evenhand_server.gateway.jobs.hub import Hub
from evenhand_server.gateway.jobs.submission import receive
from evenhand_server.store.connection import Connection
from evenhand_server.store.jobs import Jobs

log = logging.getLogger(__name__)
# The event of a job's end never comes if Redis has lost the job.
RECHECK_SECONDS = 1.0
# The result is in SQL within moments, so Redis need not hold it for long.
RESULT_SECONDS = 600
# Each holds a whole board's votes in this process until they are in Redis.
MOST_UPLOADS = 2
_NO_RESULT = (JOB_STATE_FAILED, JOB_STATE_CANCELLED)


class Refits:
    def __init__(
        self, boards: Boards, in_thread: SqlThreads, connection: Connection, hub: Hub
    ) -> None:
        self._fits, self._in_thread, self._connection, self._hub = (
            boards.fits,
            in_thread,
            connection,
            hub,
        )
        self._limits = replace(boards.limits, result_seconds=RESULT_SECONDS)
        self._jobs, self._uploads = Jobs(connection), asyncio.Semaphore(MOST_UPLOADS)
        self._running: dict[tuple[str, str], asyncio.Task[Fitted]] = {}

    async def fitted(self, want: Want) -> Fitted:
        """One fit of a kind is under way at a time. Callers it is too old for share the next."""
        while isinstance(order := await self._in_thread(self._fits.look_up, want), Order):
            lane = want.board_id, order.key if want.exact else order.variant
            if lane not in self._running:
                self._running[lane] = task = asyncio.create_task(self._fit(order))
                task.add_done_callback(lambda done, lane=lane: self._forget(lane, done))  # type: ignore[misc]
                return await asyncio.shield(task)
            await asyncio.wait([self._running[lane]])
        return order

    def cancel_all(self) -> None:
        for task in self._running.values():
            task.cancel()

    def _forget(self, lane: tuple[str, str], task: asyncio.Task[Fitted]) -> None:
        del self._running[lane]
        if not task.cancelled() and (error := task.exception()):
            is_ours = isinstance(error, EvenhandError)
            log.warning("A board's refit failed: %s", error, exc_info=None if is_ours else error)

    async def _fit(self, order: Order) -> Fitted:
        try:
            summary = await self._run(order)
        except (InputError, JobFailedError) as error:
            await self._in_thread(self._fits.note_failure, order, error)
            raise
        return await self._in_thread(self._fits.keep, order, summary)

    async def _run(self, order: Order) -> FitSummary:
        request_id = f"refit-{order.key}"
        while True:
            job = await self._jobs.made_by(request_id)
            if job and job.state in _NO_RESULT:  # What stopped it may have passed.
                job, request_id = None, f"refit-{secrets.token_hex(16)}"
            job = job or await self._submit(order, request_id)
            try:
                job = await self._end_of(job)
                if job.state in _NO_RESULT:
                    why = job.failure.message or "it was cancelled"
                    message = f"the fit of the board {quoted(order.want.name)} failed: {why}"
                    raise JobFailedError(message, job.failure.reason or "JOB_CANCELLED")
                (stored,) = [part async for part in self._jobs.result(job.id, False)]
                return Summary.FromString(stored).fit
            except NotFoundError:
                log.warning(
                    "Redis lost a board's refit; queueing it again", extra={"job_id": job.id}
                )

    async def _submit(self, order: Order, request_id: str) -> Job:
        async with self._uploads:
            task, catalog, columns = await self._in_thread(self._fits.payload, order)
            header = JobHeader(
                request_id=request_id,
                labels={"board": order.want.name, "revision": str(order.change.revision)},
                task=versioned(task),
                catalog=catalog,
                summary_only=True,
            )

            async def messages() -> AsyncIterator[SubmitJobRequest]:
                for message in upload_messages(SubmitJobRequest, header, columns):
                    yield message

            return (await receive(messages(), self._connection, self._limits, ""))[0]

    async def _end_of(self, job: Job) -> Job:
        with self._hub.end_of(job.id) as end:
            while (job := await self._jobs.get(job.id)).state not in FINAL_STATES:
                if (await asyncio.wait([end], timeout=RECHECK_SECONDS))[0]:
                    return end.result()
        return job
