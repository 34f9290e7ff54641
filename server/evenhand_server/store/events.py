"""The log of events. Each names the one before it, so a reader can prove that it missed none."""

import re
from typing import Any, NamedTuple

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand.v1.jobs_pb2 import JobEvent
from evenhand_server.store.connection import Connection, redis_faults
from evenhand_server.store.records import job_from_fields

START = "0-0"
BATCH = 100


class Entry(NamedTuple):
    previous: str
    event: JobEvent


class Events:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def newest_cursor(self) -> str:
        cursor = await self._connection.command("get", "last-event")
        return str(cursor.decode()) if cursor else START

    async def oldest_cursor(self) -> str:
        """The cursor just before the oldest event kept."""
        newest = await self.newest_cursor()
        oldest = await self._connection.command("xrange", "events", count=1)
        return _entry(*oldest[0]).previous if oldest else newest

    async def after(self, cursor: str) -> list[Entry]:
        if not re.fullmatch(r"[0-9]{1,18}-[0-9]{1,18}", cursor):
            raise InputError(f"after is {quoted(cursor)}; it must be a cursor from an event")
        rows = await self._connection.command("xrange", "events", f"({cursor}", count=BATCH)
        return [_entry(*row) for row in rows]

    async def wait_after(self, cursor: str) -> list[Entry]:
        """As `after`, but blocks for a moment while there are none."""
        key, block_ms = f"{self._connection.prefix}events", int(self._connection.read_timeout * 400)
        with redis_faults():
            streams = await self._connection.redis.xread({key: cursor}, BATCH, block_ms)
        return [_entry(*row) for _, rows in streams for row in rows]


def _entry(cursor: bytes, fields: Any) -> Entry:
    event = JobEvent(cursor=cursor.decode(), job=job_from_fields(fields))
    if fields[b"summary"]:
        event.summary.MergeFromString(fields[b"summary"])
    return Entry(fields[b"previous"].decode(), event)
