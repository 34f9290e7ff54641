"""Hands job ids to workers, at least once each, through pydocket."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta

from docket import Docket, Worker

from evenhand_server.store.connection import READ_TIMEOUT, Connection, redis_faults

# Stored in Redis with every queued job, so part of the format.
TASK_NAME = "run_job"


async def _on_a_worker(job_id: str) -> None:
    raise RuntimeError("a gateway only enqueues jobs")


class Queue:
    def __init__(self, connection: Connection, docket: Docket) -> None:
        self._connection, self._docket = connection, docket
        self._pool_share = asyncio.Semaphore(32)  # pydocket's pool raises when it runs out.
        self._sent: list[str] = []

    @classmethod
    @asynccontextmanager
    async def open(cls, connection: Connection) -> AsyncIterator["Queue"]:
        name = f"{connection.prefix}queue"
        async with Docket(name, connection.url, execution_ttl=timedelta(0)) as docket:
            docket.register(_on_a_worker, names=[TASK_NAME])
            yield cls(connection, docket)

    async def enqueue(self, job_id: str) -> None:
        """pydocket pickles arguments, so only the id goes through it."""
        with redis_faults():
            async with self._pool_share, asyncio.timeout(READ_TIMEOUT):
                await self._docket.add(TASK_NAME, key=job_id)(job_id)
        self._sent.append(job_id)

    async def confirm_sent(self) -> None:
        """Tell the sweep which jobs need no help. Batching this spares each submit a write."""
        if count := len(self._sent):
            await self._connection.command("zrem", "unsent", *self._sent)
            del self._sent[:count]

    async def dequeue(self, job_id: str) -> None:
        with redis_faults():
            async with self._pool_share, asyncio.timeout(READ_TIMEOUT):
                await self._docket.cancel_many([job_id])

    async def work(
        self,
        run_job: Callable[[str], Awaitable[None]],
        name: str,
        lease: float,
        stop: asyncio.Event,
    ) -> None:
        """Run one job at a time until `stop` is set, then finish the one in hand."""
        self._docket.register(run_job, names=[TASK_NAME])
        async with (
            asyncio.TaskGroup() as tasks,
            Worker(
                self._docket,
                name,
                concurrency=1,
                redelivery_timeout=timedelta(seconds=lease),
                reconnection_delay=timedelta(seconds=0.5),
                schedule_automatic_tasks=False,
            ) as worker,
        ):
            tasks.create_task(worker.run_forever())
            await asyncio.sleep(0)  # Leaving the worker's block stops it only once it has begun.
            await stop.wait()
