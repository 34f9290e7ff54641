# Generated from asynchronous/transport.py by `make stubs`. Do not edit.
"""Sends requests to a gateway, through outages, and turns failures into Evenhand's errors."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Protocol, TypeVar

import grpc
from google.protobuf.message import Message
from tenacity import Retrying

from evenhand._client.address import Target
from evenhand._client.blocking.channel import Channel, sleep
from evenhand._client.failures import translate
from evenhand._client.retries import SHORTEST_PAUSE, RetryPolicy
from evenhand._client.rpcs import Response, Watched, WatchRequest
from evenhand._core.deadline import LONGEST_SECONDS, Deadline
from evenhand._core.errors import UnavailableError

T = TypeVar("T")
# Gives an upload's messages anew for each try.
Upload = Callable[[], Iterator[Message]]


class Transport(Protocol):
    """Whoever answers the RPCs. The type of the `response` says which RPC is meant."""

    def call(self, request: Message, response: type[Response], deadline: Deadline) -> Response:
        """One request, and its one response."""

    def upload(self, messages: Upload, response: type[Response], deadline: Deadline) -> Response:
        """Many messages, and one response."""

    def download(
        self, request: Message, response: type[Response], deadline: Deadline
    ) -> list[Response]:
        """One request, and all its responses."""

    def watch(self, request: WatchRequest, response: type[Watched]) -> Iterator[Watched]:
        """Responses without end. Those without an event are heartbeats."""


class Gateway:
    """The transport to a gateway."""

    def __init__(self, target: Target, retry_for: float) -> None:
        self._address, self._channel = target.address, Channel(target)
        self._policy = RetryPolicy(retry_for)

    def close(self) -> None:
        self._channel.close()

    def call(
        self,
        request: Message,
        response: type[Response],
        deadline: Deadline,
        seconds_a_try: float = LONGEST_SECONDS,
    ) -> Response:
        self._channel.let_watches_open(min(deadline.left(), deadline.for_call()))
        return self._retrying(
            lambda: self._channel.call(request, response, deadline.for_call(seconds_a_try)),
            deadline,
        )

    def upload(self, messages: Upload, response: type[Response], deadline: Deadline) -> Response:
        self._channel.let_watches_open(min(deadline.left(), deadline.for_call()))
        return self._retrying(
            lambda: self._channel.upload(messages(), response, deadline.for_call()), deadline
        )

    def download(
        self, request: Message, response: type[Response], deadline: Deadline
    ) -> list[Response]:
        def read_all() -> list[Response]:
            responses = self._channel.stream(request, response, deadline.for_call())
            return list(responses)

        self._channel.let_watches_open(min(deadline.left(), deadline.for_call()))
        return self._retrying(read_all, deadline)

    def watch(self, request: WatchRequest, response: type[Watched]) -> Iterator[Watched]:
        return self._channel.opened(self.follow(request, response))

    def follow(self, request: WatchRequest, response: type[Watched]) -> Generator[Watched, None]:
        """As `watch`, but with the first heartbeat too. It resumes after each break."""

        def connect() -> tuple[Watched, Generator[Watched, None]] | None:
            if self._channel.is_closed:
                return None
            stream = self._channel.stream(request, response, None)
            return next(stream), stream

        while connected := self._retrying(connect, Deadline()):
            first, stream = connected
            try:
                with closing(stream):
                    request.after = first.cursor
                    yield first
                    for each in stream:
                        request.after = each.cursor
                        yield each
            except grpc.RpcError as failure:
                if not isinstance(error := translate(failure, self._address), UnavailableError):
                    raise error from None
            sleep(SHORTEST_PAUSE)

    def _retrying(self, one_try: Callable[[], T], deadline: Deadline) -> T:
        def translated() -> T:
            try:
                answer = one_try()
            except grpc.RpcError as failure:
                self._policy.note(error := translate(failure, self._address))
                raise error from None
            self._policy.note(None)
            return answer

        return Retrying(**self._policy.for_one_call(deadline))(translated)
