"""Posts a notice to one destination until that accepts it.

An error's text and an answer's body can both repeat the URL, so neither is logged.
"""

import asyncio
import logging
import os
import socket
import ssl
from collections.abc import Awaitable, Callable

import httpx2
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from evenhand._core.addresses import is_local_destination
from evenhand._core.errors import InputError
from evenhand._core.wire.retry_after import seconds_asked
from evenhand._forward.destinations.base import Destination, NotDeliveredError, Post
from evenhand._forward.notices import Notice

log = logging.getLogger(__name__)
SECONDS_A_TRY = 30.0
LONGEST_RETRY_AFTER = 86_400.0
MOST_ANSWER_BYTES = 1 << 16
_BACKOFF = wait_random_exponential(multiplier=0.5, min=0.25, max=60)


class Courier:
    """Has one notice in flight at a time, so that a wait holds for jobs and boards alike."""

    def __init__(
        self, destination: Destination, sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
    ) -> None:
        self.destination, self._sleep, self._turn = destination, sleep, asyncio.Lock()
        for name in ("httpx2", "httpcore2"):  # Below this level they log each URL.
            logging.getLogger(name).setLevel(logging.WARNING)
        try:
            self._http = httpx2.AsyncClient(
                follow_redirects=False,
                timeout=None,
                # With a transport of its own, a client uses no proxy.
                transport=(
                    httpx2.AsyncHTTPTransport()
                    if is_local_destination(destination.url.host)
                    else None
                ),
                headers={"user-agent": "evenhand-forward"},
            )
        except (ValueError, OSError, ImportError, httpx2.InvalidURL):
            raise InputError(
                f"--{destination.name} cannot be reached with these settings; check HTTPS_PROXY, "
                "HTTP_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE"
            ) from None

    async def close(self) -> None:
        await self._http.aclose()

    async def deliver(self, notice: Notice) -> None:
        """Returns only once the destination has answered 2xx."""
        name = self.destination.name

        def report(state: RetryCallState) -> None:
            message = "%s: event %s was not delivered (%s); trying again in %.1f s"
            log.warning(message, name, notice.id, _failure(state), state.upcoming_sleep)

        retrying = AsyncRetrying(
            sleep=self._sleep,
            retry=retry_if_exception_type(NotDeliveredError),
            wait=_pause,
            before_sleep=report,
        )
        async with self._turn:
            async for attempt in retrying:
                with attempt:
                    warning = await self._try(self.destination.post(notice))
        if warning:
            log.warning("%s: event %s: %s", name, notice.id, warning)
        elif (tries := attempt.retry_state.attempt_number) > 1:
            log.info("%s: event %s was delivered at try %d", name, notice.id, tries)

    async def _try(self, post: Post) -> str | None:
        url, body = self.destination.url, b""
        try:
            async with (
                asyncio.timeout(SECONDS_A_TRY),
                self._http.stream("POST", url, headers=post.headers, content=post.body) as answer,
            ):
                async for piece in answer.aiter_bytes():
                    if len(body := body + piece) > MOST_ANSWER_BYTES:
                        break
        except Exception as error:
            raise NotDeliveredError(_cause(error)) from None
        if not answer.is_success:
            status = answer.status_code
            hint = "; redirects are not followed, so give the final URL" * (300 <= status < 400)
            asked = seconds_asked(answer.headers.get("retry-after", ""))
            raise NotDeliveredError(f"HTTP {status}{hint}", asked)
        return self.destination.check_answer(answer.headers.get("content-type", ""), body)


def _failure(state: RetryCallState) -> NotDeliveredError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, NotDeliveredError)
    return error


def _pause(state: RetryCallState) -> float:
    return max(_BACKOFF(state), min(_failure(state).retry_after or 0, LONGEST_RETRY_AFTER))


def _cause(error: BaseException) -> str:
    """Why a request failed, in words that come from the system and not from the request."""
    if isinstance(error, TimeoutError):
        return f"no answer in {SECONDS_A_TRY:.0f} s"
    inner: BaseException | None = error
    while inner:
        if isinstance(inner, ssl.SSLCertVerificationError):
            return "its certificate is not trusted; SSL_CERT_FILE names a private authority"
        if isinstance(inner, ssl.SSLError):
            return "TLS failed"
        if isinstance(inner, socket.gaierror):
            return "its host was not found"
        if isinstance(inner, OSError) and inner.errno:
            return os.strerror(inner.errno)
        inner = inner.__cause__ or inner.__context__
    return type(error).__name__
