"""Keeps a run within its caps on calls and on dollars, counting unanswered calls too."""

import math
from collections import Counter
from collections.abc import Sequence

from evenhand._core.checks import check_range
from evenhand._core.errors import InputError
from evenhand._core.text import listed
from evenhand._judges.panel.judge import Judge
from evenhand._judges.plan.calls import JudgeCall
from evenhand._judges.prompt.token_counts import estimate_tokens
from evenhand._judges.prompt.verdicts import Reply
from evenhand._judges.transport.failures import CallTimeoutError

# The assumed length of a reply before the judge's first, unless its parameters set a cap.
ASSUMED_REPLY_TOKENS = 400
_REPLY_CAPS = ("max_tokens", "max_completion_tokens")


class Budget:
    """A call is reserved when it is planned, sent and charged on each try, and then released.

    It is not thread-safe: the session holds its lock around every use.
    """

    def __init__(
        self, judges: Sequence[Judge], max_calls: int | None, max_cost: float | None
    ) -> None:
        check_range("max_calls", max_calls or 0, 0)
        check_range("max_cost", max_cost or 0, 0)
        if max_cost is not None and (unpriced := [j.name for j in judges if j.price is None]):
            raise InputError(
                f"max_cost needs a price for every judge, and {listed(unpriced)} has none; "
                "add price = { input = ..., output = ... }, in dollars a million tokens"
            )
        self.max_calls = math.inf if max_calls is None else max_calls
        self.max_cost = math.inf if max_cost is None else max_cost
        self.calls, self.spent = 0, {judge.name: 0.0 for judge in judges}
        self._judges = judges
        self._reserved, self._sent = _Pending(), _Pending()
        # By judge: the highest ratio of reported to estimated tokens, and the longest reply.
        self._prompt_ratio: dict[str, float] = {}
        self._longest_reply: dict[str, int] = {}

    @property
    def is_idle(self) -> bool:
        return not self._reserved.calls.total()

    def reserve(self, calls: Sequence[JudgeCall]) -> bool:
        """Reserves all of these calls if they fit, or else none. Returns whether they fit."""
        if self.calls + len(calls) > self.max_calls or not self._fits(self._reserved, calls):
            return False
        self.calls += len(calls)
        for call in calls:
            self._reserved.add(call, 1)
        return True

    def send(self, call: JudgeCall) -> bool:
        """Counts a reserved call as sent and returns True, if it still fits at the latest costs."""
        if fits := self._fits(self._sent, [call]):
            self._sent.add(call, 1)
        return fits

    def charge(self, call: JudgeCall, outcome: Reply | Exception) -> None:
        """Records the cost of a call that was sent. A failure is free, unless it is a timeout."""
        name = call.judge.name
        self._sent.add(call, -1)
        if isinstance(outcome, CallTimeoutError):
            self.spent[name] += self.worst_cost(call.judge, 1, call.tokens)
        if not isinstance(outcome, Reply):
            return
        input_tokens = outcome.prompt_tokens or call.tokens
        output_tokens = outcome.completion_tokens or estimate_tokens(outcome.text)
        self._prompt_ratio[name] = max(self._prompt_ratio.get(name, 0), input_tokens / call.tokens)
        self._longest_reply[name] = max(self._longest_reply.get(name, 0), output_tokens)
        self.spent[name] += _dollars(call.judge, input_tokens, output_tokens)

    def release(self, call: JudgeCall) -> None:
        """Frees the reservation of a call that is finished or dropped."""
        self._reserved.add(call, -1)

    def worst_cost(self, judge: Judge, calls: int, tokens: int) -> float:
        """The dollars for these calls and estimated tokens, at the highest usage seen so far."""
        caps = [judge.parameters.get(name) for name in _REPLY_CAPS]
        known = [cap for cap in caps if isinstance(cap, int) and cap > 0]
        if judge.name in self._longest_reply:
            known.append(self._longest_reply[judge.name])
        reply = max(known, default=ASSUMED_REPLY_TOKENS)
        return _dollars(judge, tokens * self._prompt_ratio.get(judge.name, 1), calls * reply)

    def _fits(self, pending: "_Pending", more: Sequence[JudgeCall]) -> bool:
        if self.max_cost == math.inf or not more:
            return True
        calls, tokens = pending.calls, pending.tokens
        owed = sum(self.worst_cost(j, calls[j.name], tokens[j.name]) for j in self._judges)
        owed += sum(self.worst_cost(call.judge, 1, call.tokens) for call in more)
        return sum(self.spent.values()) + owed <= self.max_cost


class _Pending:
    """The number of unfinished calls and their estimated tokens, by judge."""

    def __init__(self) -> None:
        self.calls, self.tokens = Counter[str](), Counter[str]()

    def add(self, call: JudgeCall, times: int) -> None:
        self.calls[call.judge.name] += times
        self.tokens[call.judge.name] += times * call.tokens


def _dollars(judge: Judge, input_tokens: float, output_tokens: float) -> float:
    price = judge.price
    return (input_tokens * price["input"] + output_tokens * price["output"]) / 1e6 if price else 0.0
