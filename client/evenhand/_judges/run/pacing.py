"""One judge's share of a run: how many calls it may have in flight, and when to give up on it."""

import random
import time

from evenhand._judges.plan.calls import Call
from evenhand._judges.transport.failures import (
    CallFailedError,
    JudgeBrokenError,
    PairRefusedError,
    RateLimitedError,
    RequestRefusedError,
)

FAILURES_IN_A_ROW = 5
# Abstentions in a row that stop a judge: before it has given any verdict, and after.
ABSTENTIONS_AT_FIRST, ABSTENTIONS_LATER = 10, 20
# In seconds: the first wait after a rate limit, the longest, and all of them together.
FIRST_PAUSE, LONGEST_PAUSE, RATE_LIMIT_PATIENCE = 1.0, 30.0, 600.0


class Lane:
    """Calls go one at a time until one works, so a wrong key or parameter costs one request.

    It is not safe across threads: the session holds its lock around every use.
    """

    def __init__(self, concurrency: int, has_answered: bool) -> None:
        self.in_flight = 0
        # Why it was given up on, if it was.
        self.stopped: str | None = None
        self.has_answered, self.has_voted = has_answered, False
        self._most, self._width, self._is_proven = concurrency, 1.0, False
        self._failures = 0
        # By prompt and order of the models, as further samples would only say the same again.
        self._abstentions: set[tuple[str, str, str]] = set()
        self._pause = self._paused_until = 0.0
        self._limited_since: float | None = None

    @property
    def has_room(self) -> bool:
        return self.in_flight < int(self._width) and time.monotonic() >= self._paused_until

    def is_behind(self, waiting: int) -> bool:
        """Whether that many waiting calls are more than it can send at once."""
        return not self.stopped and waiting >= int(self._width)

    def answered(self, call: Call, abstention_reason: str | None) -> None:
        """Take note of a reply, and of why it gave no verdict if it gave none."""
        # After a rate limit, the width comes back by one call for each round of calls.
        self._width = (
            min(self._width + 1 / self._width, self._most) if self._is_proven else self._most
        )
        self.has_answered = self._is_proven = True
        self._failures, self._pause, self._limited_since = 0, 0.0, None
        if abstention_reason:
            self._abstained(call, abstention_reason)
        else:
            self.has_voted = True
            self._abstentions.clear()

    def failed(self, call: Call, error: Exception, was_refused_before: bool) -> None:
        """Take note of a call that brought no reply, and that will not be repeated in this run."""
        is_unexplained = isinstance(error, RequestRefusedError) and not self.has_answered
        if isinstance(error, JudgeBrokenError) or is_unexplained:
            self.stopped = self.stopped or str(error)
        elif isinstance(error, PairRefusedError | RequestRefusedError):
            self._failures = 0
            if not (was_refused_before and self.has_answered):
                self._abstained(call, str(error))
        elif isinstance(error, CallFailedError):
            self._failures += 1
            if self._failures >= FAILURES_IN_A_ROW:
                why = f"{FAILURES_IN_A_ROW} calls in a row failed; the last: {error}"
                self.stopped = self.stopped or why

    def slow_down(self, error: RateLimitedError) -> bool:
        """Wait longer each time, and halve the calls in flight. Says whether a new wait began."""
        now = time.monotonic()
        self._limited_since = self._limited_since or now
        if now + (error.retry_after or 0) - self._limited_since > RATE_LIMIT_PATIENCE:
            why = f"its rate limit outlasts {RATE_LIMIT_PATIENCE:g} s of waiting: {error}"
            self.stopped = self.stopped or why
        if self.stopped or now < self._paused_until:  # The others in flight met the same limit.
            return False
        self._pause = min(2 * self._pause, LONGEST_PAUSE) or FIRST_PAUSE
        self._paused_until = now + max(error.retry_after or 0, self._pause * random.uniform(0.5, 1))
        self._width = max(self._width / 2, 1)
        return True

    def _abstained(self, call: Call, why: str) -> None:
        self._abstentions.add((call.pair.prompt.id, call.first.model, call.second.model))
        most = ABSTENTIONS_LATER if self.has_voted else ABSTENTIONS_AT_FIRST
        if len(self._abstentions) >= most:
            self.stopped = self.stopped or f"{most} calls in a row gave no verdict: {why}"
