"""What the gateway's and the worker's processes share: addresses, signals and metrics."""

import asyncio
import ctypes
import logging
import platform
import signal
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import WSGIApplication

from prometheus_client.exposition import ThreadingWSGIServer

from evenhand._core.errors import InputError, ServiceError
from evenhand._core.text import quoted

log = logging.getLogger(__name__)
# The first byte that a TLS client sends.
TLS_HANDSHAKE = b"\x16"


def split_address(option: str, address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"{option} is {quoted(address)}; it must be HOST:PORT")
    return host.strip("[]"), int(port)


def on_stop_signals(handler: Callable[[signal.Signals], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, handler, number)


class _QuietHandler(WSGIRequestHandler):
    timeout = 30
    disable_nagle_algorithm = True

    def log_message(self, *_: Any, **__: Any) -> None:
        """Logs nothing, since somebody may have pasted a token into the URL."""


def serve_metrics(address: str, app: WSGIApplication, tls: ssl.SSLContext | None = None) -> None:
    """Serves `app` from threads. With `tls` the port takes HTTPS, for tokens, as well as HTTP."""
    host, port = split_address("--metrics", address)

    class Server(ThreadingWSGIServer):
        def finish_request(self, request: Any, client_address: Any) -> None:
            with suppress(OSError):  # The scraper went away, or does not trust the certificate.
                request.settimeout(_QuietHandler.timeout)
                if tls and request.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE:
                    request = tls.wrap_socket(request, server_side=True)
                with request:
                    super().finish_request(request, client_address)

    try:
        Server.address_family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        server = make_server(host, port, app, Server, _QuietHandler)
    except OSError as error:
        raise ServiceError(f"cannot serve metrics on {address}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, name="scrapes", daemon=True).start()
    log.info("Serving metrics on http://%s:%d/metrics", host, server.server_port)


def keep_freed_memory() -> None:
    """Makes glibc reuse the last job's memory. Fresh pages cost a third of a large job's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, mallopt = -1, -3, ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 256 << 20)
        mallopt(mmap_threshold, 32 << 20)
