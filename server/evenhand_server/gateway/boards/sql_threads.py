"""Runs calls into the database off the event loop, so that a slow one holds up no job."""

import asyncio
from collections.abc import Callable
from typing import Any

from evenhand_server.boards.background import Arguments, T, in_background, no_answer
from evenhand_server.boards.database import CONNECTIONS, WAIT_SECONDS

# Catches a frozen database. It exceeds any wait for a lock plus the time to read the largest board.
LONGEST_CALL_SECONDS = 4 * WAIT_SECONDS


class SqlThreads:
    """Runs up to `count` calls at once. One that its caller gave up on counts until it returns."""

    def __init__(self, count: int = CONNECTIONS) -> None:
        self._free = asyncio.Semaphore(count)

    async def __call__(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        try:
            async with asyncio.timeout(LONGEST_CALL_SECONDS):
                await self._free.acquire()
                running = asyncio.wrap_future(in_background(function, *arguments))
                running.add_done_callback(self._release)
                await asyncio.wait([running])  # Unlike `await running`, it never cancels that.
        except TimeoutError:
            raise no_answer() from None
        return running.result()

    def _release(self, ended: asyncio.Future[Any]) -> None:
        ended.exception()  # Or asyncio would log the error of a call that was given up on.
        self._free.release()
