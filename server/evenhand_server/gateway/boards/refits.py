"""Runs boards' fits as ordinary jobs.

SQL records which boards are stale, so losing Redis or a gateway loses no refit. A fit's job has
the same request id on every gateway, so gateways that need the same fit share one job.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace

from evenhand._core.errors import (
    EvenhandError,
    InputError,
    JobFailedError,
    NotFoundError,
    UnavailableError,
)
from evenhand._core.text import quoted
from evenhand._core.wire.chunks import upload_messages
from evenhand._core.wire.protocol import FINAL_STATES, REFIT_PREFIX
from evenhand._core.wire.versions import versioned
from evenhand.v1.jobs_pb2 import JOB_STATE_CANCELLED, JOB_STATE_FAILED, Job, JobHeader
from evenhand.v1.results_pb2 import FitSummary, Summary
from evenhand.v1.service_pb2 import SubmitJobRequest
from evenhand_server.boards.fits import BoardFit, FitPlan, FitRequest
from evenhand_server.boards.retracted import add_restored_readings, warn_not_restored
from evenhand_server.boards.service import Boards
from evenhand_server.gateway.boards.sql_threads import SqlThreads
from evenhand_server.gateway.jobs.hub import EventHub
from evenhand_server.gateway.jobs.submission import receive
from evenhand_server.store.connection import Connection
from evenhand_server.store.jobs import Jobs

log = logging.getLogger(__name__)
# A job is polled too, because no event announces that Redis has lost it.
RECHECK_SECONDS = 1.0
# The result is in SQL within moments, so Redis need not hold it for long.
RESULT_SECONDS = 600
# Each holds a whole board's votes in this process until they are in Redis.
MOST_UPLOADS = 2
_NO_RESULT = (JOB_STATE_FAILED, JOB_STATE_CANCELLED)


class _ObsoleteError(Exception):
    """The fit was given up, as nobody can use it any more."""


class Refits:
    def __init__(
        self, boards: Boards, in_thread: SqlThreads, connection: Connection, hub: EventHub
    ) -> None:
        self._fits, self._in_thread = boards.fits, in_thread
        self._connection, self._hub = connection, hub
        self._limits = replace(boards.limits, result_seconds=RESULT_SECONDS)
        self._jobs, self._uploads = Jobs(connection), asyncio.Semaphore(MOST_UPLOADS)
        self._running: dict[tuple[str, str], asyncio.Task[BoardFit | None]] = {}
        # Each board's revision by its id, as last polled. SQL is asked only about one that moved.
        self.revisions: dict[str, int] = {}

    async def get_fit(self, request: FitRequest) -> BoardFit:
        """A stored fit that satisfies the request, or else a new one.

        One fit of a variant runs at a time. Callers that need a newer revision share the next,
        and so do those whose fit became obsolete.
        """
        while isinstance(plan := await self._in_thread(self._fits.look_up, request), FitPlan):
            slot = request.board_id, plan.key if request.exact else plan.variant
            if slot not in self._running:
                self._running[slot] = task = asyncio.create_task(self._fit(plan))
                task.add_done_callback(lambda done, slot=slot: self._forget(slot, done))  # type: ignore[misc]
                if fit := await asyncio.shield(task):
                    return fit
            else:
                await asyncio.wait([self._running[slot]])
        return plan

    def cancel_all(self) -> None:
        for task in self._running.values():
            task.cancel()

    def _forget(self, slot: tuple[str, str], task: asyncio.Task[BoardFit | None]) -> None:
        del self._running[slot]
        if not task.cancelled() and (error := task.exception()):
            is_ours = isinstance(error, EvenhandError)
            log.warning("A board's refit failed: %s", error, exc_info=None if is_ours else error)

    async def _fit(self, plan: FitPlan) -> BoardFit | None:
        """The stored fit, or None if it became obsolete."""
        try:
            return await self._in_thread(self._fits.save, plan, await self._summary(plan))
        except _ObsoleteError:
            return None
        except Exception as error:
            if failure := _as_failure(error):
                await self._in_thread(self._fits.record_failure, plan, failure)
            raise

    async def _summary(self, plan: FitPlan) -> FitSummary:
        # A gateway that restarted may have left an obsolete job, with nobody waiting for it.
        for key in await self._in_thread(self._fits.obsolete_keys, plan):
            if job := await self._jobs.for_request(_request_id(key)):
                await self._cancel(job)
        summary = await self._run(plan)
        if restoring := plan.cross_check(summary):
            try:
                add_restored_readings(summary, await self._run(restoring), plan.taken_out(summary))
            except (InputError, JobFailedError) as error:
                warn_not_restored(summary, error, plan.taken_out(summary))
        return summary

    async def _run(self, plan: FitPlan) -> FitSummary:
        request_id = _request_id(plan.key)
        while True:
            job = await self._jobs.for_request(request_id)
            if job and job.state in _NO_RESULT:  # The cause may be gone, so try a new job.
                job, request_id = None, _request_id(secrets.token_hex(16))
            job = job or await self._submit(plan, request_id)
            try:
                job = await self._wait_for(job, plan)
                if job.state in _NO_RESULT:
                    await self._give_up_if_obsolete(job, plan)  # Another gateway may have.
                    why = job.failure.message or "it was cancelled"
                    message = f"the fit of the board {quoted(plan.request.name)} failed: {why}"
                    raise JobFailedError(message, job.failure.reason or "JOB_CANCELLED")
                (stored,) = [part async for part in self._jobs.result(job.id, False)]
                return Summary.FromString(stored).fit
            except NotFoundError:
                about = {"job_id": job.id}
                log.warning("Redis lost a board's refit; queueing it again", extra=about)

    async def _submit(self, plan: FitPlan, request_id: str) -> Job:
        async with self._uploads:
            task, catalog, columns = await self._in_thread(self._fits.payload, plan)
            header = JobHeader(
                request_id=request_id,
                labels={"board": plan.request.name, "revision": str(plan.change.revision)},
                task=versioned(task),
                catalog=catalog,
                summary_only=True,
            )

            async def messages() -> AsyncIterator[SubmitJobRequest]:
                for message in upload_messages(SubmitJobRequest, header, columns):
                    yield message

            return (await receive(messages(), self._connection, self._limits, ""))[0]

    async def _wait_for(self, job: Job, plan: FitPlan) -> Job:
        checked = plan.change.revision
        with self._hub.waiter_for(job.id) as end:
            while (job := await self._jobs.get(job.id)).state not in FINAL_STATES:
                if (revision := self.revisions.get(plan.request.board_id)) != checked:
                    with suppress(UnavailableError):  # The next round asks again.
                        await self._give_up_if_obsolete(job, plan)
                        checked = revision or checked
                if (await asyncio.wait([end], timeout=RECHECK_SECONDS))[0]:
                    return end.result()
        return job

    async def _give_up_if_obsolete(self, job: Job, plan: FitPlan) -> None:
        if await self._in_thread(self._fits.is_obsolete, plan):
            await self._cancel(job)
            raise _ObsoleteError

    async def _cancel(self, job: Job) -> None:
        if job.state not in FINAL_STATES:
            with suppress(NotFoundError):
                await self._jobs.cancel(job.id)
            log.info("Cancelled a board's refit, which is obsolete", extra={"job_id": job.id})


def _request_id(key: str) -> str:
    return REFIT_PREFIX + key


def _as_failure(error: Exception) -> EvenhandError | None:
    """What the history should say of an error. An outage is not the board's, and has no backoff."""
    if not isinstance(error, EvenhandError):
        return EvenhandError("the gateway failed; its log says why")
    return None if isinstance(error, UnavailableError) else error
