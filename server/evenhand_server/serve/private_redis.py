"""A Redis of the service's own: no TCP port, and every write on disk before it is acknowledged."""

import fcntl
import logging
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from evenhand._core.errors import InputError, MissingDependencyError, ServiceError
from evenhand_server.serve.children import Child, supervised

log = logging.getLogger(__name__)


@asynccontextmanager
async def private_redis(data_dir: Path) -> AsyncIterator[str]:
    """Starts Redis with its data in `data_dir`, and yields its URL."""
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if program is None:
        raise MissingDependencyError(
            "redis-server is not on PATH; install Redis 7 or later, as with `brew install redis` "
            "or `sudo apt-get install redis-server`, or name a running Redis with --redis"
        )
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (data_dir / "lock").open("w")
    except OSError as error:
        raise InputError(f"--data-dir {data_dir} cannot be used: {error.strerror}") from None
    # The socket is in a temporary folder because its path is limited to about 100 bytes.
    with lock, TemporaryDirectory(prefix="evenhand-") as private:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"another evenhand serve is using {data_dir}; stop it, or pass --data-dir"
            raise ServiceError(message) from None
        socket = f"{private}/redis.sock"
        settings = {
            "port": "0",
            "unixsocket": socket,
            "unixsocketperm": "600",
            "dir": str(data_dir.resolve()),
            "logfile": "redis.log",
            "save": "",
            "appendonly": "yes",
            "appendfsync": "always",
        }
        command = [program, *(word for n, value in settings.items() for word in (f"--{n}", value))]
        url = f"unix://{quote(socket)}"
        log.info("Starting Redis at %s, with its data and log in %s", url, data_dir)
        async with supervised([Child("Redis", command, {})], hurry=None):
            yield url
