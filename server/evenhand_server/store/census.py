"""Lists every job's state and pool, so that a page can count and filter them."""

import asyncio
import time
from typing import NamedTuple

from evenhand._core.wire.protocol import JobState
from evenhand_server.store.connection import Connection

MOST_COUNTED = 100_000
# Few enough that Redis, which runs one script at a time, keeps no job waiting.
AT_ONCE = 1000
# A census is reused for this many times as long as it took, which bounds its share of Redis's time.
REST = 10


class Entry(NamedTuple):
    id: str
    state: JobState
    pool: str


class Census:
    """All open pages share one, so more readers put no more load on Redis."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, asyncio.Lock()
        self._entries: list[Entry] = []
        self._mark: object = None
        self._rest_until = 0.0

    async def take(self) -> list[Entry]:
        """The newest `MOST_COUNTED` jobs, newest first."""
        async with self._lock:
            # Every change of state is an event, and expiry changes the number of jobs.
            command = self._connection.command
            mark = await command("get", "last-event"), await command("zcard", "jobs")
            is_resting = len(self._entries) > AT_ONCE and time.monotonic() < self._rest_until
            if mark != self._mark and not is_resting:
                start = time.monotonic()
                self._entries, self._mark = await self._read(), mark
                self._rest_until = time.monotonic() + REST * (time.monotonic() - start)
            return self._entries

    async def _read(self) -> list[Entry]:
        entries: list[Entry] = []
        start = "+"
        for _ in range(MOST_COUNTED // AT_ONCE):
            words = (await self._connection.call("states", start, AT_ONCE)).decode().split()
            ids = words[::3]
            entries += [
                Entry(job_id, JobState(int(state)), pool)
                for job_id, state, pool in zip(ids, words[1::3], words[2::3], strict=True)
                if state != "0"
            ]
            if len(ids) < AT_ONCE:
                break
            start = f"({ids[-1]}"
        return entries
