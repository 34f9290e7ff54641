"""One namespace of one Redis, with its faults turned into Evenhand's errors."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from importlib.resources import files
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from tenacity import RetryCallState, retry, wait_fixed

from evenhand._core.errors import InputError, ServiceError, UnavailableError

log = logging.getLogger(__name__)
FORMAT_VERSION = "v1"
SCRIPT_PARTS = ("jobs.lua", "attempts.lua", "upkeep.lua")
READ_TIMEOUT = 5.0
STARTING_SECONDS = 5.0
_SUSPECT_SOCKET = (exceptions.ConnectionError, exceptions.TimeoutError, exceptions.ReadOnlyError)

# Three centuries. Lua would write a much later time with an exponent, which Redis refuses.
LONGEST_MS = 10**13


def milliseconds(seconds: float) -> int:
    return min(max(1, round(seconds * 1000)), LONGEST_MS)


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
        message = f"Redis is not available: {str(error) or 'it did not answer'}"
        raise UnavailableError(message, "STORE_UNAVAILABLE") from None


class Connection:
    """Every wait on it ends within `read_timeout` seconds."""

    def __init__(self, url: str, namespace: str, read_timeout: float) -> None:
        if not re.fullmatch(r"[\w.-]{1,64}", namespace):
            raise InputError("the namespace must be 1 to 64 letters, digits, dots and dashes")
        self._url, self.prefix = url, f"{namespace}:{FORMAT_VERSION}:"
        self.read_timeout = read_timeout
        self._closing: set[asyncio.Task[None]] = set()
        try:
            self._redis = self._open()
        except ValueError:  # Its message can quote the password.
            raise InputError(
                "the Redis URL cannot be read; write redis://:PASSWORD@HOST:PORT/0, rediss://... "
                "or unix:///PATH, with any special character in the password percent-encoded"
            ) from None
        source = "".join((files(__package__) / name).read_text() for name in SCRIPT_PARTS)
        self._script = self._redis.register_script(source)

    @contextmanager
    def redis(self) -> Iterator[Any]:
        """Yields the client, and replaces it with a new one after a connection fault.

        If one socket is dead or leads to a former primary, the others in its pool are the same.
        """
        client = self._redis
        with redis_faults():
            try:
                yield client
            except _SUSPECT_SOCKET:
                if client is self._redis:
                    self._redis = self._open()
                    closing = asyncio.create_task(self._close_later(client))
                    self._closing.add(closing)
                    closing.add_done_callback(self._closing.discard)
                raise

    async def call(self, operation: str, *arguments: bytes | str | int) -> Any:
        """Runs one operation of the script."""
        with self.redis() as redis:
            return await self._script(args=[self.prefix, operation, *arguments], client=redis)

    async def command(self, name: str, key: str, *arguments: Any, **options: Any) -> Any:
        with self.redis() as redis:
            return await getattr(redis, name)(self.prefix + key, *arguments, **options)

    async def append(self, key: str, value: bytes, keep_ms: int) -> None:
        """Appends to a list and sets its expiry, so that a late write leaves nothing behind."""
        with self.redis() as redis:
            key = self.prefix + key
            await redis.pipeline().rpush(key, value).pexpire(key, keep_ms).execute()

    async def close(self) -> None:
        for closing in self._closing:
            closing.cancel()
        with suppress(ServiceError), redis_faults():
            await self._redis.aclose()

    def _open(self) -> Any:
        pool = BlockingConnectionPool.from_url(
            self._url,
            socket_timeout=self.read_timeout,
            socket_connect_timeout=min(2, self.read_timeout),
            socket_read_size=1 << 20,
            max_connections=48,
            timeout=self.read_timeout,
        )
        return Redis.from_pool(pool)

    async def _close_later(self, client: Any) -> None:
        await asyncio.sleep(2 * self.read_timeout)  # Calls under way may still succeed.
        with suppress(ServiceError), redis_faults():
            await client.aclose()


@asynccontextmanager
async def connect(
    url: str, namespace: str, read_timeout: float = READ_TIMEOUT
) -> AsyncIterator[Connection]:
    """Connects to Redis. Waits a few seconds for it to start, and without limit for it to load."""
    connection = Connection(url, namespace, read_timeout)
    try:
        with redis_faults():
            info = await _server_info(connection)
        _check_server(info)
        yield connection
    finally:
        await connection.close()


def _is_worth_waiting_for(state: RetryCallState) -> bool:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, exceptions.BusyLoadingError):
        return True
    is_unreached = isinstance(error, exceptions.ConnectionError | exceptions.TimeoutError)
    is_early = time.monotonic() - state.start_time < STARTING_SECONDS
    return is_unreached and is_early and not isinstance(error, exceptions.AuthenticationError)


@retry(retry=_is_worth_waiting_for, wait=wait_fixed(0.1))
async def _server_info(connection: Connection) -> Mapping[str, Any]:
    info: Mapping[str, Any] = await connection._redis.info()
    await connection._redis.ping()  # Unlike INFO, this is refused while the data loads.
    return info


def _check_server(info: Mapping[str, Any]) -> None:
    if int(str(info["redis_version"]).split(".")[0]) < 7:
        raise ServiceError(f"Redis is {info['redis_version']}; install 7.0 or later, or Valkey")
    if info.get("cluster_enabled"):
        raise ServiceError("Redis is a cluster; give Evenhand a single primary instead")
    if info.get("maxmemory") and info.get("maxmemory_policy", "noeviction") != "noeviction":
        log.warning(
            "Redis may evict jobs, as its maxmemory-policy is %s; set it to noeviction",
            info["maxmemory_policy"],
        )
