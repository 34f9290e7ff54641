"""Turns gRPC failures into Evenhand's errors."""

import re
from typing import Any

import grpc
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from evenhand._core.errors import (
    EvenhandError,
    InputError,
    JobFailedError,
    NotFoundError,
    ServiceError,
    UnavailableError,
)
from evenhand._core.wire import versions

_TYPES: dict[grpc.StatusCode, type[EvenhandError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: InputError,
    grpc.StatusCode.ALREADY_EXISTS: InputError,
    grpc.StatusCode.NOT_FOUND: NotFoundError,
    grpc.StatusCode.OUT_OF_RANGE: NotFoundError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    grpc.StatusCode.ABORTED: JobFailedError,
}
# What gRPC itself reports of a connection that is missing or breaks in mid-call.
_BROKEN = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.DEADLINE_EXCEEDED,
}


def translate(failure: Any, address: str) -> EvenhandError:
    """The error that a failed call to the gateway at `address` stands for."""
    code, details = failure.code(), failure.details() or ""
    # This client always sends a task, so a gateway that finds none does not know its form.
    if details.startswith("task is missing"):
        return versions.upgrade_needed("gateway")
    if (info := _error_info(failure)) and info.reason:
        error = _TYPES.get(code, ServiceError)(details, info.reason)
        if isinstance(error, NotFoundError):
            error.resume_after = info.metadata.get("resume_after")
        return error
    if refusal := re.search(r"http2 header with status: (413|40[0-5])", details):
        if refusal[1] == "413":
            return InputError(
                f"a proxy at {address} refuses an upload this large (HTTP 413); raise its limit, "
                "which in nginx is client_max_body_size",
                "LIMIT_EXCEEDED",
            )
        return ServiceError(
            f"{address} answered HTTP {refusal[1]}; check that it passes gRPC on to a gateway",
            code.name,
        )
    if code == grpc.StatusCode.UNIMPLEMENTED:
        message = f"the gateway at {address} does not know this call; upgrade the service"
        return ServiceError(message, versions.UPGRADE_NEEDED)
    if code in _BROKEN:
        return UnavailableError(
            f"cannot reach a gateway at {address} ({details.rpartition('last error: ')[2]}); check "
            "the address and TLS, or start one with `evenhand serve`"
        )
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
        return InputError(
            "the names in the votes come to over 4 MiB; shorten them", "LIMIT_EXCEEDED"
        )
    return ServiceError(f"{address} answered {code.name}: {details}", code.name)


def _error_info(failure: Any) -> error_details_pb2.ErrorInfo | None:
    """What the gateway said of it, if the failure is its own and not the network's."""
    try:
        status = rpc_status.from_call(failure)
    except ValueError:  # A proxy changed the status and left its details.
        return None
    info = error_details_pb2.ErrorInfo()
    return info if status and any(p.Unpack(info) for p in status.details) else None
