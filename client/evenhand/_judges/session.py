"""One run of a panel: takes up meetings in their order while the budget lasts, and makes the calls.

Each judge has threads of its own, so that a slow one holds up no other. Votes come only from the
unbroken run of whole meetings at the start of the order. So neither a slow call nor what happens
to be in the cache can bias the sample.
"""

import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import takewhile
from typing import cast

from evenhand._core.text import quoted
from evenhand._judges.budget import Budget
from evenhand._judges.cache import ReplyCache
from evenhand._judges.calls import Call
from evenhand._judges.endpoints import Ask, connect
from evenhand._judges.failures import (
    CallFailedError,
    CallTimeoutError,
    JudgeBrokenError,
    PairRefusedError,
    RateLimitedError,
    RequestRefusedError,
)
from evenhand._judges.judge import Judge
from evenhand._judges.lanes import Lane
from evenhand._judges.prompt import build_prompt
from evenhand._judges.schedule import MOST_CALLS, Meeting, RunOptions, Schedule
from evenhand._judges.tally import Tally, dollars
from evenhand._judges.verdicts import Reply, read_verdict

log = logging.getLogger("evenhand")
Report = Callable[[str, float], None]
# How often, in seconds, a waiting thread looks whether a pause is over, and progress is reported.
TICK = 0.05


