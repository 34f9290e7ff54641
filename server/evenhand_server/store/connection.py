"""One namespace of one Redis, with its faults turned into Evenhand's errors."""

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
from evenhand_server.store.queue import IDLE_SECONDS, JobQueue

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


@contextmanager
def redis_faults() -> Iterator[None]:
    try:
        yield
    except exceptions.OutOfMemoryError:
        message = "Redis is full; wait for results to expire, or raise its maxmemory"
        raise ServiceError(message, "STORE_FULL") from None
    except (exceptions.RedisError, TimeoutError, OSError) as error:
        # redis-py names the host and port in its errors, never the password.
        message = f"Redis is not available: {str(error) or 'it did not answer'}"
        raise UnavailableError(message, "STORE_UNAVAILABLE") from None


class _Redis(Redis):
    def register_script(self, script: Any) -> Any:
        """Lets a script write to a full Redis, unless it has flags. Jobs must end, to free room."""
        flags = "" if script.startswith("#!") else "#!lua flags=allow-oom\n"
        return super().register_script(flags + script)

    async def execute_command(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().execute_command(*arguments, **options)  # type: ignore[no-untyped-call]
        except _SUSPECT_SOCKET:
            # If one socket is dead or leads to a former primary, the idle ones are the same.
            await self.connection_pool.disconnect(inuse_connections=False)
            raise


def _open(url: str, timeout: float, **options: Any) -> Any:
    options |= {"socket_connect_timeout": min(2, timeout), "socket_timeout": timeout}
    try:
        return _Redis.from_pool(BlockingConnectionPool.from_url(url, timeout=timeout, **options))
    except ValueError:  # Its message can quote the password.
        raise InputError(
            "the Redis URL cannot be read; write redis://:PASSWORD@HOST:PORT/0, rediss://... "
            "or unix:///PATH, with any special character in the password percent-encoded"
        ) from None


class Connection:
    """Every read on it ends within `read_timeout` seconds, or a second more on its `queue`."""

    def __init__(self, url: str, namespace: str, read_timeout: float) -> None:
        if not re.fullmatch(r"[\w.-]{1,64}", namespace):
            raise InputError("the namespace must be 1 to 64 letters, digits, dots and dashes")
        self.prefix, self.read_timeout = f"{namespace}:{FORMAT_VERSION}:", read_timeout
        self.redis = _open(url, read_timeout, socket_read_size=1 << 20)
        queues_redis = _open(url, read_timeout + IDLE_SECONDS, decode_responses=True)
        self.queue = JobQueue(queues_redis, self.prefix)
        source = "".join((files(__package__) / name).read_text() for name in SCRIPT_PARTS)
        self._script = self.redis.register_script(source)
        self._script_needing_room = self.redis.register_script("#!lua\n" + source)

    async def call(self, operation: str, *arguments: bytes | str | int) -> Any:
        """Runs one operation of the script. A full Redis refuses only the making of a job."""
        script = self._script_needing_room if operation == "create" else self._script
        with redis_faults():
            return await script(args=[self.prefix, operation, *arguments])

    async def command(self, name: str, key: str, *arguments: Any, **options: Any) -> Any:
        with redis_faults():
            return await getattr(self.redis, name)(self.prefix + key, *arguments, **options)

    async def append(self, key: str, value: bytes, keep_ms: int) -> None:
        """Appends to a list and sets its expiry, so that a late write leaves nothing behind."""
        with redis_faults():
            key = self.prefix + key
            await self.redis.pipeline().rpush(key, value).pexpire(key, keep_ms).execute()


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
        for client in (connection.redis, connection.queue.redis):
            with suppress(ServiceError), redis_faults():
                await client.aclose()


def _is_worth_waiting_for(state: RetryCallState) -> bool:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, exceptions.BusyLoadingError):
        return True
    is_unreached = isinstance(error, exceptions.ConnectionError | exceptions.TimeoutError)
    is_early = time.monotonic() - state.start_time < STARTING_SECONDS
    return is_unreached and is_early and not isinstance(error, exceptions.AuthenticationError)


@retry(retry=_is_worth_waiting_for, wait=wait_fixed(0.1))
async def _server_info(connection: Connection) -> Mapping[str, Any]:
    await connection.redis.ping()  # Unlike INFO, this is refused while the data loads.
    with suppress(exceptions.ResponseError):  # Some managed services forbid INFO.
        return dict(await connection.redis.info())
    return {}


def _check_server(info: Mapping[str, Any]) -> None:
    if int(str(info.get("redis_version", 7)).split(".")[0]) < 7:
        raise ServiceError(f"Redis is {info['redis_version']}; install 7.0 or later, or Valkey")
    if info.get("cluster_enabled"):
        raise ServiceError("Redis is a cluster; give Evenhand a single primary instead")
    if info.get("maxmemory") and info.get("maxmemory_policy", "noeviction") != "noeviction":
        log.warning(
            "Redis may evict jobs, as its maxmemory-policy is %s; set it to noeviction",
            info["maxmemory_policy"],
        )
