"""Judges a candidate on one leaderboard: the whole, or one category's."""

from dataclasses import dataclass, field
from typing import NamedTuple

from evenhand._core.gate.boundary import FEWEST_PROMPTS
from evenhand._core.gate.codes import Code
from evenhand._core.gate.cross_checks import HIGHEST_BAR_OF_A_MEAN, Checked, cross_checks
from evenhand._core.gate.match import Match
from evenhand._core.gate.objections import Objection, objections, objections_to_passing
from evenhand._core.gate.selection import rivals, widened
from evenhand._core.gate.sentence import finding
from evenhand._core.text import quoted
from evenhand.v1.results_pb2 import Estimate

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"


@dataclass
class Verdict:
    """`side` is what the interval `rate` alone would decide, and `statement` says so in words.

    `standing` has the objections that keep it from deciding, and `waived` those that were allowed.
    """

    side: str
    statement: str
    rate: Estimate | None = None
    best_of: int = 1
    checks: list[Checked] = field(default_factory=list)
    standing: list[Objection] = field(default_factory=list)
    waived: list[Objection] = field(default_factory=list)

    @property
    def decision(self) -> str:
        return INCONCLUSIVE if self.standing else self.side

    @property
    def reason(self) -> str:
        if not self.standing:
            return self.statement
        # Cross-checks that share a code mostly fail together, and the decision lists them all.
        first_of_each = {each.code: each for each in reversed(self.standing)}.values()
        return f"{self.statement}, but {'; '.join(map(str, reversed(first_of_each)))}"


class _Choice(NamedTuple):
    """How many models the candidate may have been picked from, and whether the gate picks it."""

    best_of: int
    is_by_the_gate: bool

    @property
    def remedy(self) -> str:
        remedy = "gate this candidate alone on new prompts"
        if self.is_by_the_gate:
            return remedy
        return (
            f"{remedy} or, if it was chosen before these votes were seen, use --allow BEST_OF_MANY"
        )


def judge(
    match: Match,
    bar: float,
    allowed: frozenset[str],
    anytime: bool,
    named: int = 1,
    takes_best: bool = False,
) -> Verdict:
    """Sets the candidate's interval, and then every cross-check, against the bar.

    `named` is how many candidates the gate was asked about, and `takes_best` whether it chooses
    the best of them.
    """
    rate = _rate(match, anytime)
    if why := _why_no_interval(match, rate):
        # Waiving a code cannot conjure up an interval, so every code stands.
        return Verdict(INCONCLUSIVE, why, rate, standing=list(objections(match)))
    assert rate is not None
    verdict = _by_interval(match, rate, bar, anytime)
    found = list(objections(match))
    choice = _Choice(_best_of(match, rate, bar, named), takes_best)
    verdict.checks = unwidened = cross_checks(match, bar, anytime)
    if choice.best_of > 1:
        verdict, selection = _as_best_of_many(match, verdict, bar, allowed, anytime, choice)
        found += selection
        widened_checks = cross_checks(match, bar, anytime, choice.best_of)
        verdict.checks = _checks_as_best_of_many(unwidened, widened_checks, allowed, choice)
    if verdict.side == FAIL:
        found = _doubts_of_a_fail(match, found, verdict.checks, bar)
    else:
        found += objections_to_passing(match, verdict.rate or rate, bar)
    if verdict.side == PASS:
        failed = [each for each in verdict.checks if not each.outcome.holds]
        found += [each.objection() for each in sorted(failed, key=_lower_bound)]
    if Code.BEST_OF_MANY in allowed:  # What it overrode is recorded, but nothing is shown widened.
        verdict.checks = unwidened
    for objection in dict.fromkeys(found):
        (verdict.waived if objection.code in allowed else verdict.standing).append(objection)
    return verdict


def _lower_bound(check: Checked) -> float:
    return check.outcome.vs_baseline.low


def _rate(match: Match, anytime: bool) -> Estimate | None:
    """`vs_baseline` with the interval that suits the gate, and the category if it is one."""
    row, is_category = match.candidate, match.board.HasField("category")
    if not row.HasField("vs_baseline"):
        return None
    if not row.vs_baseline.HasField("low") or not (anytime or is_category):
        return row.vs_baseline
    if not match.evidence.model:
        return None
    return match.evidence.anytime if anytime else match.evidence.among_categories