class Session:
    def __init__(
        self,
        judges: Sequence[Judge],
        schedule: Schedule,
        rubric: str,
        cache: ReplyCache,
        options: RunOptions,
    ) -> None:
        self.schedule, self.options = schedule, options
        self._judges, self._rubric, self._cache = judges, rubric, cache
        self._budget = Budget(judges, options.max_calls, options.max_cost)
        self.tallies = {
            j.name: Tally(j.name, cost=None if j.price is None else 0.0) for j in judges
        }
        self._lanes = {
            judge.name: Lane(
                judge.concurrency, cache.has_replies(schedule.fingerprints[judge.name])
            )
            for judge in judges
        }
        self._upcoming: Iterator[Meeting] = iter(schedule)
        self._next: Meeting | None = None
        self.taken: list[Meeting] = []
        # By key, so that two calls with the same text share one. A text is why there is no reply.
        self.outcomes: dict[str, Reply | str] = {}
        self._promised: set[str] = set()
        # Calls that an earlier run found refused. They wait for all the rest.
        self._set_aside: dict[str, Call] = {}
        self._limit: float = math.inf
        # Under a cap on dollars, what calls cost is learnt on the way. So meetings are taken up
        # late.
        self._is_metered = options.max_cost is not None
        self._is_halted, self._crash = False, list[BaseException]()
        self._changed = threading.Condition()

    def plan(self) -> None:
        """Fill in the tallies as a run would take up its calls, without making any."""
        self._is_metered = False
        while self._take_more():
            pass
        for judge in self._judges:
            tally = self.tallies[judge.name]
            if judge.price is not None:
                tally.cost = self._budget.at_most(judge, tally.new_calls, tally.estimated_tokens)

    def run(self, report: Report, meetings: float = math.inf) -> None:
        """Judge until so many meetings are done in all, or the meetings or the budget run out."""
        self._limit = meetings
        while self._take_more():
            pass
        if self._budget.is_idle:
            return
        # A judge that the cache serves whole needs no connection and no key.
        needed = [j for j in self._judges if self._is_metered or self._lanes[j.name].waiting]
        with ExitStack() as connections:
            asks = [(judge, connections.enter_context(connect(judge))) for judge in needed]
            self._supervise([(j, ask) for j, ask in asks for _ in range(j.concurrency)], report)
        for judge in self._judges:
            tally = self.tallies[judge.name]
            tally.stopped = self._lanes[judge.name].stopped
            tally.cost = None if judge.price is None else self._budget.spent[judge.name]

    def whole_meetings(self) -> list[Meeting]:
        """Those at the start of the order in which every judge that still works has had its say."""

        def is_whole(meeting: Meeting) -> bool:
            lanes = self._lanes
            return all(c.key in self.outcomes or lanes[c.judge.name].stopped for c in meeting.calls)

        return list(takewhile(is_whole, self.taken))

    def _supervise(self, askers: Sequence[tuple[Judge, Ask]], report: Report) -> None:
        """Give each a thread, and wait. Ctrl-C in a `join` would mark a live thread as ended."""
        ends = [threading.Event() for _ in askers]
        for asker, end in zip(askers, ends, strict=True):
            threading.Thread(target=self._work, args=(*asker, end), daemon=True).start()
        try:
            for end in ends:
                while not end.is_set():
                    report(*self._progress())
                    end.wait(TICK)
        except BaseException as error:
            self._is_halted = True
            if isinstance(error, KeyboardInterrupt):
                log.warning(
                    "Waiting for the calls in flight, which are paid for; Ctrl-C again drops them"
                )
            for end in ends:
                end.wait()
            raise
        if self._crash:
            raise self._crash[0]

    def _progress(self) -> tuple[str, float]:
        budget, tallies = self._budget, self.tallies.values()
        asked, spent = sum(tally.asked for tally in tallies), sum(budget.spent.values())
        uncached = self.schedule.fewest_calls - sum(t.cached + t.skipped for t in tallies)
        total = max(min(uncached, budget.max_calls), asked, 1)
        stage = f"{asked:,} of at most {total:,.0f} calls"
        if any(judge.price for judge in self._judges):
            stage += f", {dollars(spent)}"
        return stage, min(max(asked / total, spent / budget.max_cost if spent else 0), 1)

    def _take_more(self) -> bool:
        """Take up the next meeting or, once there is none, a call that was set aside."""
        if all(lane.stopped for lane in self._lanes.values()):
            return False
        if self._is_metered and any(lane.is_behind for lane in self._lanes.values()):
            return False  # Or a quick judge would spend the budget on pairs that stay unfinished.
        if len(self.taken) < self._limit and self._budget.calls < MOST_CALLS:
            self._next = self._next or next(self._upcoming, None)
            if self._next:
                return self._take(self._next)
        for key, call in self._set_aside.items():
            if key not in self._promised and not self._lanes[call.judge.name].stopped:
                return self._promise([call])
        return False

    def _take(self, meeting: Meeting) -> bool:
        cached, refused, new = {}, {}, {}
        for call in meeting.calls:
            if call.key in self.outcomes or call.key in self._promised:
                continue
            if reply := self._from_cache(call):
                cached[call.key] = call, reply
            elif why := self._cache.refusal(call.key):
                refused[call.key] = call, why
            elif not self._lanes[call.judge.name].stopped:
                new[call.key] = call
        if not self._promise(list(new.values())):
            return False
        for key, (call, reply) in cached.items():
            self.outcomes[key] = reply
            self.tallies[call.judge.name].cached += 1
            lane = self._lanes[call.judge.name]
            lane.has_voted = (
                lane.has_voted or read_verdict(reply, *call.material.texts).outcome is not None
            )
        for key, (call, why) in refused.items():
            self.outcomes[key], self._set_aside[key] = why, call
        for name in meeting.skipped:
            self.tallies[name].skipped += 1
        self.taken.append(meeting)
        self._next = None
        return True

    def _from_cache(self, call: Call) -> Reply | None:
        reply = self._cache.get(call.key)
        if reply and self.options.retry_unreadable:
            return None if read_verdict(reply, *call.material.texts).outcome is None else reply
        return reply

    def _promise(self, calls: Sequence[Call]) -> bool:
        if not self._budget.promise(calls):
            return False
        for call in calls:
            self._promised.add(call.key)
            self._lanes[call.judge.name].waiting.append(call)
            self.tallies[call.judge.name].new_calls += 1
            self.tallies[call.judge.name].estimated_tokens += call.tokens
        return True

    def _work(self, judge: Judge, ask: Ask, end: threading.Event) -> None:
        try:
            while call := self._wait_for_call(self._lanes[judge.name]):
                self._make(call, ask)
        except Exception as error:
            self._crash.append(error)
            self._is_halted = True
        finally:
            end.set()

    def _wait_for_call(self, lane: Lane) -> Call | None:
        """The judge's next call, once it may be sent; None when there will be no more."""
        with self._changed:
            while not (self._is_halted or lane.stopped):
                if lane.has_room:
                    while not lane.waiting and self._take_more():
                        pass
                    if lane.waiting and self._budget.send(lane.waiting[0]):
                        lane.in_flight += 1
                        return lane.waiting.popleft()
                    # Calls under way may cost less than was put by for them, or come back.
                    if lane.waiting and not any(each.in_flight for each in self._lanes.values()):
                        self._is_halted = True
                    if self._is_halted or self._budget.is_idle:
                        break
                self._changed.wait(TICK)
            while lane.stopped and lane.waiting:
                self._budget.release(lane.waiting.popleft())
            self._changed.notify_all()
            return None

    def _make(self, call: Call, ask: Ask) -> None:
        lane, tally = self._lanes[call.judge.name], self.tallies[call.judge.name]
        outcome: Reply | CallFailedError | JudgeBrokenError
        try:
            outcome = ask(build_prompt(self._rubric, call.material, call.judge.structured))
        except (CallFailedError, JudgeBrokenError) as error:
            outcome = error
        self._remember(call, outcome)
        with self._changed:
            lane.in_flight -= 1
            self._changed.notify_all()
            self._budget.came_back(call, outcome)
            if self._is_to_repeat(call, outcome):
                lane.waiting.appendleft(call)
                return
            self._budget.release(call)
            tally.asked += 1
            if isinstance(outcome, Reply):
                self.outcomes[call.key] = outcome
                tally.tokens += (outcome.prompt_tokens or 0) + (outcome.completion_tokens or 0)
                lane.answered(call, read_verdict(outcome, *call.material.texts).abstention_reason)
                return
            lane.failed(call, outcome, was_refused_before=call.key in self._set_aside)
            # What is wrong with the judge says nothing of the pair.
            if lane.stopped != str(outcome):
                self.outcomes[call.key] = str(outcome)

    def _is_to_repeat(self, call: Call, outcome: object) -> bool:
        lane, tally = self._lanes[call.judge.name], self.tallies[call.judge.name]
        if isinstance(outcome, RateLimitedError):
            if lane.slow_down(outcome) and not tally.was_limited:
                log.warning("Judge %s is rate limited, so it waits and slows", quoted(tally.judge))
            tally.was_limited = True
            return True
        if type(outcome) in (CallFailedError, CallTimeoutError) and not call.judge.function:
            return lane.may_retry(call, cast(CallFailedError, outcome))
        return False

    def _remember(self, call: Call, outcome: object) -> None:
        if not call.is_cacheable:
            return
        if isinstance(outcome, Reply):
            self._cache.put(call.key, outcome)
        elif isinstance(outcome, PairRefusedError | RequestRefusedError):
            # The other order would fare no better, and must not be a rerun's first call either.
            fingerprint = call.key.partition(":")[0]
            swapped = f"{fingerprint}:{call.pair.material(call.second, call.first).key()}"
            for key in (call.key, swapped):
                self._cache.put_refusal(key, str(outcome))
