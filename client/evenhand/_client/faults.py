"""Turns gRPC failures into Evenhand's errors, and decides which are worth another try."""

import random
import re
import time
from typing import Any

import grpc
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from evenhand._core import versions
from evenhand._core.deadline import Deadline
from evenhand._core.errors import (
    EvenhandError,
    InputError,
    JobFailedError,
    NotFoundError,
    ServiceError,
    UnavailableError,
)

# A wrong address should fail fast; only a gateway that has answered before earns patience.
FIRST_CONTACT_SECONDS = 2.0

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
    if details == versions.FIRST_GATEWAYS_REFUSAL:
        return versions.upgrade_needed("gateway")
    if reason := _reason(failure):
        return _TYPES.get(code, ServiceError)(details, reason)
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


def _reason(failure: Any) -> str | None:
    """The reason that the gateway gave, if the failure is its own and not the network's."""
    try:
        status = rpc_status.from_call(failure)
    except ValueError:  # A proxy changed the status and left its details.
        return None
    info = error_details_pb2.ErrorInfo()
    return str(info.reason) if status and any(p.Unpack(info) for p in status.details) else None


class Patience:
    """A client's policy for outages. Every RPC is safe to repeat."""

    def __init__(self, address: str, retry_for: float) -> None:
        self.address, self.retry_for, self.has_answered = address, retry_for, False

    def outage(self, deadline: Deadline | None = None) -> "Outage":
        return Outage(self, deadline or Deadline())


class Outage:
    """The failures of one call, since it last heard from the gateway."""

    def __init__(self, patience: Patience, deadline: Deadline) -> None:
        self._patience, self._deadline = patience, deadline
        self._since: float | None = None

    def is_over(self) -> None:
        self._patience.has_answered, self._since = True, None

    def pause_after(self, failure: grpc.RpcError) -> float:
        """How long to wait before trying again; raises when that is no use."""
        patience, now = self._patience, time.monotonic()
        error = translate(failure, patience.address)
        patience.has_answered |= error.reason != UnavailableError.default_reason
        self._since = self._since or now
        allowed = min(
            patience.retry_for, float("inf") if patience.has_answered else FIRST_CONTACT_SECONDS
        )
        left = min(self._since + allowed - now, self._deadline.left())
        if not isinstance(error, UnavailableError) or left <= 0:
            raise error from None
        return min(left, random.uniform(0.05, min(1.0, 0.1 + (now - self._since) / 2)))
