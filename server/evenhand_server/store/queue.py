"""The one module that knows BullMQ, which owns delivery, locks, stalls and priority.

Each pool has a queue of tickets, and a ticket is only a job's id. The job's record is the truth:
a worker drops a ticket that the record does not match, and the sweep replaces one that is missing.
So a change to a queue that fails is let go.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from bullmq import DelayedError, Job, Queue, Worker
from redis.exceptions import RedisError

from evenhand_server.pools import POOLS

# How long an idle worker blocks before it asks again, and how often it looks for stalled jobs.
IDLE_SECONDS = 1
_FAULTS = (RedisError, OSError)
# Takes a job's id and its lock's token. If it returns False, the job is delivered again later.
Run = Callable[[str, str], Awaitable[bool]]


class JobQueue:
    def __init__(self, redis: Any, prefix: str) -> None:
        self.redis = redis
        self._options = {"connection": redis, "prefix": f"{prefix}bull", "skipVersionCheck": True}
        self._queues = {pool: Queue(pool, self._options) for pool in POOLS}
        # The keys of a ticket and of its lock, as Lua patterns that take a pool and a job's id.
        self.key_patterns = (f"{prefix}bull:%s:%s", f"{prefix}bull:%s:%s:lock")

    async def add(self, pool: str, job_id: str, size_class: int) -> None:
        """Queues a job behind those of its size and below. A second ticket for it is ignored."""
        options = {"priority": 1 + size_class, "removeOnComplete": True, "removeOnFail": True}
        with suppress(*_FAULTS):
            await self._queues[pool].add("job", {}, {"jobId": job_id, **options})

    async def remove(self, pool: str, job_id: str) -> None:
        with suppress(*_FAULTS):
            await self._queues[pool].remove(job_id)

    async def put_first(self, pool: str, job_id: str) -> None:
        with suppress(*_FAULTS, TypeError):  # BullMQ raises TypeError for a ticket that has gone.
            if ticket := await self._queues[pool].getJob(job_id):
                await ticket.changePriority({"priority": 0})

    async def work(self, pool: str, lease_ms: int, run: Run, stop: asyncio.Event) -> None:
        """Calls `run` for each job in turn, until `stop` is set and the last call has ended."""
        busy = asyncio.Lock()

        async def process(ticket: Job, token: str) -> None:
            async with busy:
                if not await run(ticket.id, token):
                    raise DelayedError

        # The record counts attempts, across pools, so BullMQ is never to give up on a ticket.
        stalls = {"stalledInterval": 1000 * IDLE_SECONDS, "maxStalledCount": 10**9}
        locks = {"lockDuration": lease_ms, "lockRenewTime": lease_ms // 8}
        waits = {"drainDelay": IDLE_SECONDS, "runRetryDelay": 250}
        worker = Worker(pool, process, self._options | stalls | locks | waits)
        worker.clientName = ""  # Some managed services forbid CLIENT SETNAME.
        await stop.wait()
        await worker.pause(do_not_wait_active=True)
        async with busy:
            closing = asyncio.create_task(worker.close())
        # Closing hands in the last ticket, but would wait for ever on a Redis that is away.
        await asyncio.wait([closing], timeout=IDLE_SECONDS)
        async with busy:
            await worker.close(force=True)
