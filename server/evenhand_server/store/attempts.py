"""A worker's side of a job: take it, report on it, and end it."""

import math
import secrets
import time
from dataclasses import dataclass
from typing import Any

from evenhand._core.errors import ServiceError, UnavailableError
from evenhand._core.wire.protocol import FINAL_STATES
from evenhand.v1.jobs_pb2 import JOB_STATE_QUEUED, Failure, Job, JobHeader, Progress, Worker
from evenhand_server.store.connection import Connection, milliseconds
from evenhand_server.store.events import START, Events
from evenhand_server.store.records import job_from_list

MOST_ATTEMPTS = 3
EVENT_SUMMARY_BYTES = 256 << 10
STAGING_MS = 600_000
# How often a lease is renewed while chunks are copied, which on a slow link can outlast it.
RENEWALS_A_LEASE = 20
_WORKER_LOST = Failure(
    reason="WORKER_LOST",
    message=(
        f"a worker died in each of {MOST_ATTEMPTS} attempts at this job; most likely the system "
        "killed it for its memory, so give workers more or send fewer votes"
    ),
)
# For the operations that take jobs back from silent workers.
WHEN_WORKERS_DIE = (MOST_ATTEMPTS, _WORKER_LOST.SerializeToString())


@dataclass(frozen=True)
class Assignment:
    job: Job
    header: JobHeader
    time_limit: float
    chunks: list[bytes]


class Attempt:
    """Every method may be called again after a fault.

    Of all attempts at a job the first to succeed wins, but only the latest can fail it.
    """

    def __init__(self, connection: Connection, worker: str, lease: float) -> None:
        self._connection, self._worker, self._lease = connection, worker, lease
        self._job_id, self._claim, self._cursor = "", secrets.token_hex(12), START
        self._input: list[bytes] = []
        self._staged, self._has_tried_to_end = 0, False

    async def take(self) -> Assignment | None:
        """Takes the next job, or returns None if none is waiting."""
        status, *reply = await self._connection.call(
            "take", self._claim, self._worker, milliseconds(self._lease), *WHEN_WORKERS_DIE
        )
        if status == b"idle":
            self._cursor = reply[0].decode()
            return None
        fields, header, job_ms, count, first = reply
        job = job_from_list(fields)
        if job.id != self._job_id or not self._input:
            self._job_id, self._input = job.id, [first or b""]
        # A chunk at a time, carrying on after a fault, so that a slow link still gets there.
        renewed = -math.inf
        while len(self._input) < count:
            chunk = await self._connection.command("lindex", f"input:{job.id}", len(self._input))
            self._input.append(chunk or b"")
            if time.monotonic() - renewed > self._lease / RENEWALS_A_LEASE:
                renewed = time.monotonic()
                await self.report(None)
        return Assignment(job, JobHeader.FromString(header), int(job_ms) / 1000, self._input)

    async def wait_for_work(self) -> None:
        """After `take` has found none: returns once a job is queued, or after a moment."""
        give_up = time.monotonic() + self._connection.read_timeout / 2
        while entries := await Events(self._connection).wait_after(self._cursor):
            self._cursor = entries[-1].event.cursor
            is_queued = any(entry.event.job.state == JOB_STATE_QUEUED for entry in entries)
            if is_queued or time.monotonic() > give_up:
                return

    async def report(self, progress: Progress | None) -> bool:
        """Renews the lease. Returns whether the job is still wanted from this attempt."""
        message = progress.SerializeToString() if progress else b""
        return bool(await self._call("report", message))

    async def succeed(self, summary: bytes, chunks: list[bytes]) -> bool:
        """Whether this attempt was the one to end the job."""
        staged, last = chunks[:-1], chunks[-1:]
        if self._has_tried_to_end and await self._has_ended():
            return False
        self._has_tried_to_end = True
        await self._stage(staged)
        in_event = int(len(summary) <= EVENT_SUMMARY_BYTES)
        status = await self._call("succeed", len(staged), summary, in_event, *last)
        if status == b"lost":
            self._staged = 0
            raise UnavailableError("Redis lost part of the result")
        return bool(status == b"ok")

    async def fail(self, failure: Failure) -> bool:
        return bool(await self._call("fail", failure.SerializeToString()))

    async def _stage(self, chunks: list[bytes]) -> None:
        """Each chunk has its own place, so a write that is repeated or late changes nothing."""
        renewed, places = -math.inf, (len(chunks), STAGING_MS)
        for index, chunk in enumerate(chunks[self._staged :], self._staged):
            if time.monotonic() - renewed > min(1, self._lease / RENEWALS_A_LEASE):
                renewed = time.monotonic()
                await self._call("stage_result", *places)
            try:
                await self._connection.command("lset", f"staged:{self._claim}", index, chunk)
            except ServiceError as error:
                if error.reason != "STORE_FULL":
                    raise
                await self._call("stage_result", *places, index, chunk)
            self._staged += 1

    async def _has_ended(self) -> bool:
        (fields,) = await self._connection.call("get", self._job_id)
        return not fields or job_from_list(fields).state in FINAL_STATES

    async def _call(self, operation: str, *arguments: bytes | int) -> Any:
        return await self._connection.call(operation, self._job_id, self._claim, *arguments)


async def heartbeat(connection: Connection, worker: Worker) -> None:
    await connection.call("heartbeat", worker.name, worker.SerializeToString())


async def retire(connection: Connection, worker: Worker) -> None:
    await connection.call("retire", worker.name)
