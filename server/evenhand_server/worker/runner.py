"""Takes jobs one at a time, solves each, and stores its result or its failure."""

import asyncio
import logging
import math
import os
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import torch
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_delay,
    wait_fixed,
)

from evenhand._core.errors import EvenhandError, JobFailedError, ServiceError, UnavailableError
from evenhand._core.tasks.resolving import resolve
from evenhand._core.votes.columns import contents_of, model_count
from evenhand._core.votes.packing import stored_votes
from evenhand._core.wire.coding import result_chunks
from evenhand._core.wire.versions import check_understood, unversioned
from evenhand.v1.jobs_pb2 import Failure, Progress, Worker
from evenhand_server.analysis.devices import is_out_of_memory
from evenhand_server.analysis.run import analyse
from evenhand_server.stats.monitor import Monitor, StoppedError
from evenhand_server.store.attempts import Assignment, Attempt
from evenhand_server.store.connection import Connection, milliseconds
from evenhand_server.worker import metrics

log = logging.getLogger(__name__)
T = TypeVar("T")
CHECK_SECONDS = 0.2
PROGRESS_SECONDS = 1.0
RETRY_SECONDS = 0.25


class Runner:
    def __init__(self, connection: Connection, identity: Worker, lease: float) -> None:
        self._connection, self._identity, self._lease = connection, identity, lease
        # Solving off the event loop keeps the lock renewed; one thread keeps jobs apart.
        self._solver = ThreadPoolExecutor(1, "solver")

    async def work(self, stop: asyncio.Event) -> None:
        """Runs jobs until `stop` is set. A job that is running then is finished first."""
        queue, lease_ms = self._connection.queue, milliseconds(self._lease)
        await queue.work(self._identity.pool, lease_ms, self._take, stop)

    async def _take(self, job_id: str, claim: str) -> bool:
        """Runs a job that the queue delivered. Returns False if it could not even be read."""
        attempt = Attempt(self._connection, job_id, claim, self._identity)
        while True:
            chunks_read = len(attempt.input)
            try:
                assignment = await _until_redis_answers(attempt.start, self._lease)
                break
            except ServiceError:
                if len(attempt.input) == chunks_read:  # A worker with a better link may do it.
                    log.warning("Gave up reading the job", extra={"job_id": job_id})
                    return False
        if assignment:
            await self._run(attempt, assignment)
        return True

    async def _run(self, attempt: Attempt, assignment: Assignment) -> None:
        """Runs one attempt. An error in it fails the job, and is not raised."""
        about = {"job_id": assignment.job.id}
        self._identity.job_id = assignment.job.id
        with metrics.BUSY.track_inprogress():
            try:
                outcome = await self._attempt(attempt, assignment)
            except Exception as error:
                failure = _failure(error)
                unexpected = failure.reason == "INTERNAL"
                log.error("Failed: %s", failure.message, exc_info=unexpected, extra=about)
                has_failed = await _until_redis_answers(lambda: attempt.fail(failure))
                outcome = "failed" if has_failed else "stopped"
            if outcome != "succeeded":
                # Waits for the solver to stop, so that the next job's time is not spent on that.
                loop = asyncio.get_running_loop()
                await loop.run_in_executor(self._solver, self._reset_device)
        self._identity.job_id = ""
        metrics.OUTCOMES.labels(outcome, self._identity.pool, assignment.job.device).inc()
        log.info("Attempt %s", outcome, extra=about | {"outcome": outcome})

    def _reset_device(self) -> None:
        try:
            torch.cuda.empty_cache()
            torch.ones(1, device=self._identity.device).item()
        except RuntimeError:
            # Some CUDA errors last as long as the process, which would then fail every job.
            log.exception("The device no longer works, so this worker exits")
            os._exit(1)

    async def _attempt(self, attempt: Attempt, assignment: Assignment) -> str:
        job = assignment.job
        log.info("Attempt %d begins", job.attempts, extra={"job_id": job.id})
        if job.attempts > 1:
            metrics.REDELIVERIES.inc()
        else:
            waited = job.start_time.ToMilliseconds() - job.create_time.ToMilliseconds()
            metrics.WAIT_TIME.observe(waited / 1000)

        monitor, loop = Monitor(), asyncio.get_running_loop()
        with metrics.RUN_TIME.labels(job.kind).time():
            solving = loop.run_in_executor(self._solver, self._solve, assignment, monitor)
            try:
                await _supervise(solving, attempt, monitor, assignment.time_limit)
                summary, chunks = await solving
            except StoppedError:
                return "stopped"
            finally:
                monitor.stopped = True
                solving.cancel()
            won = await _until_redis_answers(lambda: attempt.succeed(summary, chunks))
        return "succeeded" if won else "stopped"

    def _solve(self, assignment: Assignment, monitor: Monitor) -> tuple[bytes, list[bytes]]:
        def chunks_read() -> Iterator[bytes]:
            while assignment.chunks:  # Each is freed once it is decoded.
                monitor.report("reading")
                yield assignment.chunks.pop(0)

        header = assignment.header
        check_understood(header, "worker")
        votes = stored_votes(chunks_read())
        if len(votes.get("outcome", ())) != header.catalog.vote_count:
            message = "Redis lost part of the job's votes; set its maxmemory-policy to noeviction"
            raise JobFailedError(message, "INPUT_LOST")
        # A job that was stored before an upgrade lacks the defaults of the newer options.
        task = resolve(unversioned(header.task), header.catalog, contents_of(votes))
        summary, columns = analyse(task, header.catalog, votes, assignment.job.device, monitor)
        columns = {} if header.summary_only else columns
        chunks = result_chunks(columns, votes, model_count(header.catalog))
        return summary.SerializeToString(), [chunk.SerializeToString() for chunk in chunks]


