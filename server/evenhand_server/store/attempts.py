"""A worker's side of a job: start it, report on it, and end it."""

from typing import Any, NamedTuple

from evenhand._core.errors import ServiceError, UnavailableError
from evenhand.v1.jobs_pb2 import Failure, Job, JobHeader, Progress, Worker
from evenhand_server.store.connection import Connection
from evenhand_server.store.records import job_from_list

MOST_ATTEMPTS = 3
EVENT_SUMMARY_BYTES = 256 << 10
STAGING_MS = 600_000
_LOST = (
    f"a worker died in each of {MOST_ATTEMPTS} attempts at this job; most likely the system "
    "killed it for its memory, so give workers more or send fewer votes"
)
WHEN_WORKERS_DIE = (MOST_ATTEMPTS, Failure(reason="WORKER_LOST", message=_LOST).SerializeToString())


class Assignment(NamedTuple):
    job: Job
    header: JobHeader
    time_limit: float
    chunks: list[bytes]


class Attempt:
    """Every method may be called again after a fault.

    Of all attempts at a job the first to succeed wins, but only the latest can fail it.
    """

    def __init__(self, connection: Connection, job_id: str, claim: str, worker: Worker) -> None:
        self._connection, self._job_id, self._worker = connection, job_id, worker
        self._claim, self._staged, self._has_tried_to_end = claim, 0, False
        self.input: list[bytes] = []

    async def start(self) -> Assignment | None:
        """Marks the job as running and reads it. None if it is no longer ours to run."""
        worker, (_, lock) = self._worker, self._connection.queue.key_patterns
        where = worker.name, worker.pool, worker.device
        if not (reply := await self._call("start", lock, *where, *WHEN_WORKERS_DIE)):
            return None
        fields, header, job_ms, overdue, count, first = reply
        if overdue:
            await self._connection.queue.put_first(worker.pool, overdue.decode())
        # A chunk at a time, carrying on after a fault, so that a slow link still gets there.
        self.input[:1] = [first or b""]
        for index in range(len(self.input), count):
            chunk = await self._connection.command("lindex", f"input:{self._job_id}", index)
            self.input.append(chunk or b"")
        job = job_from_list(fields)
        return Assignment(job, JobHeader.FromString(header), int(job_ms) / 1000, self.input)

    async def report(self, progress: Progress | None) -> bool:
        """Publishes any progress. Returns whether the job is still wanted from this attempt."""
        message = progress.SerializeToString() if progress else b""
        return bool(await self._call("report", message))

    async def succeed(self, summary: bytes, chunks: list[bytes]) -> bool:
        """Whether this attempt was the one to end the job."""
        if self._has_tried_to_end and not await self.report(None):
            return False  # The last try got through, or another attempt has the job.
        self._has_tried_to_end = True
        await self._stage(staged := chunks[:-1])
        in_event = int(len(summary) <= EVENT_SUMMARY_BYTES)
        status = await self._call("succeed", len(staged), summary, in_event, *chunks[-1:])
        if status == b"lost":
            self._staged = 0
            raise UnavailableError("Redis lost part of the result")
        return bool(status == b"ok")

    async def fail(self, failure: Failure) -> bool:
        return bool(await self._call("fail", failure.SerializeToString()))

    async def _stage(self, chunks: list[bytes]) -> None:
        """Each chunk has its own place, so a write that is repeated or late changes nothing."""
        places, first = (len(chunks), STAGING_MS), self._staged
        for index, chunk in enumerate(chunks[first:], first):
            if (
                index - first
            ) % 16 == 0:  # Often enough to outlast STAGING_MS on any link that works.
                await self._call("stage_result", *places)
            try:
                await self._connection.command("lset", f"staged:{self._claim}", index, chunk)
            except ServiceError as error:
                if error.reason != "STORE_FULL":
                    raise
                await self._call("stage_result", *places, index, chunk)
            self._staged += 1

    async def _call(self, operation: str, *arguments: bytes | str | int) -> Any:
        return await self._connection.call(operation, self._job_id, self._claim, *arguments)
