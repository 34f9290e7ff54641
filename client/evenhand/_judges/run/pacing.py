"""Limits one judge's calls in flight, backs off from rate limits, and stops a failing judge."""

import random
import time

from evenhand._judges.plan.calls import JudgeCall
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
# In seconds: the first wait after a rate limit, the longest, and the most in total.
FIRST_PAUSE, LONGEST_PAUSE, RATE_LIMIT_PATIENCE = 1.0, 30.0, 600.0


def retry_pause(attempt: int, asked: float | None) -> float:
    """Seconds to wait after this attempt: what the endpoint `asked` for, or else a doubling."""
    return min(asked or FIRST_PAUSE * 2.0 ** (attempt - 2), LONGEST_PAUSE)


class Pacer:
    """Calls go one at a time until one works, so a wrong key or parameter costs one request.

    It is not thread-safe: the session holds its lock around every use.
    """

    def __init__(self, concurrency: int, has_answered: bool) -> None:
        self.in_flight = 0
        # Why the judge was stopped, or None while it works.
        self.stopped: str | None = None
        self.has_answered, self.has_voted = has_answered, False
        self._concurrency, self._has_succeeded = concurrency, False
        self._window = 1.0  # How many calls may be in flight now.
        self._failures = 0
        # Counted by prompt and order of the models, since more samples would abstain alike.
        self._abstentions: set[tuple[str, str, str]] = set()
        self._pause = self._paused_until = 0.0
        self._limited_since: float | None = None

    @property
    def has_room(self) -> bool:
        return self.in_flight < int(self._window) and time.monotonic() >= self._paused_until

    def is_behind(self, waiting: int) -> bool:
        """Whether that many waiting calls would fill the judge's window."""
        return not self.stopped and waiting >= int(self._window)

    def record_reply(self, call: JudgeCall, abstention_reason: str | None) -> None:
        """Records a reply. `abstention_reason` is None if it held a verdict."""
        # The first reply opens the window fully. After a rate limit it regrows by one a round.
        grown = self._window + 1 / self._window
        self._window = min(grown, self._concurrency) if self._has_succeeded else self._concurrency
        self.has_answered = self._has_succeeded = True
        self._failures, self._pause, self._limited_since = 0, 0.0, None
        if abstention_reason:
            self._record_abstention(call, abstention_reason)
        else:
            self.has_voted = True
            self._abstentions.clear()

    def record_failure(self, call: JudgeCall, error: Exception, was_refused_before: bool) -> None:
        """Records a call that brought no reply, and that will not be repeated in this run."""
        is_unexplained = isinstance(error, RequestRefusedError) and not self.has_answered
        if isinstance(error, JudgeBrokenError) or is_unexplained:
            self.stopped = self.stopped or str(error)
        elif isinstance(error, PairRefusedError | RequestRefusedError):
            self._failures = 0
            if not (was_refused_before and self.has_answered):
                self._record_abstention(call, str(error))
        elif isinstance(error, CallFailedError):
            self._failures += 1
            if self._failures >= FAILURES_IN_A_ROW:
                why = f"{FAILURES_IN_A_ROW} calls in a row failed; the last: {error}"
                self.stopped = self.stopped or why

    def slow_down(self, error: RateLimitedError) -> bool:
        """Doubles the pause and halves the window. Returns whether a new pause began."""
        now = time.monotonic()
        self._limited_since = self._limited_since or now
        if now + (error.retry_after or 0) - self._limited_since > RATE_LIMIT_PATIENCE:
            why = f"it is still rate limited after {RATE_LIMIT_PATIENCE:g} s of waiting: {error}"
            self.stopped = self.stopped or why
        if self.stopped or now < self._paused_until:  # The others in flight met the same limit.
            return False
        self._pause = min(2 * self._pause, LONGEST_PAUSE) or FIRST_PAUSE
        self._paused_until = now + max(error.retry_after or 0, self._pause * random.uniform(0.5, 1))
        self._window = max(self._window / 2, 1)
        return True

    def _record_abstention(self, call: JudgeCall, why: str) -> None:
        self._abstentions.add((call.pair.prompt.id, call.first.model, call.second.model))
        most = ABSTENTIONS_LATER if self.has_voted else ABSTENTIONS_AT_FIRST
        if len(self._abstentions) >= most:
            self.stopped = self.stopped or f"{most} calls in a row gave no verdict: {why}"