def _why_no_interval(match: Match, rate: Estimate | None) -> str | None:
    for row in (match.candidate, match.baseline):
        if not row.prompts:
            return f"{quoted(row.model)} has no vote with an outcome"
    if rate is not None and rate.HasField("low"):
        return None
    by_descent = match.board.settings.HasField("steps")
    return "the reference descent gives no intervals" if by_descent else "there is no interval"


def _by_interval(
    match: Match, rate: Estimate, bar: float, anytime: bool, best_of: int = 1
) -> Verdict:
    found = finding(match, rate)
    if anytime and match.prompts < FEWEST_PROMPTS:
        noun = "labelled prompts" if match.anchored else "prompts"
        few = f"{FEWEST_PROMPTS} {noun} to decide, and has {match.prompts}"
        return Verdict(INCONCLUSIVE, f"{found}, but an anytime gate needs {few}", rate)
    is_plain = best_of == 1 and not match.board.HasField("category")
    found += f", and the {'anytime ' if anytime else '95% ' if is_plain else ''}interval"
    found += f" of {rate.low:.1%} to {rate.high:.1%}"
    if best_of > 1:
        found += f", widened as it may have been picked from {best_of} models,"
    if rate.low >= bar:
        return Verdict(PASS, f"{found} is at or above {bar:.1%}", rate, best_of)
    if rate.high < bar:
        return Verdict(FAIL, f"{found} is below {bar:.1%}", rate, best_of)
    return Verdict(INCONCLUSIVE, f"{found} includes {bar:.1%}", rate, best_of)


def _best_of(match: Match, rate: Estimate, bar: float, named: int) -> int:
    """How many models' worth of choice the intervals must allow for.

    Being picked as the best flatters a model, so it is no reason to doubt one below the bar.
    """
    if rate.estimate < bar or match.board.HasField("category"):
        return 1
    return max(rivals(match), named)


def _as_best_of_many(
    match: Match,
    alone: Verdict,
    bar: float,
    allowed: frozenset[str],
    anytime: bool,
    choice: _Choice,
) -> tuple[Verdict, list[Objection]]:
    """The verdict once the choice is allowed for, and the objection if that changes it."""
    assert alone.rate is not None
    best_of = choice.best_of
    picked = _by_interval(
        match, widened(match, alone.rate, best_of, anytime), bar, anytime, best_of
    )
    is_waived = Code.BEST_OF_MANY in allowed
    if alone.side != PASS or picked.side == PASS:
        return alone if is_waived else picked, []
    why = f"the best of {best_of} equal models often looks this good by chance; {choice.remedy}"
    return alone if is_waived else picked, [Objection(Code.BEST_OF_MANY, why)]


def _checks_as_best_of_many(
    unwidened: list[Checked],
    widened_checks: list[Checked],
    allowed: frozenset[str],
    choice: _Choice,
) -> list[Checked]:
    """The cross-checks, widened for the choice. One that held until then gets that choice's code.

    Where a bias lifts every candidate in the main fit, one cross-check alone stands in their way,
    and each candidate is another chance to clear it by luck.
    """
    best_of = choice.best_of
    remedy = f"its interval is widened for the best of {best_of} models, so {choice.remedy}"
    checks = []
    for alone, picked in zip(unwidened, widened_checks, strict=True):
        is_luck = alone.outcome.holds and not picked.outcome.holds
        # To waive a cross-check is to waive it at any level.
        if is_luck and picked.outcome.code not in allowed:
            picked.outcome.code = Code.BEST_OF_MANY
            checks.append(picked._replace(remedy=remedy))
        else:
            checks.append(alone if Code.BEST_OF_MANY in allowed else picked)
    return checks


def _doubts_of_a_fail(
    match: Match, found: list[Objection], checks: list[Checked], bar: float
) -> list[Objection]:
    """Which objections keep a candidate that is below the bar from failing."""
    # If it loses with no adjustment too, it does not matter that the adjustment is a guess.
    has_met = match.evidence.HasField("raw_head_to_head")
    if (match.raw_rate or 0) < (bar if has_met else match.baseline.raw_win_rate):
        found = [each for each in found if each.code != Code.EXTRAPOLATED]
    # Losing often by a little and winning sometimes by a lot is not being worse.
    for each in checks if bar <= HIGHEST_BAR_OF_A_MEAN else []:
        if each.outcome.code == Code.MEAN_SCORE and not each.is_below:
            why = f"{each.finding()}, so it loses more often but may not score less"
            if match.board.effects:
                why = f"{each.finding()}; no bias is removed from that, but it may not score less"
            found = [*found, Objection(Code.MEAN_SCORE, why)]
    return found