async def _supervise(
    solving: "asyncio.Future[T]", attempt: Attempt, monitor: Monitor, time_limit: float
) -> None:
    """Publishes progress until the solver is done, cancelled or out of time."""
    deadline = time.monotonic() + time_limit
    published, next_progress = Progress(), 0.0
    while True:
        await asyncio.wait([solving], timeout=min(CHECK_SECONDS, time_limit))
        if solving.done():
            return
        now = time.monotonic()
        if now >= deadline:
            raise JobFailedError(
                f"the job ran past its time limit of {time_limit:g} s; raise it, or ask for less",
                "TIME_LIMIT",
            )
        progress = Progress(stage=monitor.stage, fraction=round(monitor.fraction, 2))
        is_news = progress != published and now >= next_progress
        if is_news:
            published, next_progress = progress, now + PROGRESS_SECONDS
        with suppress(ServiceError):  # Solving goes on while Redis is away.
            if not await attempt.report(progress if is_news else None):
                raise StoppedError


async def _until_redis_answers(action: Callable[[], Awaitable[T]], seconds: float = math.inf) -> T:
    """Repeats `action` while Redis is unavailable, for up to `seconds`. Logs the first failure."""

    def log_the_first(state: RetryCallState) -> None:
        if state.attempt_number == 1 and state.outcome:
            log.warning("%s", state.outcome.exception())

    async for trying in AsyncRetrying(
        retry=retry_if_exception_type(UnavailableError),
        stop=stop_after_delay(seconds),
        reraise=True,
        wait=wait_fixed(RETRY_SECONDS),
        before_sleep=log_the_first,
    ):
        with trying:
            answer = await action()
    return answer


def _failure(error: Exception) -> Failure:
    if isinstance(error, EvenhandError):
        return Failure(reason=error.reason, message=str(error))
    if is_out_of_memory(error):
        message = "the worker ran out of memory; give it more, or send fewer votes or models"
        return Failure(reason="OUT_OF_MEMORY", message=message)
    message = f"the solver raised {type(error).__name__}; the worker's log says more"
    return Failure(reason="INTERNAL", message=message)
