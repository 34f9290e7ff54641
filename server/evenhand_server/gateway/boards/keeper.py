"""Looks over all boards now and then: it starts the refits that are due, and wakes watchers."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from evenhand._core.errors import EvenhandError, ServiceError, UnavailableError
from evenhand.v1.board_service_pb2 import WatchBoardRequest, WatchBoardResponse
from evenhand_server.boards.fits import Want
from evenhand_server.boards.history import Watch
from evenhand_server.boards.service import Boards, described, is_due
from evenhand_server.gateway import metrics
from evenhand_server.gateway.boards.refits import Refits
from evenhand_server.gateway.boards.sql_threads import SqlThreads
from evenhand_server.gateway.jobs.hub import HEARTBEAT_SECONDS, Hub
from evenhand_server.store.connection import Connection

log = logging.getLogger(__name__)
LOOK_SECONDS = 0.25
# After a refit that failed for want of Redis or of room there.
RETRY_SECONDS = 2.0


class BoardKeeper:
    """A gateway's boards, with the threads to call them in and the means to fit them."""

    def __init__(self, boards: Boards, connection: Connection, hub: Hub) -> None:
        self.boards, self.in_thread = boards, SqlThreads()
        self.refits = Refits(boards, self.in_thread, connection, hub)
        self._refitting: dict[str, asyncio.Task[None]] = {}
        # By name: which board it is, and its last event.
        self._latest: dict[str, tuple[str, int]] = {}
        self._news, self._closed = asyncio.Event(), False

    async def run(self) -> None:
        was_up = True
        while True:
            try:
                self._act_on(await self.in_thread(self.boards.census))
                fault = None
            except EvenhandError as error:
                fault = error
            if was_up != (up := fault is None):
                log.log(
                    logging.INFO if up else logging.WARNING, "%s", fault or "The database is back"
                )
            metrics.DATABASE_UP.set(was_up := up)
            await asyncio.sleep(LOOK_SECONDS)

    def close(self) -> None:
        """Sends every watcher off to another gateway. What is owed stays owed."""
        self._closed = True
        self._news.set()
        for task in self._refitting.values():
            task.cancel()
        self.refits.cancel_all()

    async def follow(self, request: WatchBoardRequest) -> AsyncIterator[WatchBoardResponse]:
        watch = await self.in_thread(Watch, self.boards.database, request)
        yield watch.heartbeat()
        while not self._closed:
            seen = self._latest.get(request.board)
            for response in (found := await self.in_thread(watch.read)):
                yield response
            if not found:
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        while self._latest.get(request.board) == seen and not self._closed:
                            await self._news.wait()
                yield watch.heartbeat()
        raise UnavailableError("the gateway is shutting down")

    def _act_on(self, census: list[Any]) -> None:
        latest = {board.name: (board.id, board.last_event) for board in census}
        if latest != self._latest and not self._closed:
            metrics.forget_boards(self._latest.keys() - latest.keys())
            self._news.set()
            self._latest, self._news = latest, asyncio.Event()
        for board in census:
            metrics.note_board(described(board))
            if is_due(board) and board.id not in self._refitting and not self._closed:
                want = Want(board.name, board.id, board.revision)
                self._refitting[board.id] = asyncio.create_task(self._refit(want))

    async def _refit(self, want: Want) -> None:
        try:
            await self.refits.fitted(want)
        except Exception:  # `Refits` has logged it, and it is still owed.
            await asyncio.sleep(RETRY_SECONDS)
        finally:
            del self._refitting[want.board_id]


def keeper_or_refusal(keeper: BoardKeeper | None) -> BoardKeeper:
    if keeper is None:
        message = "this gateway keeps no boards; start it with --database or --data-dir"
        raise ServiceError(message, "NO_DATABASE")
    return keeper
