"""One time limit over all the calls that an upload, a wait and a download take."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real

from evenhand._core.errors import InputError, JobTimeoutError, UnavailableError
from evenhand._core.text import quoted

# So that even a timeout of 0 has the time to fetch a small result that is ready.
GRACE_SECONDS = 0.7
# gRPC overflows on much more.
LONGEST_SECONDS = 1e8


class Deadline:
    """`timeout` seconds from now, or never for None."""

    def __init__(self, timeout: float | None = None) -> None:
        if not isinstance(timeout, Real | None) or timeout != timeout:
            raise InputError(f"timeout is {quoted(timeout)}; it must be seconds, or None")
        self._timeout = math.inf if timeout is None else max(0.0, float(timeout))
        self._ends = time.monotonic() + self._timeout

    def left(self) -> float:
        return max(0.0, self._ends - time.monotonic())

    def for_call(self, most: float = LONGEST_SECONDS) -> float:
        """The seconds to allow one call."""
        return max(0.01, min(most, self._ends + GRACE_SECONDS - time.monotonic()))

    def check(self, situation: str) -> None:
        """Raises if the time is up. `situation` is the message, with {} for the timeout."""
        if not self.left():
            raise JobTimeoutError(situation.replace("{}", f"{self._timeout:g} s")) from None

    @contextmanager
    def during(self, situation: str) -> Iterator[None]:
        """Turns an `UnavailableError` into a `JobTimeoutError` if the time is up."""
        try:
            yield
        except UnavailableError:
            self.check(situation)
            raise
