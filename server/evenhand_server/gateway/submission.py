"""Receives one upload, holding no more than a batch of it at a time."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress

import numpy as np

from evenhand._core import versions
from evenhand._core.errors import InputError, ServiceError, UnavailableError
from evenhand._core.wire import Columns, from_chunk
from evenhand.v1.jobs_pb2 import Job, JobHeader
from evenhand.v1.service_pb2 import SubmitJobRequest
from evenhand_server.admission import Admission
from evenhand_server.limits import Limits
from evenhand_server.store.connection import Connection
from evenhand_server.store.uploads import Upload

# Checking a header this large could hold up other requests.
LARGE_HEADER_BYTES = 8 << 10


class _Fingerprint:
    """The same for the same job, however its votes were cut into batches."""

    def __init__(self) -> None:
        self._columns: defaultdict[str, hashlib._Hash] = defaultdict(hashlib.sha256)

    def add(self, columns: Columns) -> None:
        for name, column in columns.items():
            if column.dtype == object:
                self._columns[name].update("".join(f"{len(t)}:{t}" for t in column).encode())
            else:
                self._columns[name].update(np.ascontiguousarray(column).data)

    def finish(self, header: JobHeader) -> str:
        whole = hashlib.sha256(header.SerializeToString(deterministic=True))
        for name in sorted(self._columns):
            whole.update(name.encode() + self._columns[name].digest())
        return whole.hexdigest()


async def receive(
    requests: AsyncIterator[SubmitJobRequest],
    connection: Connection,
    limits: Limits,
    submitter: str,
) -> tuple[Job, bool]:
    """The job, and whether it is new."""
    request = await _next(requests, limits)
    if request is None or not request.HasField("header"):
        raise InputError("header is missing from the upload's first message")
    header, needs = JobHeader(), list(request.header.task.versioned.needs)
    header.CopyFrom(request.header)
    header.task.CopyFrom(versions.unwrapped(request.header.task, "gateway"))
    if header.ByteSize() > LARGE_HEADER_BYTES:
        admission = await asyncio.to_thread(Admission, header, limits)
    else:
        admission = Admission(header, limits)

    upload, fingerprint = Upload(connection, header, limits, submitter), _Fingerprint()
    # One chunk is held back to go with the job's creation: a small job is then a single write.
    chunk, rows_left, row_bytes = b"", header.catalog.vote_count, 0
    try:
        while request is not None:
            versions.check_all_known(request, "gateway")
            columns = from_chunk(request.votes)
            admission.add(columns)
            fingerprint.add(columns)
            if columns:
                if chunk:
                    await upload.stage(chunk, rows_left * row_bytes)
                chunk = request.votes.SerializeToString()
            if rows := len(request.votes.outcome):
                rows_left, row_bytes = rows_left - rows, len(chunk) // rows
            request = await _next(requests, limits)
            if request is not None and request.HasField("header"):
                raise InputError("header belongs in the upload's first message only")
        digest = fingerprint.finish(header)
        task = admission.finish()
        # Wrapped here too, so that an old worker refuses it whatever client sent it.
        header.task.CopyFrom(versions.wrapped(task, admission.present, needs))
        return await upload.create(chunk, header, digest)
    finally:
        with suppress(ServiceError):  # The sweep frees what cannot be freed now.
            await asyncio.shield(upload.abandon())


async def _next(
    requests: AsyncIterator[SubmitJobRequest], limits: Limits
) -> SubmitJobRequest | None:
    try:
        async with asyncio.timeout(limits.upload_seconds):
            return await anext(requests, None)
    except TimeoutError:
        message = f"the upload was silent for {limits.upload_seconds:g} s; submit it again"
        raise UnavailableError(message, "UPLOAD_LOST") from None
