"""A blocking gRPC channel. `asynchronous/channel.py` has the same methods, and describes them."""

import time
from collections.abc import Generator, Iterator
from typing import TypeVar

import grpc
from google.protobuf.message import Message

from evenhand._client.address import Target
from evenhand._client.rpcs import Response, rpc_for

T = TypeVar("T")
sleep = time.sleep


class Channel:
    def __init__(self, target: Target) -> None:
        self._metadata, self.is_closed = target.metadata, False
        if target.credentials:
            self._channel = grpc.secure_channel(target.address, target.credentials, target.options)
        else:
            self._channel = grpc.insecure_channel(target.address, target.options)

    def close(self) -> None:
        self.is_closed = True
        self._channel.close()

    def call(self, request: Message, response: type[Response], seconds: float) -> Response:
        return self._channel.unary_unary(*rpc_for(response))(request, seconds, self._metadata)

    def upload(
        self, messages: Iterator[Message], response: type[Response], seconds: float
    ) -> Response:
        return self._channel.stream_unary(*rpc_for(response))(messages, seconds, self._metadata)

    def stream(
        self, request: Message, response: type[Response], seconds: float | None
    ) -> Generator[Response, None, None]:
        call = self._channel.unary_stream(*rpc_for(response))(request, seconds, self._metadata)
        try:
            yield from call
        finally:
            call.cancel()

    def opened(self, responses: Generator[T, None, None]) -> Iterator[T]:
        next(responses)
        return responses

    def let_watches_open(self, seconds: float) -> None:
        """There is nothing to wait for, as a watch is open by the time that `opened` returns."""
