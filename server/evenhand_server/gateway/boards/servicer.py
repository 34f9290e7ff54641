"""The RPCs of board_service.proto. `boards/service.py` has their answers."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from evenhand.v1 import board_service_pb2 as pb
from evenhand_server.boards.batch_upload import BatchUpload
from evenhand_server.boards.service import BoardRequest
from evenhand_server.boards.watches import WatchRequest, WatchResponse
from evenhand_server.gateway import metrics
from evenhand_server.gateway.boards.manager import BoardManager, require_manager
from evenhand_server.gateway.jobs.submission import next_message
from evenhand_server.gateway.statuses import Context, answering
from evenhand_server.gateway.tokens import Tokens

SERVICE = pb.DESCRIPTOR.services_by_name["BoardService"]


class BoardServicer:
    """`manager` is None on a gateway that has no database."""

    def __init__(self, manager: BoardManager | None, tokens: Tokens) -> None:
        self._manager, self._tokens = manager, tokens

    def handler(self) -> grpc.GenericRpcHandler:
        handlers = {method.name: self._handler_for(method) for method in SERVICE.methods}
        return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)

    def _handler_for(self, method: MethodDescriptor) -> "grpc.RpcMethodHandler[Any, Any]":
        """Chooses by the type of the request. The RPC's name is only for metrics and logs."""
        name, request = method.name, GetMessageClass(method.input_type)
        codec = request.FromString, GetMessageClass(method.output_type).SerializeToString
        if request is pb.AddBatchRequest:
            return grpc.stream_unary_rpc_method_handler(partial(self._add, name), *codec)
        if issubclass(request, WatchRequest):
            return grpc.unary_stream_rpc_method_handler(partial(self._watch, name), *codec)
        assert issubclass(request, BoardRequest), f"{name} has no answer"
        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(partial(self._stream, name), *codec)
        return grpc.unary_unary_rpc_method_handler(partial(self._unary, name), *codec)

    async def _add(
        self, method: str, requests: AsyncIterator[pb.AddBatchRequest], context: Context
    ) -> pb.AddBatchResponse:
        async with answering(context, method):
            manager = require_manager(self._manager)
            messages, limits = aiter(requests), manager.boards.limits
            first = await next_message(messages, limits)
            upload = await manager.in_thread(BatchUpload, first, limits)
            while (message := await next_message(messages, limits)) is not None:
                await asyncio.to_thread(upload.add, message)
            submitter = self._tokens.name(context.invocation_metadata())
            return await manager.in_thread(manager.boards.add, upload, submitter)

    async def _watch(
        self, method: str, request: WatchRequest, context: Context
    ) -> AsyncIterator[WatchResponse]:
        async with answering(context, method):
            with metrics.WATCHERS.track_inprogress():
                async for response in require_manager(self._manager).follow(request):
                    yield response

    async def _stream(
        self, method: str, request: BoardRequest, context: Context
    ) -> AsyncIterator[Message]:
        async with answering(context, method):
            manager = require_manager(self._manager)
            submitter = self._tokens.name(context.invocation_metadata())
            prepared = await manager.in_thread(manager.boards.prepare, request, submitter)
            fit = await manager.refits.get_fit(prepared.needs) if prepared.needs else None
            responses = manager.boards.answer(prepared, fit)
            while (response := await manager.in_thread(next, responses, None)) is not None:
                yield response

    async def _unary(self, method: str, request: BoardRequest, context: Context) -> Message:
        (response,) = [each async for each in self._stream(method, request, context)]
        return response
