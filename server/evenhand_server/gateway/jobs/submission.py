"""Receives one upload, holding only a few of its chunks in memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from copy import copy

from evenhand._core.errors import InputError, ServiceError, UnavailableError
from evenhand._core.votes.columns import as_count
from evenhand._core.votes.packing import votes_in
from evenhand._core.wire.chunks import M
from evenhand._core.wire.versions import check_understood, unversioned, versioned
from evenhand.v1.jobs_pb2 import Job
from evenhand.v1.service_pb2 import SubmitJobRequest
from evenhand_server.admission import Admission
from evenhand_server.fingerprint import Fingerprint
from evenhand_server.limits import Limits
from evenhand_server.store.connection import Connection
from evenhand_server.store.uploads import Upload

# A larger header is checked in a thread, so that it does not hold up other requests.
LARGE_HEADER_BYTES = 8 << 10


async def receive(
    requests: AsyncIterator[SubmitJobRequest],
    connection: Connection,
    limits: Limits,
    submitter: str,
) -> tuple[Job, bool]:
    """Checks and stores an upload. Returns the job, and whether it is new."""
    request = await next_message(requests, limits)
    if request is None or not request.HasField("header"):
        raise InputError("header is missing from the upload's first message")
    check_understood(request, "gateway")
    header = copy(request.header)
    header.task.CopyFrom(unversioned(request.header.task))
    if header.ByteSize() > LARGE_HEADER_BYTES:
        admission = await asyncio.to_thread(Admission, header, limits)
    else:
        admission = Admission(header, limits)

    upload, fingerprint = Upload(connection, header, limits, submitter), Fingerprint()
    # One chunk is held back to go with the job's creation: a small job is then a single write.
    chunk, rows_left, row_bytes = b"", header.catalog.vote_count, 0
    loop = asyncio.get_running_loop()
    try:
        while request is not None:
            votes, columns = votes_in(request)
            admission.add(columns)
            if columns and chunk:
                # Hashing is most of the gateway's work, so it goes on while Redis is waited for.
                hashing = loop.run_in_executor(None, fingerprint.add, columns)
                await upload.stage(chunk, rows_left * row_bytes)
                await hashing
            else:
                fingerprint.add(columns)
            if columns:
                chunk = votes.SerializeToString()
            if rows := len(columns.get("outcome", ())):
                rows_left, row_bytes = rows_left - rows, len(chunk) // rows
                widths = (each.itemsize for each in columns.values() if each.dtype != object)
                upload.plain_bytes = header.catalog.vote_count * sum(widths)
            request = await next_message(requests, limits)
            if request is not None:
                check_understood(request, "gateway")
                if request.HasField("header"):
                    raise InputError("header belongs in the upload's first message only")
        resolved = copy(header)
        resolved.task.CopyFrom(versioned(admission.finish()))
        digests = fingerprint.job_digest(header), fingerprint.legacy_job_digests(header)
        return await upload.create(chunk, resolved, *digests, as_count(admission.total_weight))
    finally:
        with suppress(ServiceError):  # The sweep frees what cannot be freed now.
            await asyncio.shield(upload.abandon())


async def next_message(requests: AsyncIterator[M], limits: Limits) -> M | None:
    """The upload's next message, or None at its end."""
    try:
        async with asyncio.timeout(limits.upload_seconds):
            return await anext(requests, None)
    except TimeoutError:
        message = f"the upload was silent for {limits.upload_seconds:g} s; submit it again"
        raise UnavailableError(message, "UPLOAD_LOST") from None
