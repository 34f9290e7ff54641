"""Makes the calls of a plan. Each judge has its own threads, so a slow one delays no other."""

import logging
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from tenacity import RetryCallState, Retrying

from evenhand._core.text import quoted
from evenhand._judges.panel.judge import Judge
from evenhand._judges.plan.calls import JudgeCall
from evenhand._judges.plan.run_plan import RunPlan
from evenhand._judges.plan.usage import dollars
from evenhand._judges.prompt.template import build_prompt
from evenhand._judges.prompt.verdicts import Reply, read_verdict
from evenhand._judges.run.pacing import Pacer, retry_pause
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
ProgressCallback = Callable[[str, float], None]
Outcome = Reply | CallFailedError | JudgeBrokenError
# How often, in seconds, a waiting thread checks whether a pause is over, and progress is reported.
TICK = 0.05


class Session:
    """One judging run. `_changed` is the lock for the plan, the budget and the pacers."""

    def __init__(self, plan: RunPlan) -> None:
        self.plan, self._budget = plan, plan.budget
        self._pacers: dict[str, Pacer] = {}
        for judge in plan.judges:
            own = (plan.schedule.fingerprints[judge.name, each] for each in plan.schedule.rubrics)
            has_answered = any(map(plan.cache.has_replies, own))
            self._pacers[judge.name] = Pacer(judge.concurrency, has_answered)
        # Real costs are learnt during the run, so under a cost cap matchups are planned late.
        self._has_cost_cap = plan.options.max_cost is not None
        self._halted, self._crash = threading.Event(), list[BaseException]()
        self._changed = threading.Condition()

    def run(self, report: ProgressCallback, matchups: float = math.inf) -> None:
        """Judges until `matchups` are finished in total, or none is left, or the budget ends."""
        plan = self.plan
        plan.max_matchups = matchups
        while self._plan_next():
            pass
        if self._budget.is_idle:
            return
        # A judge whose replies are all cached needs no connection and no key.
        needed = [j for j in plan.judges if self._has_cost_cap or plan.waiting[j.name]]
        with ExitStack() as connections:
            askers = [(judge, connections.enter_context(connect(judge))) for judge in needed]
            self._supervise([(j, ask) for j, ask in askers for _ in range(j.concurrency)], report)
        for judge in plan.judges:
            if judge.price is not None:
                plan.usages[judge.name].cost = self._budget.spent[judge.name]

    def _supervise(self, threads: Sequence[tuple[Judge, Ask]], report: ProgressCallback) -> None:
        """Starts the threads and waits on events, as Ctrl-C in `join` marks live threads ended."""
        finished = [threading.Event() for _ in threads]
        for (judge, ask), done in zip(threads, finished, strict=True):
            threading.Thread(target=self._work, args=(judge, ask, done), daemon=True).start()
        try:
            for done in finished:
                while not done.is_set():
                    report(*self._progress())
                    done.wait(TICK)
        except BaseException as error:
            self._halted.set()
            if isinstance(error, KeyboardInterrupt):
                log.warning(
                    "Waiting for the calls in flight, which are paid for; Ctrl-C again drops them"
                )
            for done in finished:
                done.wait()
            raise
        if self._crash:
            raise self._crash[0]

    def _progress(self) -> tuple[str, float]:
        budget, usages = self._budget, self.plan.usages.values()
        asked, spent = sum(usage.asked for usage in usages), sum(budget.spent.values())
        uncached = self.plan.schedule.min_calls - sum(u.cached + u.skipped for u in usages)
        total = max(min(uncached, budget.max_calls), asked, 1)
        stage = f"{asked:,} of at most {total:,.0f} calls"
        if any(judge.price for judge in self.plan.judges):
            stage += f", {dollars(spent)}"
        return stage, min(max(asked / total, spent / budget.max_cost if spent else 0), 1)

    def _plan_next(self) -> bool:
        # Otherwise a fast judge would spend the budget on matchups that a slow one never finishes.
        is_behind = (p.is_behind(len(self.plan.waiting[name])) for name, p in self._pacers.items())
        return not (self._has_cost_cap and any(is_behind)) and self.plan.plan_next()

    def _work(self, judge: Judge, ask: Ask, done: threading.Event) -> None:
        try:
            while call := self._wait_for_call(judge):
                self._send(call, ask)
        except Exception as error:
            self._crash.append(error)
            self._halted.set()
        finally:
            done.set()

    def _wait_for_call(self, judge: Judge) -> JudgeCall | None:
        """Blocks until the judge may send its next call. Returns None when there are no more."""
        pacer, waiting = self._pacers[judge.name], self.plan.waiting[judge.name]
        with self._changed:
            while not (self._halted.is_set() or pacer.stopped):
                if pacer.has_room:
                    while not waiting and self._plan_next():
                        pass
                    if waiting and self._budget.send(waiting[0]):
                        pacer.in_flight += 1
                        return waiting.popleft()
                    # Over budget. Calls in flight may still free some, so halt only without any.
                    if waiting and not any(each.in_flight for each in self._pacers.values()):
                        self._halted.set()
                    if self._halted.is_set() or self._budget.is_idle:
                        break
                self._changed.wait(TICK)
            while pacer.stopped and waiting:
                self._budget.release(waiting.popleft())
            self._changed.notify_all()
            return None

    def _send(self, call: JudgeCall, ask: Ask) -> None:
        name = call.judge.name
        pacer, usage = self._pacers[name], self.plan.usages[name]
        outcome = self._ask_with_retries(call, ask)
        self._cache_outcome(call, outcome)
        with self._changed:
            pacer.in_flight -= 1
            if isinstance(outcome, RateLimitedError):
                if pacer.slow_down(outcome) and not usage.was_limited:
                    log.warning(
                        "Judge %s is rate limited, so its calls wait and are sent more slowly",
                        quoted(name),
                    )
                usage.was_limited = True
                self.plan.waiting[name].appendleft(call)
            else:
                self._record(call, outcome)
            usage.stopped = pacer.stopped
            self._changed.notify_all()

    def _ask_with_retries(self, call: JudgeCall, ask: Ask) -> Outcome:
        """Returns the outcome of the last try. Each try is charged, and must fit the budget."""
        prompt = build_prompt(call.rubric.text, call.material, call.judge.structured)
        outcomes: list[Outcome] = []

        def one_try() -> None:
            try:
                outcomes.append(ask(prompt))
            except (CallFailedError, JudgeBrokenError) as error:
                outcomes.append(error)
            with self._changed:
                self._budget.charge(call, outcomes[-1])

        def should_retry(state: RetryCallState) -> bool:
            if state.outcome is None or state.outcome.failed or call.judge.function:
                return False
            is_transient = type(outcomes[-1]) in (CallFailedError, CallTimeoutError)
            has_tries_left = state.attempt_number <= call.judge.retries
            if not (is_transient and has_tries_left) or self._halted.is_set():
                return False
            with self._changed:
                return self._budget.send(call)

        def pause(state: RetryCallState) -> float:
            asked = outcomes[-1].retry_after if isinstance(outcomes[-1], CallFailedError) else None
            return retry_pause(state.attempt_number, asked)

        Retrying(retry=should_retry, wait=pause)(one_try)
        return outcomes[-1]

    def _record(self, call: JudgeCall, outcome: Outcome) -> None:
        """Records the outcome of a call that will not be made again in this run."""
        plan, name = self.plan, call.judge.name
        pacer, usage = self._pacers[name], plan.usages[name]
        self._budget.release(call)
        usage.asked += 1
        pacer.has_voted |= name in plan.have_voted
        if isinstance(outcome, Reply):
            plan.outcomes[call.key] = outcome
            usage.tokens += (outcome.prompt_tokens or 0) + (outcome.completion_tokens or 0)
            pacer.record_reply(call, read_verdict(outcome, *call.material.texts).abstention_reason)
            return
        pacer.record_failure(call, outcome, was_refused_before=call.key in plan.deferred)
        # An error that stopped the judge is not the pair's fault, so it is no abstention.
        if pacer.stopped != str(outcome):
            plan.outcomes[call.key] = str(outcome)

    def _cache_outcome(self, call: JudgeCall, outcome: object) -> None:
        if call.judge.model is None:  # A function with no label is never cached.
            return
        if isinstance(outcome, Reply):
            self.plan.cache.put(call.key, outcome)
        elif isinstance(outcome, PairRefusedError | RequestRefusedError):
            # The other order would be refused too, so a rerun must not start with it.
            swapped = f"{call.fingerprint}:{call.pair.material(call.second, call.first).key()}"
            for key in (call.key, swapped):
                self.plan.cache.put_refusal(key, str(outcome))
