"""Sends requests to a gateway, through outages, and turns failures into Evenhand's errors."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing
from typing import Protocol, TypeVar

import grpc
from google.protobuf.message import Message
from tenacity import AsyncRetrying

from evenhand._client.address import Target
from evenhand._client.asynchronous.channel import AsyncChannel, sleep
from evenhand._client.failures import translate
from evenhand._client.retries import SHORTEST_PAUSE, RetryPolicy
from evenhand._client.rpcs import Response, Watched, WatchRequest
from evenhand._core.deadline import LONGEST_SECONDS, Deadline
from evenhand._core.errors import UnavailableError

T = TypeVar("T")
# Gives an upload's messages anew for each try.
Upload = Callable[[], Iterator[Message]]


class AsyncTransport(Protocol):
    """Whoever answers the RPCs. The type of the `response` says which RPC is meant."""

    async def call(
        self, request: Message, response: type[Response], deadline: Deadline
    ) -> Response:
        """One request, and its one response."""

    async def upload(
        self, messages: Upload, response: type[Response], deadline: Deadline
    ) -> Response:
        """Many messages, and one response."""

    async def download(
        self, request: Message, response: type[Response], deadline: Deadline
    ) -> list[Response]:
        """One request, and all its responses."""

    def watch(self, request: WatchRequest, response: type[Watched]) -> AsyncIterator[Watched]:
        """Responses without end. Those without an event are heartbeats."""


class AsyncGateway:
    """The transport to a gateway."""

    def __init__(self, target: Target, retry_for: float) -> None:
        self._address, self._channel = target.address, AsyncChannel(target)
        self._policy = RetryPolicy(retry_for)

    async def close(self) -> None:
        await self._channel.close()

    async def call(
        self,
        request: Message,
        response: type[Response],
        deadline: Deadline,
        seconds_a_try: float = LONGEST_SECONDS,
    ) -> Response:
        await self._channel.let_watches_open(min(deadline.left(), deadline.for_call()))
        return await self._retrying(
            lambda: self._channel.call(request, response, deadline.for_call(seconds_a_try)),
            deadline,
        )

    async def upload(
        self, messages: Upload, response: type[Response], deadline: Deadline
    ) -> Response:
        await self._channel.let_watches_open(min(deadline.left(), deadline.for_call()))
        return await self._retrying(
            lambda: self._channel.upload(messages(), response, deadline.for_call()), deadline
        )

    async def download(
        self, request: Message, response: type[Response], deadline: Deadline
    ) -> list[Response]:
        async def read_all() -> list[Response]:
            responses = self._channel.stream(request, response, deadline.for_call())
            return [each async for each in responses]

        await self._channel.let_watches_open(min(deadline.left(), deadline.for_call()))
        return await self._retrying(read_all, deadline)

    def watch(self, request: WatchRequest, response: type[Watched]) -> AsyncIterator[Watched]:
        return self._channel.opened(self.follow(request, response))

    async def follow(
        self, request: WatchRequest, response: type[Watched]
    ) -> AsyncGenerator[Watched, None]:
        """As `watch`, but with the first heartbeat too. It resumes after each break."""

        async def connect() -> tuple[Watched, AsyncGenerator[Watched, None]] | None:
            if self._channel.is_closed:
                return None
            stream = self._channel.stream(request, response, None)
            return await anext(stream), stream

        while connected := await self._retrying(connect, Deadline()):
            first, stream = connected
            try:
                async with aclosing(stream):
                    request.after = first.cursor
                    yield first
                    async for each in stream:
                        request.after = each.cursor
                        yield each
            except grpc.RpcError as failure:
                if not isinstance(error := translate(failure, self._address), UnavailableError):
                    raise error from None
            await sleep(SHORTEST_PAUSE)

    async def _retrying(self, one_try: Callable[[], Awaitable[T]], deadline: Deadline) -> T:
        async def translated() -> T:
            try:
                answer = await one_try()
            except grpc.RpcError as failure:
                self._policy.note(error := translate(failure, self._address))
                raise error from None
            self._policy.note(None)
            return answer

        return await AsyncRetrying(**self._policy.for_one_call(deadline))(translated)
