"""Runs calls into the database off the event loop, so that a slow one holds up no job."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from evenhand._core.errors import UnavailableError
from evenhand_server.boards.database import CONNECTIONS, WAIT_SECONDS

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
# Catches a frozen database. It exceeds any wait for a lock plus the time to read the largest board.
LONGEST_CALL_SECONDS = 4 * WAIT_SECONDS


class SqlThreads:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(CONNECTIONS, "sql")

    async def __call__(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        running = asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)
        try:
            return await asyncio.wait_for(running, LONGEST_CALL_SECONDS)
        except TimeoutError:
            raise UnavailableError("the database did not answer", "STORE_UNAVAILABLE") from None
