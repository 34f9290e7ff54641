"""Judges in rounds until the anytime gate has decided."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from evenhand._api.results import FitResult
from evenhand._api.tasks import Fit
from evenhand._core.errors import InputError
from evenhand._core.gate.boundary import FEWEST_PROMPTS
from evenhand._core.gate.rules import Rules
from evenhand._core.gate.verdict import INCONCLUSIVE
from evenhand._core.text import quoted
from evenhand._judges.prompt.verdicts import Reading, Reply
from evenhand._judges.run.collecting import Vote, as_comparisons, finish, votes_so_far
from evenhand._judges.run.session import ProgressCallback, Session
from evenhand.v1.results_pb2 import GateDecision

# A round adds this many prompts, or this share of those so far, so a long run makes few fits.
ROUND_PROMPTS, ROUND_SHARE = 10, 0.05
# A rehearsal starts small, and goes on only if its gate is blocked.
REHEARSED_PROMPTS = (FEWEST_PROMPTS, 5_000)
# A run stops once a code has blocked every look while the prompts grew this many times.
PATIENCE = 3


@dataclass(frozen=True)
class Decider:
    """A gate's rules, its fit's controls, and the function that runs that fit here or elsewhere."""

    rules: Rules
    controls: Sequence[str] | None
    families: Mapping[str, str]
    run: Callable[[Fit], FitResult]

    def judge(self, session: Session, report: ProgressCallback) -> GateDecision:
        """The last decision. It is inconclusive if the prompts, the budget or a judge gave out."""
        self._rehearse(session)
        wanted, blocked_since = FEWEST_PROMPTS, dict[str, int]()
        while True:
            session.run(report, matchups=wanted)
            decision = self._decide(session, votes_so_far(session.plan))
            # The verdict of half a panel is not the one that was asked for.
            if stopped := [usage.judge for usage in session.plan.usages.values() if usage.stopped]:
                decision.decision = INCONCLUSIVE
                decision.reason = f"the judge {quoted(stopped[0])} stopped before a decision"
                decision.ClearField("prompts_needed")
            blocks = () if decision.prompts_needed else decision.blocked_by
            blocked_since = {code: blocked_since.get(code, wanted) for code in blocks}
            if is_stuck := wanted >= PATIENCE * min(blocked_since.values(), default=math.inf):
                decision.reason += "; judging stopped, as more prompts have not changed that"
            if (
                decision.decision != INCONCLUSIVE
                or stopped
                or is_stuck
                or len(session.plan.finished_matchups()) < wanted
            ):
                return decision
            wanted += max(ROUND_PROMPTS, math.ceil(ROUND_SHARE * wanted))

    def _rehearse(self, session: Session) -> None:
        """Gates made-up ties on the real answers, and refuses to pay if no verdict could help.

        That also finds a bad control or a missing extra.
        """
        for prompts in REHEARSED_PROMPTS:
            calls = [call for each in islice(session.plan.schedule, prompts) for call in each.calls]
            decision = self._decide(session, [call.vote(Reply(""), Reading(0.5)) for call in calls])
            if not decision.blocked_by:
                break
        if session.plan.schedule.matchups < FEWEST_PROMPTS:
            raise InputError(
                f"until_decided needs {FEWEST_PROMPTS} prompts to decide, and both models answered "
                f"{session.plan.schedule.matchups}; add prompts, or judge without it"
            )
        if decision.blocked_by:
            raise InputError(
                "no verdicts on these answers could let the gate decide, so no judge was asked: "
                f"{decision.reason.partition(', but ')[2].partition('; looking again')[0]}"
            )

    def _decide(self, session: Session, votes: Sequence[Vote]) -> GateDecision:
        rules = self.rules
        if not votes:
            return GateDecision(decision=INCONCLUSIVE, reason="there are no votes")
        task = Fit(
            as_comparisons(votes, session.plan.schedule.answers.numbers),
            baseline=rules.baseline,
            controls=self.controls,
            families=self.families or None,
        )
        return rules.decide(self.run(task).summary)


def decider_for(
    until_decided: bool,
    candidate: str | None,
    baseline: str | None,
    at_least: float | None,
    allow: Sequence[str],
    controls: Sequence[str] | None,
    families: Mapping[str, str],
    run: Callable[[Fit], FitResult],
) -> Decider | None:
    """From the arguments of `Panel.judge`, refusing those that would have no effect."""
    if not until_decided:
        given = {
            "candidate": candidate,
            "at_least": at_least,
            "allow": allow or None,
            "controls": controls,
        }
        for name, value in given.items():
            if value is not None:
                raise InputError(f"{name} has no effect without until_decided; add that")
        return None
    if candidate is None or baseline is None:
        raise InputError("until_decided needs a candidate and a baseline")
    bar = 0.5 if at_least is None else at_least
    return Decider(
        Rules.checked(candidate, baseline, bar, allow, anytime=True), controls, families, run
    )


def judge_all(
    session: Session, decider: Decider | None, report: ProgressCallback
) -> tuple[list[Vote], GateDecision | None]:
    """Run a session to its end or to a decision. Returns its votes, and any decision."""
    if decider is None:
        session.run(report)
        return finish(session.plan), None
    decision = decider.judge(session, report)
    return finish(session.plan, is_decided=decision.decision != INCONCLUSIVE), decision
