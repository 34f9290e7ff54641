"""A handle on a board, for asyncio."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from evenhand._model.board_calls import BoardCalls, Call, Labels, Names, T
from evenhand._model.comparisons import Comparisons
from evenhand._model.decisions import Decision
from evenhand._model.results import FitResult
from evenhand.v1 import boards_pb2
from evenhand.v1.board_service_pb2 import WatchBoardRequest
from evenhand.v1.boards_pb2 import Batch, BoardEvent


class AsyncBoard:
    """As `Board`, from `AsyncClient.board`."""

    def __init__(
        self,
        name: str,
        send: Callable[[Call[Any]], Awaitable[Any]],
        follow: Callable[[WatchBoardRequest], AsyncIterator[BoardEvent]],
    ) -> None:
        self.name, self._calls, self._sender, self._follow = name, BoardCalls(name), send, follow

    def __repr__(self) -> str:
        return f"<AsyncBoard {self.name}>"

    async def add(
        self,
        votes: Comparisons,
        *,
        request_id: str | None = None,
        labels: Labels = None,
        timeout: float | None = None,
    ) -> Batch:
        return await self._send(self._calls.add(votes, request_id, labels, timeout))

    async def result(
        self,
        *,
        baseline: str | int | None = None,
        revision: int | None = None,
        timeout: float | None = None,
    ) -> FitResult:
        return await self._send(self._calls.result(baseline, revision, timeout))

    async def gate(
        self,
        candidate: str | int,
        *,
        baseline: str | int | None = None,
        at_least: float = 0.5,
        allow: Names = (),
        anytime: bool = True,
        by_category: bool | None = None,
        category_at_least: float | None = None,
        labels: Labels = None,
        timeout: float | None = None,
    ) -> Decision:
        return await self._send(
            self._calls.gate(
                candidate,
                baseline,
                allow,
                labels,
                timeout,
                at_least=at_least,
                anytime=anytime,
                by_category=by_category,
                category_at_least=category_at_least,
            )
        )

    async def history(self, *, kinds: Names = (), models: Names = ()) -> list[BoardEvent]:
        return await self._send(self._calls.history(kinds, models))

    async def set(self, *, labels: Labels = None, **options: Any) -> BoardEvent:
        return await self._send(self._calls.set(options, labels))

    async def pin(self, *, labels: Labels = None, timeout: float | None = None) -> BoardEvent:
        return await self._send(self._calls.pin(labels, timeout))

    async def unpin(self, *, labels: Labels = None) -> BoardEvent:
        return await self._send(self._calls.unpin(labels))

    async def retract(self, batch: int | str, *, labels: Labels = None) -> BoardEvent:
        return await self._send(self._calls.retract(batch, labels))

    async def export(self, *, revision: int | None = None, batch: int | None = None) -> Comparisons:
        return await self._send(self._calls.export(revision, batch))

    async def status(self) -> boards_pb2.Board:
        return await self._send(self._calls.status())

    async def delete(self) -> None:
        return await self._send(self._calls.delete())

    def watch(self, *, after: str | None = None, kinds: Names = ()) -> AsyncIterator[BoardEvent]:
        return self._follow(self._calls.watch(after, kinds))

    async def _send(self, call: Call[T]) -> T:
        answer: T = await self._sender(call)
        return answer
