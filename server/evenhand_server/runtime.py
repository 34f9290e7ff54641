"""What the gateway's and the worker's processes share: addresses, signals and metrics."""

import asyncio
import ctypes
import logging
import platform
import signal
from collections.abc import Callable

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server

from evenhand._core.errors import InputError, ServiceError
from evenhand._core.text import quoted

log = logging.getLogger(__name__)


def split_address(option: str, address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"{option} is {quoted(address)}; it must be HOST:PORT")
    return host.strip("[]"), int(port)


def on_stop_signals(handler: Callable[[signal.Signals], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, handler, number)


def serve_metrics(address: str | None, registry: CollectorRegistry) -> None:
    if address is None:
        return
    host, port = split_address("--metrics", address)
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise ServiceError(f"cannot serve metrics on {address}: {error.strerror}") from None
    log.info("Serving metrics on http://%s:%d/metrics", host, server.server_port)


def keep_freed_memory() -> None:
    """Makes glibc reuse the last job's memory. Fresh pages cost a third of a large job's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, mallopt = -1, -3, ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 256 << 20)
        mallopt(mmap_threshold, 32 << 20)
