"""One attempt at one job, from taking it to its final state."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import torch

from evenhand._core import versions
from evenhand._core.errors import EvenhandError, JobFailedError, ServiceError, UnavailableError
from evenhand._core.resolving import resolve
from evenhand._core.wire import Columns, from_chunk, join, to_chunks
from evenhand.v1.comparisons_pb2 import VoteColumns
from evenhand.v1.jobs_pb2 import Failure, Progress, Worker
from evenhand.v1.results_pb2 import ResultColumns
from evenhand_server.analysis.run import analyse, is_out_of_memory
from evenhand_server.stats.monitor import Monitor, StoppedError
from evenhand_server.store.attempts import Assignment, Attempt
from evenhand_server.store.connection import Connection
from evenhand_server.worker import metrics

log = logging.getLogger(__name__)
T = TypeVar("T")
CHECK_SECONDS = 0.2
PROGRESS_SECONDS = 1.0


class Runner:
    def __init__(self, connection: Connection, identity: Worker, device: torch.device) -> None:
        self._connection, self._identity, self._device = connection, identity, device
        # Solving off the event loop keeps the lease renewed; one thread keeps jobs apart.
        self._solver = ThreadPoolExecutor(1, "solver")

    async def run_job(self, job_id: str) -> None:
        """Raises nothing for a job's own faults, for the queue would then forget the job."""
        attempt, about = Attempt(self._connection, job_id), {"job_id": job_id}
        self._identity.job_id = job_id
        try:
            with metrics.BUSY.track_inprogress():
                outcome = await self._attempt(attempt)
        except Exception as error:
            failure = _failure(error)
            unexpected = failure.reason == "INTERNAL"
            log.error("Failed: %s", failure.message, exc_info=unexpected, extra=about)
            outcome = "failed" if await _patiently(lambda: attempt.fail(failure)) else "stopped"
        finally:
            self._identity.job_id = ""
        if outcome == "failed" and self._device.type == "cuda":
            torch.cuda.empty_cache()
        metrics.OUTCOMES.labels(outcome).inc()
        log.info("Attempt %s", outcome, extra=about | {"outcome": outcome})

    async def _attempt(self, attempt: Attempt) -> str:
        assignment = await _patiently(lambda: attempt.begin(self._identity.name))
        if assignment is None:
            return "failed" if attempt.gave_up else "skipped"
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
            won = await _patiently(lambda: attempt.succeed(summary, chunks))
        return "succeeded" if won else "stopped"

    def _solve(self, assignment: Assignment, monitor: Monitor) -> tuple[bytes, list[bytes]]:
        def decoded() -> Iterator[Columns]:
            while assignment.chunks:  # Each is let go once it is read.
                monitor.report("reading")
                chunk = VoteColumns.FromString(assignment.chunks.pop(0))
                versions.check_all_known(chunk, "worker")
                yield from_chunk(chunk)

        header = assignment.header
        task = versions.unwrapped(header.task, "worker")
        versions.check_all_known(header, "worker")
        columns = join(decoded())
        if len(columns.get("outcome", ())) != header.catalog.vote_count:
            message = "Redis lost part of the job's votes; set its maxmemory-policy to noeviction"
            raise JobFailedError(message, "INPUT_LOST")
        # An older gateway has not filled in the defaults of the options that it lacks.
        task = resolve(task, header.catalog, columns)
        summary, columns = analyse(task, header.catalog, columns, self._device, monitor)
        chunks = [chunk.SerializeToString() for chunk in to_chunks(ResultColumns, columns)]
        return summary.SerializeToString(), chunks


async def _supervise(
    solving: "asyncio.Future[T]", attempt: Attempt, monitor: Monitor, time_limit: float
) -> None:
    """Publish progress until the solver is done, cancelled or out of time."""
    deadline, published, next_progress = time.monotonic() + time_limit, Progress(), 0.0
    while True:
        await asyncio.wait([solving], timeout=min(CHECK_SECONDS, time_limit))
        if solving.done():
            return
        now = time.monotonic()
        if now >= deadline:
            message = (
                f"the job ran past its time limit of {time_limit:g} s; raise it, or ask for less"
            )
            raise JobFailedError(message, "TIME_LIMIT")
        progress = Progress(stage=monitor.stage, fraction=round(monitor.fraction, 2))
        is_news = progress != published and now >= next_progress
        if is_news:
            published, next_progress = progress, now + PROGRESS_SECONDS
        with suppress(ServiceError):  # Solving goes on while Redis is away.
            if not await attempt.report(progress if is_news else None):
                raise StoppedError


async def _patiently(action: Callable[[], Awaitable[T]]) -> T:
    """Repeat until Redis is back."""
    while True:
        with suppress(UnavailableError):
            return await action()
        await asyncio.sleep(0.25)


def _failure(error: Exception) -> Failure:
    if isinstance(error, EvenhandError):
        return Failure(reason=error.reason, message=str(error))
    if is_out_of_memory(error):
        message = "the worker ran out of memory; give it more, or send fewer votes or models"
        return Failure(reason="OUT_OF_MEMORY", message=message)
    message = f"the solver raised {type(error).__name__}; the worker's log says more"
    return Failure(reason="INTERNAL", message=message)
