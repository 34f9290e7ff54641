"""Stores a job's input a chunk at a time, and makes the job once it is whole."""

import asyncio
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from typing import Any

from evenhand._core.errors import ServiceError, UnavailableError
from evenhand._core.tasks.kinds import kind_of
from evenhand._core.wire.versions import unversioned
from evenhand.v1.jobs_pb2 import Job, JobHeader
from evenhand_server.fingerprint import request_id_reused, request_key
from evenhand_server.limits import Limits
from evenhand_server.pools import pools_for
from evenhand_server.sizes import result_bytes, size_class
from evenhand_server.store.connection import Connection, milliseconds
from evenhand_server.store.records import job_from_list


class Upload:
    def __init__(
        self, connection: Connection, header: JobHeader, limits: Limits, submitter: str
    ) -> None:
        self._connection, self._header, self._limits = connection, header, limits
        # Ids sort by time, which is the order that jobs are listed in.
        self._id = f"{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"
        self._request = request_key(header.request_id)
        self._staged = self._staged_bytes = 0
        # The size of all the votes once unpacked, as they are in a worker and in a result.
        self.plain_bytes = 0
        self._submitter, self._repeat = submitter, False
        self._kind, self._fit = kind_of(header.task)[0], copy(header.task.fit)
        self._appending: asyncio.Task[None] | None = None

    async def stage(self, chunk: bytes, bytes_to_follow: int) -> None:
        """Starts to store a chunk, and returns early so that the next can be read meanwhile."""
        await self._appended()
        if not self._staged and not self._repeat:
            # A repeated request needs no room: its content is only compared.
            (status, *_) = await self._connection.call("find_request", self._request, "")
            self._repeat = status != b"new"
        if not self._repeat:
            index, room = self._staged, self._room_for(chunk, bytes_to_follow)
            self._check(await self._connection.call("stage", self._id, index, len(chunk), *room))
            keep_ms = milliseconds(2 * self._limits.upload_seconds)
            append = self._connection.append(f"input:{self._id}", chunk, keep_ms)
            self._appending = asyncio.create_task(append)

    async def create(
        self,
        last_chunk: bytes,
        header: JobHeader,
        digest: str,
        older_digests: Iterable[str],
        votes: int,
    ) -> tuple[Job, bool]:
        """The job, and whether it is new. `header` has the task's defaults filled in.

        An earlier job with this request id is returned if it has any of the digests.
        """
        await self._appended()
        limits, fit, catalog = self._limits, unversioned(header.task).fit, header.catalog
        size, pools = size_class(self._kind, fit, catalog), pools_for(header.device, fit, catalog)
        record = Job(id=self._id, kind=self._kind.name, submitter=self._submitter, votes=votes)
        record.MergeFrom(Job(request_id=header.request_id, labels=header.labels))
        fields: tuple[str | bytes | int, ...] = (
            *("digest", digest, "size", size, "pools", " ".join(pools)),
            *("record", record.SerializeToString(), "header", header.SerializeToString()),
            *("job_ms", milliseconds(header.time_limit_seconds or limits.job_seconds)),
            *("result_ms", milliseconds(limits.result_seconds)),
            *("record_ms", milliseconds(max(limits.job_record_seconds, limits.result_seconds))),
        )
        chunk = () if self._repeat else (self._staged, last_chunk, *self._room_for(last_chunk, 0))
        reply = await self._find_or_create(digest, chunk, fields)
        if reply[0] == b"conflict":
            reply = await self._find_or_create(" ".join(older_digests), chunk, fields)
        self._check(reply)
        job = job_from_list(reply[1])
        if created := reply[0] == b"created":
            self._staged = 0
            await self._connection.queue.add(job.pool, job.id, size)
        return job, created

    async def abandon(self) -> None:
        """Frees the staged chunks, unless they became a job."""
        with suppress(ServiceError):
            await self._appended()
        if self._staged:
            await self._connection.call("abandon", self._id)

    async def _find_or_create(self, digests: str, chunk: Any, fields: Any) -> Any:
        call, request = self._connection.call, (self._request, digests)
        try:
            if not self._repeat:
                return await call("create", self._id, *chunk, *request, *fields)
        except ServiceError as error:
            if error.reason != "STORE_FULL" or (await call("find_request", *request))[0] == b"new":
                raise
        return await call("find_request", *request)

    async def _appended(self) -> None:
        appending, self._appending = self._appending, None
        if appending:
            await appending

    def _room_for(self, chunk: bytes, bytes_to_follow: int) -> tuple[int, ...]:
        """Counts the chunk as staged. Returns the arguments for the script's check of free room."""
        limits, coming = self._limits, len(chunk) + bytes_to_follow
        whole = max(self._staged_bytes + coming, self.plain_bytes)
        limits.check("max_queued_bytes", "the size of the votes in bytes", whole)
        reserve = result_bytes(self._kind, self._fit, self._header.catalog, whole)
        self._staged += 1
        self._staged_bytes += len(chunk)
        return coming, reserve, limits.max_queued_bytes, milliseconds(limits.upload_seconds)

    def _check(self, reply: Any) -> None:
        match reply[0]:
            case b"conflict":
                raise request_id_reused(self._header.request_id)
            case b"queue_full":
                raise ServiceError(
                    f"the queue is full (max_queued_bytes is {self._limits.max_queued_bytes:,}); "
                    "submit again once some jobs have ended",
                    "QUEUE_FULL",
                )
            case b"lost" | b"new":
                raise UnavailableError("part of the upload expired; submit it again", "UPLOAD_LOST")
