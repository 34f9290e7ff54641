"""Makes the calls on an agenda. Each judge has its own threads, and so holds up no other."""

import logging
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from tenacity import RetryCallState, Retrying

from evenhand._core.text import quoted
from evenhand._judges.panel.judge import Judge
from evenhand._judges.plan.agenda import Agenda
from evenhand._judges.plan.calls import Call
from evenhand._judges.plan.usage import dollars
from evenhand._judges.prompt.template import build_prompt
from evenhand._judges.prompt.verdicts import Reply, read_verdict
from evenhand._judges.run.pacing import FIRST_PAUSE, LONGEST_PAUSE, Lane
from evenhand._judges.transport.endpoints import Ask, connect
from evenhand._judges.transport.failures import (
    CallFailedError,
    CallTimeoutError,
    JudgeBrokenError,
    PairRefusedError,
    RateLimitedError,
    RequestRefusedError,
)

log = logging.getLogger("evenhand")
Report = Callable[[str, float], None]
Outcome = Reply | CallFailedError | JudgeBrokenError
# How often, in seconds, a waiting thread looks whether a pause is over, and progress is reported.
TICK = 0.05


class Session:
    def __init__(self, agenda: Agenda, rubric: str) -> None:
        self.agenda, self._rubric, self._budget = agenda, rubric, agenda.budget
        self._lanes = {
            judge.name: Lane(
                judge.concurrency,
                agenda.cache.has_replies(agenda.schedule.fingerprints[judge.name]),
            )
            for judge in agenda.judges
        }
        # Under a cap on dollars, what calls cost is learnt on the way, so pairs are taken up late.
        self._is_metered = agenda.options.max_cost is not None
        self._halted, self._crash = threading.Event(), list[BaseException]()
        self._changed = threading.Condition()

    def run(self, report: Report, meetings: float = math.inf) -> None:
        """Judges until so many meetings are done in all, or the meetings or the budget run out."""
        agenda = self.agenda
        agenda.most_meetings = meetings
        while self._take_more():
            pass
        if self._budget.is_idle:
            return
        # A judge that the cache serves whole needs no connection and no key.
        needed = [j for j in agenda.judges if self._is_metered or agenda.waiting[j.name]]
        with ExitStack() as connections:
            asks = [(judge, connections.enter_context(connect(judge))) for judge in needed]
            self._supervise([(j, ask) for j, ask in asks for _ in range(j.concurrency)], report)
        for judge in agenda.judges:
            if judge.price is not None:
                agenda.tallies[judge.name].cost = self._budget.spent[judge.name]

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
            self._halted.set()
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
        budget, tallies = self._budget, self.agenda.tallies.values()
        asked, spent = sum(tally.asked for tally in tallies), sum(budget.spent.values())
        uncached = self.agenda.schedule.fewest_calls - sum(t.cached + t.skipped for t in tallies)
        total = max(min(uncached, budget.max_calls), asked, 1)
        stage = f"{asked:,} of at most {total:,.0f} calls"
        if any(judge.price for judge in self.agenda.judges):
            stage += f", {dollars(spent)}"
        return stage, min(max(asked / total, spent / budget.max_cost if spent else 0), 1)

    def _take_more(self) -> bool:
        # Or a quick judge would spend the budget on pairs that a slow one never finishes.
        is_behind = (lane.is_behind(len(self.agenda.waiting[n])) for n, lane in self._lanes.items())
        return not (self._is_metered and any(is_behind)) and self.agenda.take_more()

    def _work(self, judge: Judge, ask: Ask, end: threading.Event) -> None:
        try:
            while call := self._wait_for_call(judge):
                self._make(call, ask)
        except Exception as error:
            self._crash.append(error)
            self._halted.set()
        finally:
            end.set()

    def _wait_for_call(self, judge: Judge) -> Call | None:
        """The judge's next call, once it may be sent; None when there will be no more."""
        lane, waiting = self._lanes[judge.name], self.agenda.waiting[judge.name]
        with self._changed:
            while not (self._halted.is_set() or lane.stopped):
                if lane.has_room:
                    while not waiting and self._take_more():
                        pass
                    if waiting and self._budget.send(waiting[0]):
                        lane.in_flight += 1
                        return waiting.popleft()
                    # Calls under way may cost less than was put by for them, or come back.
                    if waiting and not any(each.in_flight for each in self._lanes.values()):
                        self._halted.set()
                    if self._halted.is_set() or self._budget.is_idle:
                        break
                self._changed.wait(TICK)
            while lane.stopped and waiting:
                self._budget.release(waiting.popleft())
            self._changed.notify_all()
            return None

    def _make(self, call: Call, ask: Ask) -> None:
        lane, tally = self._lanes[call.judge.name], self.agenda.tallies[call.judge.name]
        outcome = self._ask_with_retries(call, ask)
        self._remember(call, outcome)
        with self._changed:
            lane.in_flight -= 1
            if isinstance(outcome, RateLimitedError):
                if lane.slow_down(outcome) and not tally.was_limited:
                    log.warning(
                        "Judge %s is rate limited, so it waits and slows", quoted(tally.judge)
                    )
                tally.was_limited = True
                self.agenda.waiting[call.judge.name].appendleft(call)
            else:
                self._settle(call, outcome)
            tally.stopped = lane.stopped
            self._changed.notify_all()

    def _ask_with_retries(self, call: Call, ask: Ask) -> Outcome:
        """The outcome of the last try. The budget counts each, and may allow no more."""
        prompt = build_prompt(self._rubric, call.material, call.judge.structured)
        outcomes: list[Outcome] = []

        def one_try() -> None:
            try:
                outcomes.append(ask(prompt))
            except (CallFailedError, JudgeBrokenError) as error:
                outcomes.append(error)
            with self._changed:
                self._budget.came_back(call, outcomes[-1])

        def is_to_retry(state: RetryCallState) -> bool:
            if state.outcome is None or state.outcome.failed or call.judge.function:
                return False
            may_pass = type(outcomes[-1]) in (CallFailedError, CallTimeoutError)
            if not may_pass or state.attempt_number > call.judge.retries or self._halted.is_set():
                return False
            with self._changed:
                return self._budget.send(call)

        def pause(state: RetryCallState) -> float:
            asked = outcomes[-1].retry_after if isinstance(outcomes[-1], CallFailedError) else None
            return min(asked or FIRST_PAUSE * 2.0 ** (state.attempt_number - 2), LONGEST_PAUSE)

        Retrying(retry=is_to_retry, wait=pause)(one_try)
        return outcomes[-1]

    def _settle(self, call: Call, outcome: Outcome) -> None:
        """Records a call that will not be made again in this run."""
        agenda, name = self.agenda, call.judge.name
        lane, tally = self._lanes[name], agenda.tallies[name]
        self._budget.release(call)
        tally.asked += 1
        lane.has_voted |= name in agenda.have_voted
        if isinstance(outcome, Reply):
            agenda.outcomes[call.key] = outcome
            tally.tokens += (outcome.prompt_tokens or 0) + (outcome.completion_tokens or 0)
            lane.answered(call, read_verdict(outcome, *call.material.texts).abstention_reason)
            return
        lane.failed(call, outcome, was_refused_before=call.key in agenda.set_aside)
        # What is wrong with the judge says nothing of the pair.
        if lane.stopped != str(outcome):
            agenda.outcomes[call.key] = str(outcome)

    def _remember(self, call: Call, outcome: object) -> None:
        if not call.is_cacheable:
            return
        if isinstance(outcome, Reply):
            self.agenda.cache.put(call.key, outcome)
        elif isinstance(outcome, PairRefusedError | RequestRefusedError):
            # The other order would fare no better, and must not be a rerun's first call either.
            fingerprint = call.key.partition(":")[0]
            swapped = f"{fingerprint}:{call.pair.material(call.second, call.first).key()}"
            for key in (call.key, swapped):
                self.agenda.cache.put_refusal(key, str(outcome))
