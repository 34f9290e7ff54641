"""Runs a gateway, with its health checks and its periodic sweep of Redis."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import count
from typing import Any

from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from evenhand._core.errors import ServiceError
from evenhand.v1 import service_pb2, service_pb2_grpc
from evenhand_server.boards.database import Database
from evenhand_server.boards.service import Boards
from evenhand_server.gateway import metrics
from evenhand_server.gateway.boards.manager import BoardManager
from evenhand_server.gateway.boards.servicer import SERVICE as BOARD_SERVICE
from evenhand_server.gateway.boards.servicer import BoardServicer
from evenhand_server.gateway.jobs.hub import EventHub
from evenhand_server.gateway.jobs.servicer import JobServicer
from evenhand_server.gateway.listener import Listener
from evenhand_server.limits import Limits
from evenhand_server.store import upkeep
from evenhand_server.store.connection import Connection
from evenhand_server.store.events import Events

log = logging.getLogger(__name__)
SERVICE = service_pb2.DESCRIPTOR.services_by_name["EvenhandService"].full_name
SWEEP_SECONDS = 0.5
GRACE_SECONDS = 3.0


@asynccontextmanager
async def run_gateway(
    connection: Connection, listener: Listener, limits: Limits, database: Database | None
) -> AsyncIterator[tuple[str, BoardManager | None]]:
    """Yields the address that it listens on, and the manager of its boards if it has a database."""
    server, address = listener.bind()
    await upkeep.adopt_old_jobs(connection)
    events = Events(connection)
    hub = EventHub(events, await events.newest_cursor())
    manager = BoardManager(Boards(database, limits), connection, hub) if database else None
    checks = health.aio.HealthServicer()
    async with asyncio.TaskGroup() as tasks:
        servicer = JobServicer(connection, hub, limits, listener.tokens)
        service_pb2_grpc.add_EvenhandServiceServicer_to_server(servicer, server)
        server.add_generic_rpc_handlers([BoardServicer(manager, listener.tokens).handler()])
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        names = [SERVICE, BOARD_SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, server)
        await _set_health(checks, up=True)
        set_board_health = partial(_set_board_health, checks)
        await set_board_health(manager is not None)
        background = [
            tasks.create_task(hub.run()),
            tasks.create_task(_keep_sweeping(connection, limits, checks)),
            *([tasks.create_task(manager.run(set_board_health))] if manager else []),
        ]
        await server.start()
        log.info("Gateway listening on %s", address, extra={"address": address})
        try:
            yield address, manager
        finally:
            await checks.enter_graceful_shutdown()
            hub.close()
            if manager:
                manager.close()
            await server.stop(GRACE_SECONDS)
            for task in background:
                # redis-py can swallow a cancellation that comes as a read completes.
                while task.cancel():
                    await asyncio.wait([task], timeout=0.1)


async def _set_board_health(checks: Any, up: bool) -> None:
    response = health_pb2.HealthCheckResponse
    await checks.set(BOARD_SERVICE.full_name, response.SERVING if up else response.NOT_SERVING)


async def _set_health(checks: Any, up: bool) -> None:
    response = health_pb2.HealthCheckResponse
    metrics.REDIS_UP.set(up)
    for service in ("", SERVICE):
        await checks.set(service, response.SERVING if up else response.NOT_SERVING)


async def _keep_sweeping(connection: Connection, limits: Limits, checks: Any) -> None:
    was_up = True
    for turn in count():
        try:
            await _sweep(connection, limits, turn)
            fault = None
        except ServiceError as error:
            fault = error
            metrics.forget_queue()
        is_up = fault is None
        if is_up != was_up:
            log.log(logging.INFO if is_up else logging.WARNING, "%s", fault or "Redis is back")
            await _set_health(checks, is_up)
        was_up = is_up
        await asyncio.sleep(SWEEP_SECONDS)


async def _sweep(connection: Connection, limits: Limits, turn: int) -> None:
    sweep = await upkeep.sweep(connection, limits, turn)
    metrics.QUEUED_BYTES.set(sweep.held_bytes)
    for name, queued, oldest_ms, running, workers in sweep.pools:
        pool = name.decode()
        metrics.QUEUE_DEPTH.labels(pool).set(queued)
        metrics.QUEUE_AGE.labels(pool).set(oldest_ms / 1000)
        metrics.RUNNING.labels(pool).set(running)
        metrics.WORKERS.labels(pool).set(workers)
    for job_id in sweep.expired:
        log.warning("Failed: no worker took it in time", extra={"job_id": job_id.decode()})
