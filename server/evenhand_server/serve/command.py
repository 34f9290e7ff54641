"""Brings the service up, and takes it down in the opposite order."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import uvloop
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from evenhand._core.checks import check_range
from evenhand._core.errors import InputError, UnavailableError
from evenhand_server.boards.database import FILE_NAME, Database, default_folder
from evenhand_server.gateway.listener import Listener
from evenhand_server.gateway.scraping.board_pages import BoardPages
from evenhand_server.gateway.scraping.endpoint import Endpoint
from evenhand_server.gateway.server import run_gateway
from evenhand_server.gateway.tokens import Tokens
from evenhand_server.limits import Limits
from evenhand_server.logs import configure_logs
from evenhand_server.runtime import keep_freed_memory, on_stop_signals, serve_metrics
from evenhand_server.serve.children import Child, supervised
from evenhand_server.serve.devices import worker_devices
from evenhand_server.serve.private_redis import private_redis
from evenhand_server.store.connection import STARTING_SECONDS, connect
from evenhand_server.web.server import run_site
from evenhand_server.web.site import Site

log = logging.getLogger(__name__)
CTRL_C_GRACE_SECONDS = 3.0


def run_service(
    *,
    listen: str,
    workers: int,
    device: str,
    redis: str | None,
    namespace: str,
    data_dir: Path | None,
    database: str | None,
    http: str | None,
    token_file: Path | None,
    allow_unauthenticated: bool,
    tls_cert: Path | None,
    tls_key: Path | None,
    limits: Sequence[str],
    metrics: str | None,
    metrics_scores: bool,
    log_format: str,
) -> None:
    check_range("--workers", workers, 0, 256)
    if workers and find_spec("torch") is None:  # Looked for, not imported: a gateway needs none.
        raise ModuleNotFoundError(name="torch")
    devices = worker_devices(device, workers)
    tokens = Tokens(token_file, os.getenv("EVENHAND_TOKEN", ""))
    listener = Listener(listen, tokens, allow_unauthenticated, tls_cert, tls_key)
    for_pages = None if http is None else replace(listener, address=http, option="--http")
    chosen_limits = Limits.load(limits)
    configure_logs(log_format)
    endpoint = None
    if metrics is not None:
        endpoint = Endpoint(metrics, tokens, metrics_scores)
        serve_metrics(metrics, endpoint, listener.tls_context())
    elif metrics_scores:
        raise InputError("--metrics-scores needs a metrics port; add --metrics HOST:PORT")
    gc.freeze()

    async def serve() -> None:
        stopping, hurry = asyncio.Event(), asyncio.Event()

        def stop(number: signal.Signals) -> None:
            if number == signal.SIGINT:
                asyncio.get_running_loop().call_later(CTRL_C_GRACE_SECONDS, hurry.set)
            (hurry if stopping.is_set() else stopping).set()

        on_stop_signals(stop)
        folder = data_dir or default_folder()
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            if token_file:
                asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, tokens.read_again)
                stack.callback(asyncio.create_task(tokens.follow_edits()).cancel)
            url = redis or await enter(private_redis(folder))
            connection = await enter(connect(url, namespace))
            boards = None
            # Gateways that share a Redis must not each default to a database of their own.
            if database or data_dir or not redis:
                boards = await _open(database or folder / FILE_NAME)
                stack.callback(boards.close)
            address, manager = await enter(run_gateway(connection, listener, chosen_limits, boards))
            if endpoint and manager:
                endpoint.show(board_pages := BoardPages(manager.boards))
                stack.enter_context(board_pages.kept_fresh())
            if for_pages:
                await enter(run_site(Site(for_pages, address, connection, manager), for_pages))
            await enter(supervised(_workers(devices, url, namespace, log_format), hurry))
            await stopping.wait()
            log.info("Shutting down")

    keep_freed_memory()
    uvloop.run(serve())


@retry(
    retry=retry_if_exception_type(UnavailableError),
    stop=stop_after_delay(STARTING_SECONDS),
    wait=wait_fixed(0.2),
    reraise=True,
)
async def _open(location: str | Path) -> Database:
    """Opens the database, retrying for a few seconds in case it is still starting."""
    database = Database(location, pooled=True)
    log.info("Keeping boards in %s", database.name)
    return database


def _workers(devices: Sequence[str], url: str, namespace: str, log_format: str) -> list[Child]:
    # The URL is passed in the environment, where `ps` does not show its password.
    variables = {
        "EVENHAND_REDIS": url,
        "EVENHAND_NAMESPACE": namespace,
        "EVENHAND_LOG_FORMAT": log_format,
        "EVENHAND_METRICS": "",
    }
    command = [sys.executable, "-P", "-m", "evenhand", "worker"]
    return [Child("A worker", [*command, "--device", each], variables) for each in devices]
