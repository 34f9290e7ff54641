"""The gateways' sweep, and the workers' heartbeats."""

from typing import NamedTuple

from evenhand.v1.jobs_pb2 import Failure, Worker
from evenhand_server.limits import Limits
from evenhand_server.store.attempts import WHEN_WORKERS_DIE
from evenhand_server.store.connection import Connection, milliseconds, redis_faults


class Sweep(NamedTuple):
    """`pools` has each pool's name, jobs waiting, longest wait in ms, jobs running and workers."""

    expired: list[bytes]
    held_bytes: int
    pools: list[tuple[bytes, int, int, int, int]]


async def adopt_old_jobs(connection: Connection) -> None:
    """Moves the jobs that version 0.1 left waiting, and deletes what is left of its queues."""
    await connection.call("adopt")
    if await connection.command("exists", "queue:stream"):
        with redis_faults():
            async for key in connection.redis.scan_iter(f"{connection.prefix}queue:*", 1000):
                await connection.redis.unlink(key)


async def sweep(connection: Connection, limits: Limits, turn: int) -> Sweep:
    """Keeps waiting jobs in the right queues, and ends or deletes whatever has expired."""
    queue, seconds = connection.queue, limits.queue_seconds
    message = f"no worker took the job within {seconds:g} s; start a worker in its pool"
    too_late = Failure(reason="QUEUE_TIMEOUT", message=message).SerializeToString()
    events = milliseconds(limits.result_seconds), limits.max_events
    routing = turn, *queue.key_patterns, milliseconds(seconds), too_late, *WHEN_WORKERS_DIE
    to_add, to_remove, *found = await connection.call("sweep", *events, *routing)
    for pool, job_id in to_remove:
        await queue.remove(pool.decode(), job_id.decode())
    for pool, job_id, size_class in to_add:
        await queue.add(pool.decode(), job_id.decode(), size_class)
    return Sweep(*found)


async def heartbeat(connection: Connection, worker: Worker) -> None:
    await connection.call("heartbeat", worker.name, worker.pool, worker.SerializeToString())


async def retire(connection: Connection, worker: Worker) -> None:
    await connection.call("retire", worker.name, worker.pool)
