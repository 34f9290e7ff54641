"""Plans a run: queues the calls of each matchup in order until the budget runs out.

Votes come only from the finished matchups that precede the first unfinished one. So neither a slow
call nor what happens to be in the cache can bias the sample.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import takewhile

from evenhand._judges.panel.judge import Judge
from evenhand._judges.plan.budget import Budget
from evenhand._judges.plan.cache import ReplyCache
from evenhand._judges.plan.calls import JudgeCall
from evenhand._judges.plan.schedule import MOST_CALLS, Matchup, RunOptions, Schedule
from evenhand._judges.plan.usage import JudgeUsage
from evenhand._judges.prompt.verdicts import Reply, read_verdict


class RunPlan:
    """The calls to make, and the outcome of each. A `Session` makes them.

    It is not thread-safe: the session holds its lock around every use.
    """

    def __init__(
        self, judges: Sequence[Judge], schedule: Schedule, cache: ReplyCache, options: RunOptions
    ) -> None:
        self.judges, self.schedule, self.cache, self.options = judges, schedule, cache, options
        self.budget = Budget(judges, options.max_calls, options.max_cost)
        self.usages = {
            j.name: JudgeUsage(j.name, cost=None if j.price is None else 0.0) for j in judges
        }
        # By judge, the calls that are planned and not yet sent.
        self.waiting = {judge.name: deque[JudgeCall]() for judge in judges}
        # By cache key, so that identical calls share one: a reply, or why there is none.
        self.outcomes: dict[str, Reply | str] = {}
        # Calls that the endpoint refused in an earlier run. They are made last.
        self.deferred: dict[str, JudgeCall] = {}
        # The judges that have given a verdict, now or in the cache.
        self.have_voted: set[str] = set()
        self.max_matchups: float = math.inf
        self._upcoming: Iterator[Matchup] = iter(schedule)
        self._next: Matchup | None = None
        self._planned: list[Matchup] = []
        self._queued_keys: set[str] = set()

    def dry_run(self) -> None:
        """Plans the whole run and fills in `usages`, without making any call."""
        while self.plan_next():
            pass
        for judge in self.judges:
            usage = self.usages[judge.name]
            if judge.price is not None:
                usage.cost = self.budget.worst_cost(judge, usage.new_calls, usage.estimated_tokens)

    def plan_next(self) -> bool:
        """Plans the next matchup or, after the last, a deferred call. Returns whether it could."""
        if all(usage.stopped for usage in self.usages.values()):
            return False
        if len(self._planned) < self.max_matchups and self.budget.calls < MOST_CALLS:
            self._next = self._next or next(self._upcoming, None)
            if self._next:
                return self._plan(self._next)
        for key, call in self.deferred.items():
            if key not in self._queued_keys and not self._has_stopped(call):
                return self._enqueue([call])
        return False

    @property
    def planned(self) -> Sequence[Matchup]:
        return self._planned

    def finished_matchups(self) -> list[Matchup]:
        """The matchups before the first one that still waits for a working judge."""

        def is_finished(matchup: Matchup) -> bool:
            return all(
                call.key in self.outcomes or self._has_stopped(call) for call in matchup.calls
            )

        return list(takewhile(is_finished, self._planned))

    def _has_stopped(self, call: JudgeCall) -> bool:
        return bool(self.usages[call.judge.name].stopped)

    def _plan(self, matchup: Matchup) -> bool:
        """Uses the matchup's cached replies and queues its other calls, if the budget allows."""
        cached, refused, new = {}, {}, {}
        for call in matchup.calls:
            if call.key in self.outcomes or call.key in self._queued_keys:
                continue
            if reply := self._from_cache(call):
                cached[call.key] = call, reply
            elif why := self.cache.refusal(call.key):
                refused[call.key] = call, why
            elif not self._has_stopped(call):
                new[call.key] = call
        if not self._enqueue(list(new.values())):
            return False
        for key, (call, reply) in cached.items():
            self.outcomes[key] = reply
            self.usages[call.judge.name].cached += 1
            if call.judge.name not in self.have_voted and _has_verdict(call, reply):
                self.have_voted.add(call.judge.name)
        for key, (call, why) in refused.items():
            self.outcomes[key], self.deferred[key] = why, call
        for name in matchup.skipped:
            self.usages[name].skipped += 1
        self._planned.append(matchup)
        self._next = None
        return True

    def _from_cache(self, call: JudgeCall) -> Reply | None:
        reply = self.cache.get(call.key)
        should_retry = reply and self.options.retry_unreadable and not _has_verdict(call, reply)
        return None if should_retry else reply

    def _enqueue(self, calls: Sequence[JudgeCall]) -> bool:
        if not self.budget.reserve(calls):
            return False
        for call in calls:
            self._queued_keys.add(call.key)
            self.waiting[call.judge.name].append(call)
            self.usages[call.judge.name].new_calls += 1
            self.usages[call.judge.name].estimated_tokens += call.tokens
        return True


def _has_verdict(call: JudgeCall, reply: Reply) -> bool:
    return read_verdict(reply, *call.material.texts).outcome is not None
