"""One namespace of one Redis, with its faults turned into Evenhand's errors."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.resources import files
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis

from evenhand._core.errors import InputError, ServiceError, UnavailableError

FORMAT_VERSION = "v1"
READ_TIMEOUT = 5.0


def redis_full() -> ServiceError:
    message = "Redis is full; wait for results to expire, or raise its maxmemory"
    return ServiceError(message, "STORE_FULL")


@contextmanager
def redis_faults() -> Iterator[None]:
    try:
        yield
    except exceptions.OutOfMemoryError:
        raise redis_full() from None
    except (exceptions.RedisError, TimeoutError, OSError) as error:
        # redis-py names the host and port in its errors, never the password.
        message = f"Redis is not available: {error or 'it did not answer'}"
        raise UnavailableError(message, "STORE_UNAVAILABLE") from None


class Connection:
    def __init__(self, url: str, namespace: str) -> None:
        if not re.fullmatch(r"[\w.-]{1,64}", namespace):
            raise InputError("the namespace must be 1 to 64 letters, digits, dots and dashes")
        try:
            pool = BlockingConnectionPool.from_url(
                url, socket_timeout=READ_TIMEOUT, socket_connect_timeout=2, max_connections=48
            )
        except ValueError:  # Its message can quote the password.
            raise InputError(
                "the Redis URL cannot be read; write redis://:PASSWORD@HOST:PORT/0, rediss://... "
                "or unix:///PATH, with any special character in the password percent-encoded"
            ) from None
        self.url, self.prefix = url, f"{namespace}:{FORMAT_VERSION}:"
        self.redis: Any = Redis.from_pool(pool)
        self._script = self.redis.register_script((files(__package__) / "jobs.lua").read_text())

    async def call(self, operation: str, *arguments: bytes | str | int) -> Any:
        """Run one operation of jobs.lua."""
        with redis_faults():
            return await self._script(args=[self.prefix, operation, *arguments])

    async def command(self, name: str, key: str, *arguments: Any, **options: Any) -> Any:
        with redis_faults():
            return await getattr(self.redis, name)(self.prefix + key, *arguments, **options)


@asynccontextmanager
async def connect(url: str, namespace: str, patience: float = 5.0) -> AsyncIterator[Connection]:
    """Waits a moment for a Redis that is starting, and as long as it takes for one that loads."""
    connection, deadline = Connection(url, namespace), time.monotonic() + patience
    try:
        while True:
            with redis_faults():
                try:
                    server = await connection.redis.info("server")
                    await connection.redis.ping()
                    break
                except exceptions.BusyLoadingError:
                    pass
                except exceptions.ConnectionError as error:
                    refused = isinstance(error, exceptions.AuthenticationError)
                    if refused or time.monotonic() > deadline:
                        raise
            await asyncio.sleep(0.1)
        if int(str(server["redis_version"]).split(".")[0]) < 7:
            raise ServiceError(
                f"Redis is {server['redis_version']}; install 7.0 or later, or Valkey"
            )
        yield connection
    finally:
        await connection.redis.aclose()
