"""Judges in rounds until the anytime gate has decided."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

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
from evenhand._policy.policy import Policy
from evenhand.v1.results_pb2 import GateDecision

# A round adds this many prompts, or this share of those so far, so a long run makes few fits.
ROUND_PROMPTS, ROUND_SHARE = 10, 0.05
# A rehearsal starts small, and goes on only if its gate is blocked.
REHEARSED_PROMPTS = (FEWEST_PROMPTS, 5_000)
# A run stops once a code has blocked every look while the prompts grew this many times.
PATIENCE = 3


@dataclass(frozen=True)
class Decider:
    """A gate's rules, its fit's options, and the function that runs that fit here or elsewhere."""

    rules: Rules
    fit_options: Mapping[str, Any]
    run: Callable[[Fit], FitResult]

    @classmethod
    def under(
        cls, policy: Policy, families: Mapping[str, str], run: Callable[[Fit], FitResult]
    ) -> Self:
        """The policy's gate, made anytime. `families` are the panel's, for a policy without any."""
        policy = policy._with_flags({"anytime": True})._loaded()
        if not {"candidate", "baseline"} <= policy._options.keys():
            raise InputError("until_decided needs a candidate and a baseline")
        rules = policy._rules()
        if len(rules.candidates) > 1:
            raise InputError("until_decided takes one candidate; name it with --candidate")
        return cls(rules, {"families": families or None} | policy._fit_options(), run)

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
                f"{decision.reason.partition(', but ')[2].partition('; if you add votes')[0]}"
            )

    def _decide(self, session: Session, votes: Sequence[Vote]) -> GateDecision:
        if not votes:
            return GateDecision(decision=INCONCLUSIVE, reason="there are no votes")
        task = Fit(as_comparisons(votes, session.plan.schedule.answers.numbers), **self.fit_options)
        return self.rules.decide(self.run(task).summary)


def check_deciding(until_decided: bool, gate_options: Mapping[str, Any]) -> None:
    """Refuses the options of a gate in a run that has none."""
    for name, value in gate_options.items():
        if value is not None and not until_decided:
            raise InputError(f"{name} has no effect without until_decided; add that")


def judge_all(
    session: Session, decider: Decider | None, report: ProgressCallback
) -> tuple[list[Vote], GateDecision | None]:
    """Run a session to its end or to a decision. Returns its votes, and any decision."""
    if decider is None:
        session.run(report)
        return finish(session.plan), None
    decision = decider.judge(session, report)
    return finish(session.plan, is_decided=decision.decision != INCONCLUSIVE), decision
