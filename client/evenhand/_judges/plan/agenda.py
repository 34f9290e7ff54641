"""Plans a run: takes up pairs in their order while the budget lasts, and uses cached replies.

Votes come only from the unbroken run of finished pairs at the start of the order. So neither a slow
call nor what happens to be in the cache can bias the sample.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import takewhile

from evenhand._judges.panel.judge import Judge
from evenhand._judges.plan.budget import Budget
from evenhand._judges.plan.cache import ReplyCache
from evenhand._judges.plan.calls import Call
from evenhand._judges.plan.schedule import MOST_CALLS, Meeting, RunOptions, Schedule
from evenhand._judges.plan.usage import Tally
from evenhand._judges.prompt.verdicts import Reply, read_verdict


class Agenda:
    """Which calls are to be made, and what has come of each. It makes none itself.

    It is not safe across threads: a session holds its lock around every use.
    """

    def __init__(
        self, judges: Sequence[Judge], schedule: Schedule, cache: ReplyCache, options: RunOptions
    ) -> None:
        self.judges, self.schedule, self.cache, self.options = judges, schedule, cache, options
        self.budget = Budget(judges, options.max_calls, options.max_cost)
        self.tallies = {
            j.name: Tally(j.name, cost=None if j.price is None else 0.0) for j in judges
        }
        # By judge, the calls that are taken up and not yet sent.
        self.waiting = {judge.name: deque[Call]() for judge in judges}
        # By key, so that two calls with the same text share one. A text is why there is no reply.
        self.outcomes: dict[str, Reply | str] = {}
        # Calls that an earlier run found refused. They wait for all the rest.
        self.set_aside: dict[str, Call] = {}
        # The judges that have given a verdict, now or in the cache.
        self.have_voted: set[str] = set()
        self.most_meetings: float = math.inf
        self._upcoming: Iterator[Meeting] = iter(schedule)
        self._next: Meeting | None = None
        self._taken: list[Meeting] = []
        self._promised: set[str] = set()

    def dry_run(self) -> None:
        """Fills in the tallies as a run would take up its calls."""
        while self.take_more():
            pass
        for judge in self.judges:
            tally = self.tallies[judge.name]
            if judge.price is not None:
                tally.cost = self.budget.at_most(judge, tally.new_calls, tally.estimated_tokens)

    def take_more(self) -> bool:
        """Takes up the next meeting or, once there is none, a call that was set aside."""
        if all(tally.stopped for tally in self.tallies.values()):
            return False
        if len(self._taken) < self.most_meetings and self.budget.calls < MOST_CALLS:
            self._next = self._next or next(self._upcoming, None)
            if self._next:
                return self._take(self._next)
        for key, call in self.set_aside.items():
            if key not in self._promised and not self._has_stopped(call):
                return self._promise([call])
        return False

    def whole_meetings(self) -> list[Meeting]:
        """Those at the start of the order in which every judge that still works has answered."""

        def is_whole(meeting: Meeting) -> bool:
            return all(
                call.key in self.outcomes or self._has_stopped(call) for call in meeting.calls
            )

        return list(takewhile(is_whole, self._taken))

    def _has_stopped(self, call: Call) -> bool:
        return bool(self.tallies[call.judge.name].stopped)

    def _take(self, meeting: Meeting) -> bool:
        cached, refused, new = {}, {}, {}
        for call in meeting.calls:
            if call.key in self.outcomes or call.key in self._promised:
                continue
            if reply := self._from_cache(call):
                cached[call.key] = call, reply
            elif why := self.cache.refusal(call.key):
                refused[call.key] = call, why
            elif not self._has_stopped(call):
                new[call.key] = call
        if not self._promise(list(new.values())):
            return False
        for key, (call, reply) in cached.items():
            self.outcomes[key] = reply
            self.tallies[call.judge.name].cached += 1
            if call.judge.name not in self.have_voted and _has_verdict(call, reply):
                self.have_voted.add(call.judge.name)
        for key, (call, why) in refused.items():
            self.outcomes[key], self.set_aside[key] = why, call
        for name in meeting.skipped:
            self.tallies[name].skipped += 1
        self._taken.append(meeting)
        self._next = None
        return True

    def _from_cache(self, call: Call) -> Reply | None:
        reply = self.cache.get(call.key)
        is_to_redo = reply and self.options.retry_unreadable and not _has_verdict(call, reply)
        return None if is_to_redo else reply

    def _promise(self, calls: Sequence[Call]) -> bool:
        if not self.budget.promise(calls):
            return False
        for call in calls:
            self._promised.add(call.key)
            self.waiting[call.judge.name].append(call)
            self.tallies[call.judge.name].new_calls += 1
            self.tallies[call.judge.name].estimated_tokens += call.tokens
        return True


def _has_verdict(call: Call, reply: Reply) -> bool:
    return read_verdict(reply, *call.material.texts).outcome is not None
