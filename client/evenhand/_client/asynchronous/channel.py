"""A gRPC channel for asyncio. `blocking/channel.py` has the same methods."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, suppress
from functools import cached_property
from typing import TypeVar

import grpc
from google.protobuf.message import Message

from evenhand._client.address import Target
from evenhand._client.rpcs import Response, rpc_for

T = TypeVar("T")
sleep = asyncio.sleep


class AsyncChannel:
    """Makes each call once. `seconds` bounds it, and a failure is a `grpc.RpcError`."""

    def __init__(self, target: Target) -> None:
        self._target, self.is_closed = target, False
        self._opening: set[asyncio.Task[None]] = set()

    @cached_property
    def _channel(self) -> grpc.aio.Channel:
        """Made on first use, because a channel belongs to the loop that is running then."""
        if credentials := self._target.credentials:
            return grpc.aio.secure_channel(self._target.address, credentials, self._target.options)
        return grpc.aio.insecure_channel(self._target.address, self._target.options)

    async def close(self) -> None:
        self.is_closed = True
        for opening in self._opening:
            opening.cancel()
        await self._channel.close(None)

    async def call(self, request: Message, response: type[Response], seconds: float) -> Response:
        start = self._channel.unary_unary(*rpc_for(response))
        return await start(request, timeout=seconds, metadata=self._target.metadata)

    async def upload(
        self, messages: Iterator[Message], response: type[Response], seconds: float
    ) -> Response:
        start = self._channel.stream_unary(*rpc_for(response))
        return await start(messages, timeout=seconds, metadata=self._target.metadata)

    async def stream(
        self, request: Message, response: type[Response], seconds: float | None
    ) -> AsyncGenerator[Response, None]:
        start = self._channel.unary_stream(*rpc_for(response))
        call = start(request, timeout=seconds, metadata=self._target.metadata)
        try:
            async for each in call:
                yield each
        finally:
            call.cancel()

    def opened(self, responses: AsyncGenerator[T, None]) -> AsyncIterator[T]:
        """A watch after its first response, which fixes what "now" means. That is read at once."""
        opening = None

        async def read_first() -> None:
            await anext(responses)

        with suppress(RuntimeError):  # Outside a loop, it opens when iteration begins.
            loop = asyncio.get_running_loop()
            self._opening.add(opening := loop.create_task(read_first()))
            opening.add_done_callback(self._opening.discard)

        async def rest() -> AsyncIterator[T]:
            await (opening or read_first())
            async with aclosing(responses):
                async for each in responses:
                    yield each

        return rest()

    async def let_watches_open(self, seconds: float) -> None:
        """So that a watch which was asked for earlier sees what this client does next."""
        if self._opening:
            await asyncio.wait(self._opening, timeout=seconds)
