"""Serves the pages beside a gateway, with its tokens and its certificate."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from evenhand._core.errors import ServiceError
from evenhand_server.gateway.listener import Listener
from evenhand_server.runtime import split_address
from evenhand_server.web.site import Site

log = logging.getLogger(__name__)
MOST_CONNECTIONS = 500


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `serve` handles them.


@asynccontextmanager
async def run_site(site: Site, listener: Listener) -> AsyncIterator[None]:
    host, port = split_address(listener.option, listener.address)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        bound = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ServiceError(f"cannot serve pages on {listener.address}: {error.strerror}") from None
    settings = uvicorn.Config(
        site.app(),
        ssl_certfile=listener.tls_cert,
        ssl_keyfile=listener.tls_key,
        # Or a token that somebody pastes into a URL would be logged.
        access_log=False,
        log_config=None,
        lifespan="off",
        ws="none",
        server_header=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=1,
    )
    server = _Server(settings)
    scheme = "https" if listener.tls_cert else "http"
    address = f"{listener.address.rpartition(':')[0]}:{bound.getsockname()[1]}"
    serving = asyncio.create_task(server.serve([bound]))
    log.info("Serving pages on %s://%s/", scheme, address)
    try:
        yield
    finally:
        server.should_exit = True
        await serving
