"""One run of a panel over a list of pairs: plan the calls, make them, and gather the votes."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from evenhand._core.text import counted, quoted
from evenhand._judges.cache import ReplyCache
from evenhand._judges.endpoints import Ask, CallFailedError, connect
from evenhand._judges.judge import Judge
from evenhand._judges.lanes import Lane, run_lanes
from evenhand._judges.pairing import Pair, Side
from evenhand._judges.prompt import build_prompt, digest, instructions
from evenhand._judges.tally import Tally
from evenhand._judges.verdicts import Reading, Reply, estimate_tokens, read_verdict

log = logging.getLogger("evenhand")


@dataclass(frozen=True, slots=True)
class Call:
    judge: Judge
    pair: Pair
    first: Side
    second: Side
    key: str

    @property
    def texts(self) -> tuple[str, str, str]:
        return self.pair.question, self.first.shown, self.second.shown

    @property
    def is_cacheable(self) -> bool:
        return self.judge.model is not None


class Session:
    def __init__(
        self,
        judges: Sequence[Judge],
        pairs: Sequence[Pair],
        rubric: str,
        cache: ReplyCache,
        skips: Callable[[Judge, Pair], bool],
        retry_unreadable: bool,
    ) -> None:
        self._judges, self._rubric, self._cache = judges, rubric, cache
        self._fingerprints = {j.name: j._fingerprint(instructions(rubric)) for j in judges}
        self.tallies = {judge.name: Tally(judge.name) for judge in judges}
        self._calls = list(self._each_call(pairs, skips))
        # By key, so that two calls with the same text share one reply.
        self._replies: dict[str, Reply | CallFailedError] = {}
        self._new: dict[str, Call] = {}
        frame = estimate_tokens(instructions(rubric))
        for call in self._calls:
            tally, reply = self.tallies[call.judge.name], cache.get(call.key)
            if reply and not (
                retry_unreadable and read_verdict(reply, *call.texts).outcome is None
            ):
                self._replies[call.key] = reply
                tally.cached += 1
            elif self._new.setdefault(call.key, call) is call:
                tally.new_calls += 1
                tally.estimated_tokens += frame + sum(map(estimate_tokens, call.texts))

    def _each_call(
        self, pairs: Sequence[Pair], skips: Callable[[Judge, Pair], bool]
    ) -> Iterator[Call]:
        for pair in pairs:
            orders = [
                (a, b, digest(pair.question, a.shown, b.shown))
                for a, b in (pair.sides, pair.sides[::-1])
            ]
            for judge in self._judges:
                if skips(judge, pair):
                    self.tallies[judge.name].skipped += len(orders)
                    continue
                for first, second, shown in orders:
                    yield Call(
                        judge, pair, first, second, f"{self._fingerprints[judge.name]}:{shown}"
                    )

    def run(
        self, max_calls: int | None, report: Callable[[str, float], None]
    ) -> list[dict[str, Any]]:
        """The votes. A call that was never made gives none; one that failed is an abstention."""
        chosen, lanes = list(islice(self._new.values(), max_calls)), {}
        with ExitStack() as connections:
            for judge in self._judges:
                if calls := [call for call in chosen if call.judge is judge]:
                    ask = connections.enter_context(connect(judge))
                    work = (partial(self._make, call, ask) for call in calls)
                    lanes[judge.name] = Lane(work, judge.concurrency)
            run_lanes(list(lanes.values()), report)
        for name, lane in lanes.items():
            self.tallies[name].asked, self.tallies[name].stopped = lane.done, lane.stopped
        for call in chosen:
            if isinstance(reply := self._replies.get(call.key), Reply):
                used = (reply.prompt_tokens or 0) + (reply.completion_tokens or 0)
                self.tallies[call.judge.name].tokens += used
        votes = [vote for call in self._calls if (vote := self._vote(call))]
        self._log_troubles(capped=len(self._new) - len(chosen))
        return votes

    def _make(self, call: Call, ask: Ask) -> None:
        try:
            reply = ask(build_prompt(self._rubric, *call.texts))
        except CallFailedError as failure:
            self._replies[call.key] = failure
            raise
        if call.is_cacheable:
            self._cache.put(call.key, reply)
        self._replies[call.key] = reply

    def _vote(self, call: Call) -> dict[str, Any] | None:
        tally, reply = self.tallies[call.judge.name], self._replies.get(call.key)
        if reply is None:
            tally.not_asked += 1
            return None
        if isinstance(reply, CallFailedError):
            reading, reply = Reading(None, str(reply)), Reply("")
        else:
            reading = read_verdict(reply, *call.texts)
        tally.votes += 1
        if reading.abstention_reason:
            tally.abstentions[reading.abstention_reason] += 1
        return {
            "prompt_id": call.pair.prompt_id,
            "model_a": call.first.model,
            "model_b": call.second.model,
            "judge": call.judge.name,
            "outcome": reading.outcome,
            **{f"{name}_a": count for name, count in call.first.measures.items()},
            **{f"{name}_b": count for name, count in call.second.measures.items()},
            "judge_fingerprint": self._fingerprints[call.judge.name],
            "prompt_tokens": reply.prompt_tokens,
            "completion_tokens": reply.completion_tokens,
            "abstention_reason": reading.abstention_reason,
        }

    def _log_troubles(self, capped: int) -> None:
        for tally in self.tallies.values():
            who = quoted(tally.judge)
            if tally.stopped:
                log.warning(
                    "Judge %s stopped: %s. Mend that and run again to go on", who, tally.stopped
                )
            if tally.abstentions:
                reasons = "; ".join(f"{why} ({n:,})" for why, n in tally.abstentions.most_common(4))
                log.warning("Judge %s abstained: %s", who, reasons)
        if skipped := sum(tally.skipped for tally in self.tallies.values()):
            log.warning(
                "Skipped %s by conflicted judges; an audit needs them to measure self-preference",
                counted(skipped, "call"),
            )
        if capped:
            log.warning("The cap on calls left %s for the next run", counted(capped, "call"))
