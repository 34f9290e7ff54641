"""Decides from a fit whether a candidate may be released."""

from collections.abc import Iterable
from dataclasses import dataclass

from evenhand._core.checks import check_choice, check_name
from evenhand._core.errors import InputError
from evenhand._core.gate.categories import add_categories
from evenhand._core.gate.codes import WAIVABLE
from evenhand._core.gate.forecast import add_forecast
from evenhand._core.gate.match import Match
from evenhand._core.gate.objections import objections
from evenhand._core.gate.verdict import INCONCLUSIVE, judge
from evenhand._core.text import quoted
from evenhand.v1 import results_pb2 as pb


@dataclass(frozen=True)
class Rules:
    """What a gate demands. With `by_category` as None, it goes by any categories that a fit has."""

    candidate: str
    baseline: str
    at_least: float
    allowed: frozenset[str]
    anytime: bool
    by_category: bool | None
    category_at_least: float | None

    @classmethod
    def checked(
        cls,
        candidate: str,
        baseline: str,
        at_least: float,
        allow: Iterable[str],
        anytime: bool,
        by_category: bool | None = None,
        category_at_least: float | None = None,
    ) -> "Rules":
        """From the arguments of `gate`, refusing those that make no sense."""
        for name, bar in (("at_least", at_least), ("category_at_least", category_at_least)):
            if bar is not None and not 0 < bar < 1:
                raise InputError(f"{name} is {bar:g}; it must be a probability between 0 and 1")
        if category_at_least is not None and by_category is False:
            raise InputError("category_at_least has no effect with by_category off; leave one out")
        if candidate == baseline:
            raise InputError(f"{quoted(candidate)} is both candidate and baseline; name two models")
        codes = {code.strip().upper() for code in ([allow] if isinstance(allow, str) else allow)}
        for code in codes:
            check_choice("allow", code, WAIVABLE)
        return cls(
            candidate, baseline, at_least, frozenset(codes), anytime, by_category, category_at_least
        )

    def decide(self, summary: pb.FitSummary) -> pb.GateDecision:
        """The decision on a fit whose baseline is this gate's."""
        check_name("the model", self.candidate, summary.models)
        match = Match.on(summary, self.candidate, self.baseline)
        verdict = judge(match, self.at_least, self.allowed, self.anytime)
        decision = pb.GateDecision(
            decision=verdict.decision,
            reason=verdict.reason,
            vs_baseline=verdict.rate,
            raw_rate=match.raw_rate,
            candidate=self.candidate,
            baseline=self.baseline,
            at_least=self.at_least,
            anytime=self.anytime,
            category_at_least=self._category_bar(summary),
            allowed=sorted(self.allowed),
            blocked_by=dict.fromkeys(each.code for each in verdict.standing),
            checks=[each.outcome for each in verdict.checks],
            waivers=[pb.Waiver(code=each.code, overrode=each.why) for each in verdict.waived],
            best_of=verdict.best_of,
            warnings=summary.warnings,
        )
        if decision.HasField("category_at_least"):
            is_sound = all(each.code in self.allowed for each in objections(match))
            add_categories(decision, summary, is_sound)
        if match.candidate.pinned and match.baseline.pinned:
            decision.reason += "; both are pinned, so later votes do not move this"
        elif decision.decision == INCONCLUSIVE and decision.vs_baseline.HasField("low"):
            add_forecast(decision, match, verdict)
        return decision

    def _category_bar(self, summary: pb.FitSummary) -> float | None:
        """The bar in each category, or None if this gate does not go by category."""
        is_asked = self.by_category or self.category_at_least is not None
        if is_asked and not (summary.categories or summary.settings.by_category):
            raise InputError(
                "a gate by category needs a fit with categories; give the votes a category column "
                "and, if it has only one or over 200, give the fit by_category too"
            )
        if self.by_category is False or not (is_asked or summary.categories):
            return None
        return self.category_at_least or self.at_least
