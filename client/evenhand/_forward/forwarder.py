"""Runs one route for each destination and stream, until it is stopped or the gateway refuses it."""

import asyncio
import logging
import signal
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tenacity import AsyncRetrying, retry_if_exception, wait_random_exponential

from evenhand._client.address import Target
from evenhand._client.asynchronous.transport import AsyncGateway
from evenhand._core.errors import InputError, NotFoundError, ServiceError
from evenhand._core.wire.protocol import BEGINNING
from evenhand._core.wire.versions import UPGRADE_NEEDED
from evenhand._forward.delivery import Courier
from evenhand._forward.destinations.base import Destination
from evenhand._forward.notices import gap_notice
from evenhand._forward.state import State, damaged, open_state
from evenhand._forward.streams import STREAMS

log = logging.getLogger(__name__)
Kinds = Mapping[str, Sequence[str]]
# Waiting mends none of these.
_REFUSALS = ("UNAUTHENTICATED", "PERMISSION_DENIED", UPGRADE_NEEDED)


def forward(
    target: Target, destinations: Sequence[Destination], kinds: Kinds, state_file: Path | None
) -> None:
    with open_state(state_file, target.address) as state, suppress(asyncio.CancelledError):
        for key in sorted(state.cursors.keys() - {each.key for each in destinations}):
            log.warning(
                "%s has cursors for a %s URL that is not given now; its events are not delivered",
                state.path,
                key.partition("-")[0],
            )
        asyncio.run(_run(target, destinations, kinds, state))


async def _run(
    target: Target, destinations: Sequence[Destination], kinds: Kinds, state: State
) -> None:
    if running := asyncio.current_task():
        with suppress(NotImplementedError):  # On Windows.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    async with AsyncExitStack() as stack:
        routes = []
        for destination in destinations:
            # With its own connection, a destination that reads nothing slows no other's streams.
            # The routes wait out an outage themselves, so that the log can tell of it.
            gateway, courier = AsyncGateway(target, retry_for=0), Courier(destination)
            stack.push_async_callback(gateway.close)
            stack.push_async_callback(courier.close)
            routes += [_Route(gateway, origin, kinds, courier, state) for origin in kinds]
        try:
            async with asyncio.TaskGroup() as group:
                for route in routes:
                    group.create_task(route.run())
                for route in routes:
                    await route.is_ready.wait()
                names = ", ".join(each.name for each in destinations)
                log.info("Forwarding from %s to %s; state in %s", target.address, names, state.path)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None


@dataclass
class _Route:
    """Takes the events of jobs, or those of boards, to one destination."""

    gateway: AsyncGateway
    origin: str
    kinds: Kinds
    courier: Courier
    state: State
    is_ready: asyncio.Event = field(default_factory=asyncio.Event)
    # The reason of the gateway's last error, so that an outage is logged once.
    trouble: str | None = None

    @property
    def _name(self) -> str:
        return self.courier.destination.name

    @property
    def _cursor(self) -> str:
        return self.state.cursor(self.courier.destination.key, self.origin)

    def _move(self, cursor: str) -> None:
        self.state.move(self.courier.destination.key, self.origin, cursor)

    async def run(self) -> None:
        await AsyncRetrying(
            retry=retry_if_exception(
                lambda error: isinstance(error, ServiceError) and error.reason not in _REFUSALS
            ),
            wait=wait_random_exponential(multiplier=0.2, min=0.1, max=2),
        )(self._try)

    async def _try(self) -> None:
        try:
            await self._follow()
        except InputError:  # The kinds were checked, so it is the cursor that the gateway refuses.
            if self._cursor:
                raise damaged(self.state.path) from None
            raise
        except ServiceError as error:
            if isinstance(error, NotFoundError) and error.reason == "CURSOR_EXPIRED":
                await self._cross_gap(error.resume_after or BEGINNING)
            elif error.reason not in _REFUSALS:
                self._note(error)
            raise

    async def _follow(self) -> None:
        stream = STREAMS[self.origin](self.gateway, self.kinds[self.origin], self._cursor)
        async with aclosing(stream):
            async for cursor, notice in stream:
                if not self._cursor:
                    log.info("%s: %s events start at the present", self._name, self.origin)
                elif self.trouble:
                    log.info("%s: following %s events again", self._name, self.origin)
                self.trouble = None
                if notice:
                    await self.courier.deliver(notice)
                # Without a notice, this passes only events that were not chosen.
                self._move(cursor)
                self.is_ready.set()

    async def _cross_gap(self, resume_after: str) -> None:
        notice = gap_notice(self.origin, self._cursor)
        log.warning("%s: %s", self._name, notice.text)
        self.is_ready.set()
        await self.courier.deliver(notice)
        self._move(resume_after)

    def _note(self, error: ServiceError) -> None:
        if error.reason == "NO_DATABASE":
            if not self._cursor and "job" not in self.kinds:
                raise InputError(f"--kind names only events of boards, but {error}") from None
            self.is_ready.set()
        if error.reason != self.trouble:
            log.warning("%s: waiting for %s events: %s", self._name, self.origin, error)
        self.trouble = error.reason
