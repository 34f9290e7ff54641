"""Turns Evenhand's errors into gRPC statuses that carry their reason."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NoReturn

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from evenhand._core.errors import (
    EvenhandError,
    InputError,
    JobFailedError,
    NotFoundError,
    UnavailableError,
)
from evenhand._core.wire.protocol import ERROR_DOMAIN
from evenhand_server.gateway import metrics

log = logging.getLogger(__name__)
Context = grpc.aio.ServicerContext[Any, Any]

_BY_REASON = {
    "REQUEST_ID_REUSED": grpc.StatusCode.ALREADY_EXISTS,
    "CURSOR_EXPIRED": grpc.StatusCode.OUT_OF_RANGE,
    "QUEUE_FULL": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "STORE_FULL": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "NO_RESULT": grpc.StatusCode.FAILED_PRECONDITION,
    "NO_DATABASE": grpc.StatusCode.FAILED_PRECONDITION,
    "UPGRADE_NEEDED": grpc.StatusCode.UNIMPLEMENTED,
    "READ_ONLY": grpc.StatusCode.PERMISSION_DENIED,
    "UNAUTHENTICATED": grpc.StatusCode.UNAUTHENTICATED,
}
_BY_TYPE = {
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    UnavailableError: grpc.StatusCode.UNAVAILABLE,
    JobFailedError: grpc.StatusCode.ABORTED,
}


async def abort(context: Context, method: str, error: EvenhandError) -> NoReturn:
    code = _BY_REASON.get(error.reason) or _BY_TYPE.get(type(error), grpc.StatusCode.INTERNAL)
    metrics.REQUESTS.labels(method, code.name).inc()
    # The message travels twice in headers that a client caps at 8 KiB.
    message = str(error).encode()[:1500].decode(errors="ignore")
    status = status_pb2.Status(code=code.value[0], message=message)
    info = error_details_pb2.ErrorInfo(reason=error.reason, domain=ERROR_DOMAIN)
    if isinstance(error, NotFoundError) and error.resume_after:
        info.metadata["resume_after"] = error.resume_after
    status.details.add().Pack(info)
    await context.abort(code, message, rpc_status.to_status(status).trailing_metadata)


@asynccontextmanager
async def answering(context: Context, method: str) -> AsyncIterator[None]:
    try:
        yield
    except EvenhandError as error:
        await abort(context, method, error)
    except Exception:
        log.exception("%s failed", method)
        await abort(context, method, EvenhandError("the gateway failed; its log says why"))
    metrics.REQUESTS.labels(method, "OK").inc()
