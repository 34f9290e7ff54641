"""Requires a bearer token on every RPC but health checks, for as long as a stream is open."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import grpc

from evenhand._core.errors import ServiceError
from evenhand_server.gateway.statuses import Context, abort
from evenhand_server.gateway.tokens import Tokens

OPEN_SERVICE = "/grpc.health.v1.Health/"
# All that a read-only token may call. A new RPC is closed to it until it is listed here.
READING = {
    *("GetJob", "WaitJob", "ReadResult", "ListJobs", "WatchJobs", "ListWorkers"),
    *("GetBoard", "ListBoards", "ReadBoardResult", "ReadBoardHistory", "ExportBoard"),
    *("WatchBoard", "WatchBoards"),
    "ServerReflectionInfo",
}
# Returns the error for a call that may not go on, or else None.
Refusal = Callable[[], ServiceError | None]


class RequireToken(grpc.aio.ServerInterceptor):
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        if handler_call_details.method.startswith(OPEN_SERVICE):
            return await continuation(handler_call_details)
        refusal = partial(self._refusal, handler_call_details)
        if error := refusal():
            return grpc.stream_stream_rpc_method_handler(partial(_refuse, error))
        # A stream can outlast its token, so each of its messages is checked too.
        handler = await continuation(handler_call_details)
        if handler and handler.unary_stream:
            return handler._replace(unary_stream=partial(_send, handler.unary_stream, refusal))
        if handler and handler.stream_unary:
            return handler._replace(stream_unary=partial(_receive, handler.stream_unary, refusal))
        return handler

    def _refusal(self, call: grpc.HandlerCallDetails) -> ServiceError | None:
        holder = self._tokens.holder(call.invocation_metadata)
        if holder is None:
            return ServiceError(
                "the token is missing or wrong; set EVENHAND_TOKEN to one that the gateway accepts",
                "UNAUTHENTICATED",
            )
        if holder.is_read_only and call.method.rpartition("/")[2] not in READING:
            return ServiceError("this token is read-only; use one that may write", "READ_ONLY")
        return None


async def _refuse(error: ServiceError, _requests: Any, context: Context) -> None:
    await abort(context, "any", error)


async def _send(
    method: Any, refusal: Refusal, request: Any, context: Context
) -> AsyncIterator[Any]:
    async with aclosing(method(request, context)) as responses:
        async for response in responses:
            if error := refusal():
                await abort(context, "any", error)
            yield response


async def _receive(method: Any, refusal: Refusal, requests: Any, context: Context) -> Any:
    async def checked() -> AsyncIterator[Any]:
        async for request in requests:
            if error := refusal():
                raise error
            yield request

    return await method(checked(), context)
