"""Keeps a run within its caps on calls and on dollars, counting the calls not yet answered."""

import math
from collections import Counter
from collections.abc import Sequence

from evenhand._core.checks import check_range
from evenhand._core.errors import InputError
from evenhand._core.text import listed
from evenhand._judges.panel.judge import Judge
from evenhand._judges.plan.calls import Call
from evenhand._judges.prompt.token_counts import estimate_tokens
from evenhand._judges.prompt.verdicts import Reply
from evenhand._judges.transport.failures import CallTimeoutError

# What a reply is taken to use until the judge has given one, unless its parameters cap it.
ASSUMED_REPLY_TOKENS = 400
_REPLY_CAPS = ("max_tokens", "max_completion_tokens")


class Budget:
    """A call is promised when its pair is taken up, sent once or more, and at last released.

    It is not safe across threads: the session holds its lock around every use.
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
        self._promised, self._sent = _Load(), _Load()
        # By judge: the most true tokens for each estimated one so far, and the longest reply.
        self._prompt_ratio: dict[str, float] = {}
        self._longest_reply: dict[str, int] = {}

    @property
    def is_idle(self) -> bool:
        return not self._promised.calls.total()

    def promise(self, calls: Sequence[Call]) -> bool:
        """Take up all of these calls if they fit, or else none."""
        if self.calls + len(calls) > self.max_calls or not self._fits(self._promised, calls):
            return False
        self.calls += len(calls)
        for call in calls:
            self._promised.add(call, 1)
        return True

    def send(self, call: Call) -> bool:
        """Whether a promised call still fits, now that more is known of what calls cost."""
        if fits := self._fits(self._sent, [call]):
            self._sent.add(call, 1)
        return fits

    def came_back(self, call: Call, outcome: Reply | Exception) -> None:
        """Book a call that was sent. One with no reply is free, unless it timed out."""
        name = call.judge.name
        self._sent.add(call, -1)
        if isinstance(outcome, CallTimeoutError):
            self.spent[name] += self.at_most(call.judge, 1, call.tokens)
        if not isinstance(reply := outcome, Reply):
            return
        asked = reply.prompt_tokens or call.tokens
        answered = reply.completion_tokens or estimate_tokens(reply.text)
        self._prompt_ratio[name] = max(self._prompt_ratio.get(name, 0), asked / call.tokens)
        self._longest_reply[name] = max(self._longest_reply.get(name, 0), answered)
        self.spent[name] += _dollars(call.judge, asked, answered)

    def release(self, call: Call) -> None:
        """Give back a promised call that will not be sent, or not again."""
        self._promised.add(call, -1)

    def at_most(self, judge: Judge, calls: int, tokens: int) -> float:
        """The dollars for so many calls and estimated tokens, if each is the dearest yet."""
        caps = [judge.parameters.get(name) for name in _REPLY_CAPS]
        known = [cap for cap in caps if isinstance(cap, int) and cap > 0]
        if judge.name in self._longest_reply:
            known.append(self._longest_reply[judge.name])
        reply = max(known, default=ASSUMED_REPLY_TOKENS)
        return _dollars(judge, tokens * self._prompt_ratio.get(judge.name, 1), calls * reply)

    def _fits(self, load: "_Load", more: Sequence[Call]) -> bool:
        if self.max_cost == math.inf or not more:
            return True
        owed = sum(self.at_most(j, load.calls[j.name], load.tokens[j.name]) for j in self._judges)
        owed += sum(self.at_most(call.judge, 1, call.tokens) for call in more)
        return sum(self.spent.values()) + owed <= self.max_cost


class _Load:
    """Calls and their estimated tokens, by judge."""

    def __init__(self) -> None:
        self.calls, self.tokens = Counter[str](), Counter[str]()

    def add(self, call: Call, times: int) -> None:
        self.calls[call.judge.name] += times
        self.tokens[call.judge.name] += times * call.tokens


def _dollars(judge: Judge, asked: float, answered: float) -> float:
    price = judge.price
    return (asked * price["input"] + answered * price["output"]) / 1e6 if price else 0.0
