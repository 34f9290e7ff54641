"""Looks up, lists and cancels jobs, and reads their results."""

import re
from collections.abc import AsyncIterator, Sequence
from itertools import accumulate

from evenhand._core.errors import InputError, NotFoundError, ServiceError
from evenhand._core.text import quoted
from evenhand._core.wire.protocol import JobState
from evenhand.v1.jobs_pb2 import Job, Worker
from evenhand_server.fingerprint import request_key
from evenhand_server.store.connection import Connection
from evenhand_server.store.records import job_from_list

# Well under the 4 MiB that a stock gRPC client takes.
LARGEST_REPLY_BYTES = 2 << 20


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def get(self, job_id: str) -> Job:
        return _found(job_id, (await self._connection.call("get", job_id))[0])

    async def get_many(self, ids: Sequence[str]) -> list[Job]:
        """Those of the jobs that have not expired."""
        records = await self._connection.call("get", *ids)
        return [job_from_list(fields) for fields in records if fields]

    async def for_request(self, request_id: str) -> Job | None:
        """The job that a request id made. None if there is none, or if its result has expired."""
        _, *found = await self._connection.call("find_request", request_key(request_id), "")
        return job_from_list(found[0]) if found else None

    async def cancel(self, job_id: str) -> Job:
        if (job := _found(job_id, await self._connection.call("cancel", job_id))).pool:
            await self._connection.queue.remove(job.pool, job.id)
        return job

    async def page(self, token: str, size: int) -> tuple[list[Job], str]:
        """The jobs older than the token, newest first, and the next token."""
        if not re.fullmatch(r"([0-9a-f]{24})?", token):
            raise InputError("page_token is not one that ListJobs gave")
        start = f"({token}" if token else "+"
        ids = await self._connection.command("zrevrangebylex", "jobs", start, "-", 0, size + 1)
        records = await self._connection.call("get", *ids[:size])
        ends = accumulate(sum(map(len, fields)) for fields in records)
        size = sum(end <= LARGEST_REPLY_BYTES for end in ends)
        following = ids[size - 1].decode() if len(ids) > size else ""
        return [job_from_list(fields) for fields in records[:size] if fields], following

    async def result(self, job_id: str, include_columns: bool) -> AsyncIterator[bytes]:
        """Yields the serialized summary, and then the chunks of columns."""
        fields, count, parts = await self._connection.call("result", job_id, int(include_columns))
        if (state := JobState(_found(job_id, fields).state)) != JobState.SUCCEEDED:
            raise ServiceError(f"job {job_id} has no result: it is {state}", "NO_RESULT")
        sent = 0
        while parts:
            for part in parts:
                yield part
            sent += len(parts)
            if sent == count or not include_columns:
                return
            parts = await self._connection.command("lrange", f"result:{job_id}", sent, sent + 1)
        message = f"the result of job {job_id} has expired; submit it again"
        raise NotFoundError(message, "RESULT_EXPIRED")

    async def small_result(self, job_id: str) -> list[bytes]:
        """The whole of a result that fits in a small message, or else nothing."""
        parts: list[bytes] = await self._connection.call("small_result", job_id)
        return parts if sum(map(len, parts)) <= LARGEST_REPLY_BYTES else []

    async def workers(self) -> list[Worker]:
        stored = await self._connection.command("hvals", "workers")
        return sorted(map(Worker.FromString, stored), key=lambda worker: worker.name)


def _found(job_id: str, fields: list[bytes]) -> Job:
    if not fields:
        raise NotFoundError(f"there is no job {quoted(job_id)}; the id is wrong, or it has expired")
    return job_from_list(fields)
