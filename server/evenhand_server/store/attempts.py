"""A worker's side of a job: take it, report on it, and end it."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from evenhand._core.errors import UnavailableError
from evenhand.v1.jobs_pb2 import Failure, Job, JobHeader, Progress, Worker
from evenhand_server.store.connection import Connection, redis_faults
from evenhand_server.store.records import job_from_list

MOST_ATTEMPTS = 3
EVENT_SUMMARY_BYTES = 256 << 10
STAGING_MS = 600_000
_WORKER_LOST = Failure(
    reason="WORKER_LOST",
    message=(
        f"a worker died in each of {MOST_ATTEMPTS} attempts at this job; most likely the system "
        "killed it for its memory, so give workers more or send fewer votes"
    ),
)


@dataclass(frozen=True)
class Assignment:
    job: Job
    header: JobHeader
    time_limit: float
    chunks: list[bytes]


class Attempt:
    """Every method may be called again after a fault. Of all attempts, the first to end wins."""

    def __init__(self, connection: Connection, job_id: str) -> None:
        self._connection, self._job_id, self._claim = connection, job_id, secrets.token_hex(12)
        self.gave_up = False

    async def begin(self, worker: str) -> Assignment | None:
        """None if the job has ended, or ends now for having used up its attempts."""
        failure = _WORKER_LOST.SerializeToString()
        status, *reply = await self._connection.call(
            "begin", self._job_id, self._claim, worker, MOST_ATTEMPTS, failure
        )
        if status != b"begun":
            self.gave_up = status == b"gave_up"
            return None
        fields, header, job_ms, count, first = reply
        chunks = [first or b""]
        for start in range(1, count, 4):
            key = f"input:{self._job_id}"
            chunks += await self._connection.command("lrange", key, start, start + 3)
        job = job_from_list(fields)
        return Assignment(job, JobHeader.FromString(header), int(job_ms) / 1000, chunks)

    async def report(self, progress: Progress | None) -> bool:
        """Whether the job is still wanted."""
        message = progress.SerializeToString() if progress else b""
        return bool(await self._connection.call("report", self._job_id, message))

    async def succeed(self, summary: bytes, chunks: list[bytes]) -> bool:
        """Whether this attempt was the one to end the job."""
        staged, last = chunks[:-1], chunks[-1:]
        if staged:
            await self._stage(staged)
        in_event = int(len(summary) <= EVENT_SUMMARY_BYTES)
        status = await self._connection.call(
            "succeed", self._job_id, self._claim, len(staged), summary, in_event, *last
        )
        if status == b"lost":
            raise UnavailableError("Redis lost part of the result")
        return bool(status == b"ok")

    async def fail(self, failure: Failure) -> bool:
        await self._connection.command("unlink", f"staged:{self._claim}")
        return bool(await self._connection.call("fail", self._job_id, failure.SerializeToString()))

    async def _stage(self, chunks: Iterable[bytes]) -> None:
        key = f"{self._connection.prefix}staged:{self._claim}"
        with redis_faults():
            await self._connection.redis.unlink(key)
            for chunk in chunks:
                async with self._connection.redis.pipeline() as write:
                    await write.rpush(key, chunk).pexpire(key, STAGING_MS).execute()


async def heartbeat(connection: Connection, worker: Worker) -> None:
    await connection.call("heartbeat", worker.name, worker.SerializeToString())


async def retire(connection: Connection, worker: Worker) -> None:
    await connection.call("retire", worker.name)
