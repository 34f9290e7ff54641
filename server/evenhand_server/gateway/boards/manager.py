"""Polls the boards' table, to start the refits that are due and to wake watchers."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

from evenhand._core.errors import EvenhandError, ServiceError, UnavailableError
from evenhand_server.boards.fits import FitRequest
from evenhand_server.boards.listing import Listing, ListingCache
from evenhand_server.boards.service import Boards, is_refit_due
from evenhand_server.boards.watches import WatchRequest, WatchResponse, open_watch, watched_board
from evenhand_server.gateway import metrics
from evenhand_server.gateway.boards.refits import Refits
from evenhand_server.gateway.boards.sql_threads import SqlThreads
from evenhand_server.gateway.jobs.hub import HEARTBEAT_SECONDS, EventHub
from evenhand_server.store.connection import Connection

log = logging.getLogger(__name__)
POLL_SECONDS = 0.25
# A database that leaves a poll unanswered for this long counts as down.
SILENT_SECONDS = 5.0
# The pause after a refit that gave no result, as when Redis is down.
RETRY_SECONDS = 2.0
# How often moving windows are looked at. A read or a gate looks for itself.
WINDOW_SECONDS = 2.0


class BoardManager:
    """A gateway's boards, with the threads that run their SQL and the jobs that refit them."""

    def __init__(self, boards: Boards, connection: Connection, hub: EventHub) -> None:
        self.boards, self.in_thread = boards, SqlThreads()
        self.refits = Refits(boards, self.in_thread, connection, hub)
        self._refitting: dict[str, asyncio.Task[None]] = {}
        self._cache, self._listing = ListingCache(boards.database), Listing({}, [])
        # Each board's id and the number of its last event, by the board's name.
        self._latest: dict[str, tuple[str, int]] = {}
        self._news = asyncio.Event()
        self._closed = False
        self._moving: asyncio.Task[None] | None = None

    async def run(self, report_health: Callable[[bool], Awaitable[None]]) -> None:
        """Polls for ever, and reports when the database goes down or comes back."""
        # It has a thread of its own, so that a queue of slow requests does not look like an outage.
        in_own_thread, was_up = SqlThreads(1), True

        while True:
            fault = await self._poll(in_own_thread)
            if (is_up := fault is None) != was_up:
                level = logging.INFO if is_up else logging.WARNING
                log.log(level, "%s", fault or "The database is back")
                await report_health(is_up)
            was_up = is_up
            metrics.DATABASE_UP.set(is_up)
            await asyncio.sleep(POLL_SECONDS)

    async def _poll(self, in_thread: SqlThreads) -> str | None:
        """Returns what is wrong with the database, if anything."""
        try:
            async with asyncio.timeout(SILENT_SECONDS):
                self._act_on(await in_thread(self._cache.read))
        except EvenhandError as error:
            return str(error)
        except TimeoutError:
            return f"the database has not answered for {SILENT_SECONDS:g} s"
        return None

    def close(self) -> None:
        """Ends every watch and refit. Stale boards stay marked in SQL, for another gateway."""
        self._closed = True
        self._news.set()
        for task in self._refitting.values():
            task.cancel()
        if self._moving:
            self._moving.cancel()
        self.refits.cancel_all()

    async def follow(self, request: WatchRequest) -> AsyncIterator[WatchResponse]:
        watch = await self.in_thread(open_watch, self.boards.database, request)
        name = watched_board(request)
        yield watch.heartbeat()
        while not self._closed:
            seen = self._news_of(name)
            found: Sequence[WatchResponse] = await self.in_thread(watch.read)
            for response in found:
                yield response
            if not found:
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        while self._news_of(name) == seen and not self._closed:
                            await self._news.wait()
                yield watch.heartbeat()
        raise UnavailableError("the gateway is shutting down")

    def _news_of(self, name: str | None) -> object:
        """A value that changes when the board has a new event or, for None, when any has."""
        return self._news if name is None else self._latest.get(name)

    def _act_on(self, listing: Listing) -> None:
        if listing is not self._listing:
            self._listing = listing
            self._note_changes(listing.rows.values())
        self._start_refits(listing.stale)
        if not self._closed and (self._moving is None or self._moving.done()):
            self._moving = asyncio.create_task(self._move_windows(listing))

    async def _move_windows(self, listing: Listing) -> None:
        """A window that moves makes its board stale, and a later poll starts the refit."""
        with suppress(EvenhandError):  # The poll reports an outage, and the next round tries again.
            await self.in_thread(self.boards.windows.move_all, listing.rows.values())
        await asyncio.sleep(WINDOW_SECONDS)

    def _note_changes(self, rows: Collection[Any]) -> None:
        self.refits.revisions = {board.id: board.revision for board in rows}
        self.boards.fits.joined.keep_only(self.refits.revisions)
        latest = {board.name: (board.id, board.last_event) for board in rows}
        if latest != self._latest and not self._closed:
            self._news.set()
            self._latest, self._news = latest, asyncio.Event()

    def _start_refits(self, stale: list[Any]) -> None:
        for board in stale:
            if is_refit_due(board) and board.id not in self._refitting and not self._closed:
                request = FitRequest(board.name, board.id, board.revision)
                self._refitting[board.id] = asyncio.create_task(self._refit(request))

    async def _refit(self, request: FitRequest) -> None:
        try:
            await self.refits.get_fit(request)
        except Exception:  # `Refits` has logged it, and a later poll tries again.
            await asyncio.sleep(RETRY_SECONDS)
        finally:
            del self._refitting[request.board_id]


def require_manager(manager: BoardManager | None) -> BoardManager:
    if manager is None:
        message = "this gateway keeps no boards; start it with --database or --data-dir"
        raise ServiceError(message, "NO_DATABASE")
    return manager
