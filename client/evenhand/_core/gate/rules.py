"""Decides from a fit whether a candidate may be released."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from fnmatch import fnmatchcase

from evenhand._core.checks import check_name
from evenhand._core.errors import InputError
from evenhand._core.gate.categories import add_categories
from evenhand._core.gate.codes import Code
from evenhand._core.gate.combining import over_candidates, over_criteria
from evenhand._core.gate.demands import bar_of
from evenhand._core.gate.forecast import add_forecast
from evenhand._core.gate.match import Match
from evenhand._core.gate.objections import objections
from evenhand._core.gate.sentence import explanation
from evenhand._core.gate.verdict import INCONCLUSIVE, judge
from evenhand._core.tasks.criteria import each_criterion
from evenhand._core.tasks.selection import check_not_excluded
from evenhand._core.text import quoted
from evenhand.v1 import results_pb2 as pb
from evenhand.v1.tasks_pb2 import FitTask

MOST_CANDIDATES = 200


@dataclass(frozen=True)
class Rules:
    """A gate: its candidates as names or patterns, its baseline, and its checked `demands`.

    With `by_category` as None, it goes by any categories that a fit has. `policy` and `loosened`
    are only recorded in the decision.
    """

    candidates: Sequence[str]
    baseline: str
    demands: pb.GateRules
    best: bool = False
    by_category: bool | None = None
    policy: str = ""
    loosened: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not (self.candidates and all(self.candidates)):
            raise InputError("a gate needs a candidate, the model under test; name it")
        if self.baseline in self.candidates:
            raise InputError(
                f"{quoted(self.baseline)} is both candidate and baseline; name two models"
            )
        if self.demands.HasField("category_at_least") and self.by_category is False:
            raise InputError("category_at_least has no effect with by_category off; leave one out")
        if self.best and Code.BEST_OF_MANY in self.demands.allow:
            raise InputError(
                "the option best chooses the candidate from these votes, so BEST_OF_MANY cannot "
                "be waived; leave out either best or that waiver"
            )

    def candidates_in(self, models: Sequence[str], of: str = "votes") -> list[str]:
        """The models that the candidates name. A model's own name is never read as a pattern."""
        found: list[str] = []
        for given in self.candidates:
            matches = [given] if given in models else [m for m in models if fnmatchcase(m, given)]
            others = [model for model in matches if model != self.baseline]
            if not others:
                check_name("candidate", given, [m for m in models if m != self.baseline], of)
            found += others
        if len(found := list(dict.fromkeys(found))) > MOST_CANDIDATES:
            raise InputError(
                f"there are {len(found):,} candidates, over the limit of {MOST_CANDIDATES}; name "
                "fewer",
                "LIMIT_EXCEEDED",
            )
        return found

    def check_not_excluded(self, fit: FitTask) -> None:
        check_not_excluded("baseline", self.baseline, fit)
        for name in self.candidates:
            check_not_excluded("candidate", name, fit)

    def check_criteria(self, criteria: Sequence[str], of: str = "votes") -> None:
        for name in sorted(self.demands.require):
            check_name("the required criterion", name, criteria, of)

    def decide(self, summary: pb.FitSummary) -> pb.GateDecision:
        """The decision on a fit whose baseline is this gate's."""
        self.check_not_excluded(summary.settings)
        # A candidate whose votes are all outside the window must not drop out of a pattern.
        gone = {*summary.left_out.models} - {*summary.settings.exclude_model}
        fits, names = each_criterion(summary), self.candidates_in([*summary.models, *sorted(gone)])
        if absent := gone.intersection(names):
            raise InputError(
                f"every vote on the candidate {quoted(min(absent))} is left out; widen the window "
                "or exclude less, or else name other candidates"
            )
        self.check_criteria([fit.criterion for fit in fits if fit.HasField("criterion")])
        self._check_categories(fits)

        def on_all_criteria(name: str) -> pb.GateDecision:
            parts = [self._decide_on(fit, name, len(names)) for fit in fits]
            return over_criteria(parts) if summary.criteria else parts[0]

        decisions = list(map(on_all_criteria, names))
        is_one_name = len(names) == 1 and names == list(self.candidates) and not self.best
        whole = decisions[0] if is_one_name else over_candidates(decisions, self.best)
        rules = copy(self.demands)
        rules.at_least, rules.anytime = bar_of(rules), rules.anytime
        whole.rules.CopyFrom(rules)
        whole.settings.CopyFrom(summary.settings)
        if summary.HasField("left_out"):
            whole.left_out.CopyFrom(summary.left_out)
        whole.policy, whole.loosened[:] = self.policy, self.loosened
        return whole

    def _decide_on(self, fit: pb.FitSummary, candidate: str, named: int) -> pb.GateDecision:
        """The decision on one of the `named` candidates, and on one criterion."""
        criterion = fit.criterion if fit.HasField("criterion") else None
        bar, allowed = bar_of(self.demands, criterion), frozenset(self.demands.allow)
        match = Match.on(fit, candidate, self.baseline)
        verdict = judge(match, bar, allowed, self.demands.anytime, named, self.best)
        decision = pb.GateDecision(
            decision=verdict.decision,
            reason=verdict.reason,
            vs_baseline=verdict.rate,
            raw_rate=match.raw_rate,
            raw_votes=match.raw_votes,
            met_others=match.met_others,
            provisional=match.is_provisional,
            explanation=explanation(match, verdict.rate, bar),
            candidate=candidate,
            baseline=self.baseline,
            criterion=criterion,
            at_least=bar,
            anytime=self.demands.anytime,
            allowed=self.demands.allow,
            blocked_by=dict.fromkeys(each.code for each in verdict.standing),
            checks=[each.outcome for each in verdict.checks],
            waivers=[pb.Waiver(code=each.code, overrode=each.why) for each in verdict.waived],
            best_of=verdict.best_of,
            warnings=fit.warnings,
        )
        if self.by_category is not False and (fit.categories or self._asks_for_categories):
            decision.category_at_least = self.demands.category_at_least or bar
            is_sound = all(each.code in allowed for each in objections(match))
            add_categories(decision, fit, is_sound)
        if match.candidate.pinned and match.baseline.pinned:
            decision.reason += "; both are pinned, so later votes do not change this rate"
        elif decision.decision == INCONCLUSIVE and decision.vs_baseline.HasField("low"):
            add_forecast(decision, match, verdict)
        return decision

    @property
    def _asks_for_categories(self) -> bool:
        return bool(self.by_category) or self.demands.HasField("category_at_least")

    def _check_categories(self, fits: Sequence[pb.FitSummary]) -> None:
        has_any = any(fit.categories or fit.settings.by_category for fit in fits)
        if self._asks_for_categories and not has_any:
            raise InputError(
                "a gate by category needs a fit with categories; give the votes a category column "
                "and, if it has only one or over 200, give the fit by_category too"
            )
