"""Offers jobs to workers of the first release, which take them from pydocket's queue alone."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta

from docket import Docket

from evenhand_server.store.connection import Connection, redis_faults

# What those workers call their one task.
TASK_NAME = "run_job"
BATCH = 200


async def _on_a_worker(job_id: str) -> None:
    raise RuntimeError("a gateway only enqueues jobs")


async def offer(connection: Connection, job_ids: Sequence[str]) -> None:
    """Offers the first few. pydocket pickles arguments, so only the ids go through it."""
    docket = Docket(f"{connection.prefix}queue", connection.url, execution_ttl=timedelta(0))
    with redis_faults():
        # pydocket's own reads have no time limit.
        async with asyncio.timeout(connection.read_timeout), docket:
            docket.register(_on_a_worker, names=[TASK_NAME])
            for job_id in job_ids[:BATCH]:
                await docket.add(TASK_NAME, key=job_id)(job_id)
    await connection.command("zrem", "unsent", *job_ids[:BATCH])
