"""One reader of the event log, shared by every waiter and watcher on a gateway."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

from evenhand._core.errors import NotFoundError, ServiceError, UnavailableError
from evenhand._core.wire.protocol import BEGINNING, FINAL_STATES
from evenhand.v1.jobs_pb2 import Job, JobEvent
from evenhand_server.store.events import Events

RECENT_EVENTS = 512
HEARTBEAT_SECONDS = 5.0


class EventHub:
    """Each watcher reads at its own pace: recent events from memory, and older ones from Redis."""

    def __init__(self, events: Events, cursor: str) -> None:
        self._events, self._cursor = events, cursor
        # The recent events, each under the cursor of the event before it.
        self._following: OrderedDict[str, JobEvent] = OrderedDict()
        self._news = asyncio.Event()
        self._waiters: defaultdict[str, set[asyncio.Future[Job]]] = defaultdict(set)
        self._closed = False

    async def run(self) -> None:
        while True:
            try:
                entries = await self._events.wait_after(self._cursor)
            except ServiceError:
                await asyncio.sleep(0.2)
                continue
            for entry in entries:
                self._following[entry.previous], self._cursor = entry.event, entry.event.cursor
                if len(self._following) > RECENT_EVENTS:
                    self._following.popitem(last=False)
                if entry.event.job.state in FINAL_STATES:
                    for waiter in self._waiters.get(entry.event.job.id, ()):
                        if not waiter.done():
                            waiter.set_result(entry.event.job)
            if entries:
                self._wake()

    def close(self) -> None:
        """Ends every watch with `UnavailableError`, so that its client reconnects."""
        self._closed = True
        self._wake()

    @contextmanager
    def waiter_for(self, job_id: str) -> Iterator[asyncio.Future[Job]]:
        """A future that resolves to the job once it has ended."""
        waiter: asyncio.Future[Job] = asyncio.get_running_loop().create_future()
        self._waiters[job_id].add(waiter)
        try:
            yield waiter
        finally:
            self._waiters[job_id].remove(waiter)
            if not self._waiters[job_id]:
                del self._waiters[job_id]

    async def resolve(self, after: str) -> str:
        """The cursor that a watch starts from."""
        if after == BEGINNING:
            return await self._events.oldest_cursor()
        if not after:
            return await self._events.newest_cursor()
        await self._catch_up(after)
        return after

    async def follow(self, cursor: str) -> AsyncIterator[JobEvent | None]:
        """Every event after the cursor, and None whenever it has been quiet for a while."""
        while not self._closed:
            news = self._news
            if cursor in self._following:
                events = [self._following[cursor]]
            else:
                events = [] if cursor == self._cursor else await self._catch_up(cursor)
            for event in events:
                cursor = event.cursor
                yield event
            if not events:
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), HEARTBEAT_SECONDS)
                if not news.is_set():
                    yield None
        raise UnavailableError("the gateway is shutting down")

    async def _catch_up(self, cursor: str) -> list[JobEvent]:
        newest = await self._events.newest_cursor()
        entries = await self._events.after(cursor)
        if cursor != (entries[0].previous if entries else newest):
            raise NotFoundError(
                f"the events after cursor {cursor} are no longer kept; list the jobs to catch up, "
                "then watch from now or from the beginning",
                "CURSOR_EXPIRED",
            )
        return [entry.event for entry in entries]

    def _wake(self) -> None:
        self._news.set()
        self._news = asyncio.Event()
