"""Bearer tokens, asked of every RPC but health."""

import hashlib
import hmac
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import grpc

from evenhand._core.errors import ServiceError
from evenhand_server.gateway.statuses import Context, abort

OPEN_SERVICE = "/grpc.health.v1.Health/"


def _digest(header: str | bytes) -> bytes:
    # Digests are equally long, so comparing them gives away not even a token's length.
    return hashlib.sha256(header.encode() if isinstance(header, str) else header).digest()


async def _refuse(_requests: Any, context: Context) -> None:
    message = "the token is missing or wrong; set EVENHAND_TOKEN to one that the gateway accepts"
    await abort(context, "any", ServiceError(message, "UNAUTHENTICATED"))


class RequireToken(grpc.aio.ServerInterceptor):
    def __init__(self, tokens: Sequence[str]) -> None:
        self._accepted = [_digest(f"Bearer {token}") for token in tokens]

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        headers = dict(handler_call_details.invocation_metadata)
        given = _digest(headers.get("authorization", ""))
        matches = [hmac.compare_digest(given, accepted) for accepted in self._accepted]
        if any(matches) or handler_call_details.method.startswith(OPEN_SERVICE):
            return await continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(_refuse)
