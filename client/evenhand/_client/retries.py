"""When a client tries a call again. Every RPC is safe to repeat."""

import random
import time
from typing import Any

from tenacity import RetryCallState, retry_if_exception_type

from evenhand._core.deadline import Deadline
from evenhand._core.errors import EvenhandError, UnavailableError

# A wrong address should fail fast. Only a gateway that has answered before is waited for longer.
FIRST_CONTACT_SECONDS = 2.0
SHORTEST_PAUSE, LONGEST_PAUSE = 0.05, 1.0


class RetryPolicy:
    """Retries a call while the gateway or its store is unavailable, for `retry_for` seconds."""

    def __init__(self, retry_for: float) -> None:
        self._retry_for, self._has_answered = retry_for, False

    def note(self, error: EvenhandError | None) -> None:
        """Takes note of how a try ended. An error that the gateway itself gave is an answer."""
        self._has_answered |= error is None or error.reason != UnavailableError.default_reason

    def for_one_call(self, deadline: Deadline) -> dict[str, Any]:
        """The arguments of tenacity's `Retrying`. The outage counts from the first failure."""
        first_failure: float | None = None

        def outage() -> float:
            nonlocal first_failure
            now = time.monotonic()
            first_failure = first_failure or now
            return now - first_failure

        def seconds_left() -> float:
            allowed = self._retry_for
            if not self._has_answered:
                allowed = min(allowed, FIRST_CONTACT_SECONDS)
            return min(allowed - outage(), deadline.left())

        def pause(_: RetryCallState) -> float:
            longest = min(LONGEST_PAUSE, 2 * SHORTEST_PAUSE + outage() / 2)
            return max(0, min(seconds_left(), random.uniform(SHORTEST_PAUSE, longest)))

        return {
            "retry": retry_if_exception_type(UnavailableError),
            "stop": lambda _: seconds_left() <= 0,
            "wait": pause,
            "reraise": True,
        }
