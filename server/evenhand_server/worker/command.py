"""`evenhand worker`."""

import asyncio
import gc
import logging
import os
import secrets
import signal
import socket
from contextlib import suppress

import torch
import uvloop
from prometheus_client import make_wsgi_app

from evenhand._core.checks import check_choice, check_range
from evenhand._core.errors import ServiceError
from evenhand.v1.jobs_pb2 import Worker
from evenhand_server.analysis.devices import choose_device
from evenhand_server.logs import configure_logs
from evenhand_server.pools import CPU, GPU, POOLS
from evenhand_server.runtime import keep_freed_memory, on_stop_signals, serve_metrics
from evenhand_server.store.connection import READ_TIMEOUT, Connection, connect
from evenhand_server.store.upkeep import heartbeat, retire
from evenhand_server.worker.metrics import REGISTRY
from evenhand_server.worker.runner import Runner

log = logging.getLogger(__name__)
HEARTBEAT_SECONDS = 1.5


def run_worker(
    *,
    redis: str,
    namespace: str,
    device: str,
    pool: str | None,
    threads: int,
    lease: float,
    metrics: str | None,
    log_format: str,
) -> None:
    check_range("--lease", lease, 1, 86_400)
    check_range("--threads", threads, 1, 1024)
    chosen = choose_device(device)
    pool = pool or (GPU if chosen.type == "cuda" else CPU)
    check_choice("--pool", pool, POOLS)
    configure_logs(log_format)
    torch.set_num_threads(threads)
    if metrics is not None:
        serve_metrics(metrics, make_wsgi_app(REGISTRY))
    keep_freed_memory()
    gc.freeze()  # Or each full collection walks all of torch, in the middle of a job.
    uvloop.run(_work(redis, namespace, str(chosen), pool, lease))


async def _work(url: str, namespace: str, device: str, pool: str, lease: float) -> None:
    # A restarted container has the same host name and process id, but needs a new name.
    name = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"
    identity = Worker(name=name, device=device, pool=pool)
    identity.start_time.GetCurrentTime()
    draining, done = asyncio.Event(), asyncio.Event()

    def stop(number: signal.Signals) -> None:
        if draining.is_set():
            os._exit(128 + number)  # The job's lease runs out, and another worker redoes it.
        log.info("Draining: the job in hand will finish. Signal again to stop at once.")
        draining.set()

    async with connect(url, namespace, min(READ_TIMEOUT, lease)) as connection:
        on_stop_signals(stop)
        await heartbeat(connection, identity)
        beating = asyncio.create_task(_beat(connection, identity, done))
        log.info(
            "Worker %s ready on %s, in the %s pool", name, device, pool, extra={"device": device}
        )
        try:
            await Runner(connection, identity, lease).work(draining)
        finally:
            done.set()
            await beating


async def _beat(connection: Connection, identity: Worker, done: asyncio.Event) -> None:
    was_up = True
    while not done.is_set():
        try:
            await heartbeat(connection, identity)
            was_up = True
        except ServiceError as error:
            if was_up:
                log.warning("%s", error)
            was_up = False
        with suppress(TimeoutError):
            await asyncio.wait_for(done.wait(), HEARTBEAT_SECONDS)
    with suppress(ServiceError):
        await retire(connection, identity)
