"""The RPCs of board_service.proto. `boards/service.py` has their answers."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import grpc

from evenhand.v1 import board_service_pb2 as pb
from evenhand_server.boards.arrival import Arrival
from evenhand_server.gateway import metrics
from evenhand_server.gateway.boards.keeper import BoardKeeper, keeper_or_refusal
from evenhand_server.gateway.jobs.submission import next_message
from evenhand_server.gateway.statuses import Context, answering
from evenhand_server.gateway.tokens import Tokens

SERVICE = pb.DESCRIPTOR.services_by_name["BoardService"]


class BoardServicer:
    """`keeper` is None on a gateway that has no database."""

    def __init__(self, keeper: BoardKeeper | None, tokens: Tokens) -> None:
        self._keeper, self._tokens = keeper, tokens

    def handler(self) -> grpc.GenericRpcHandler:
        handlers = {}
        for method in SERVICE.methods:
            make: Any
            if method.name == "AddBatch":
                make = partial(grpc.stream_unary_rpc_method_handler, self._add)
            elif method.name == "WatchBoard":
                make = partial(grpc.unary_stream_rpc_method_handler, self._watch)
            elif method.server_streaming:
                make = partial(
                    grpc.unary_stream_rpc_method_handler, partial(self._many, method.name)
                )
            else:
                make = partial(grpc.unary_unary_rpc_method_handler, partial(self._one, method.name))
            request, response = (
                getattr(pb, t.name) for t in (method.input_type, method.output_type)
            )
            handlers[method.name] = make(request.FromString, response.SerializeToString)
        return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)

    async def _add(self, requests: AsyncIterator[pb.AddBatchRequest], context: Context) -> Any:
        async with answering(context, "AddBatch"):
            keeper, messages = keeper_or_refusal(self._keeper), aiter(requests)
            limits = keeper.boards.limits
            arrival = await keeper.in_thread(Arrival, await next_message(messages, limits), limits)
            while (message := await next_message(messages, limits)) is not None:
                arrival.add(message)
            return await keeper.in_thread(
                keeper.boards.add, arrival, self._tokens.name(context.invocation_metadata())
            )

    async def _watch(self, request: pb.WatchBoardRequest, context: Context) -> AsyncIterator[Any]:
        async with answering(context, "WatchBoard"):
            with metrics.WATCHERS.track_inprogress():
                async for response in keeper_or_refusal(self._keeper).follow(request):
                    yield response

    async def _many(self, method: str, request: Any, context: Context) -> AsyncIterator[Any]:
        async with answering(context, method):
            keeper = keeper_or_refusal(self._keeper)
            call = await keeper.in_thread(
                keeper.boards.begin, request, self._tokens.name(context.invocation_metadata())
            )
            fitted = await keeper.refits.fitted(call.want) if call.want else None
            responses = keeper.boards.answer(call, fitted)
            while (response := await keeper.in_thread(next, responses, None)) is not None:
                yield response

    async def _one(self, method: str, request: Any, context: Context) -> Any:
        (response,) = [each async for each in self._many(method, request, context)]
        return response
