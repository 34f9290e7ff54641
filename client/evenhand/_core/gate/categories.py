"""Gates each category, and lets a bad one stop the whole."""

from evenhand._core.gate.boundary import FEWEST_PROMPTS
from evenhand._core.gate.codes import Code
from evenhand._core.gate.match import Match
from evenhand._core.gate.objections import ask_exactly
from evenhand._core.gate.verdict import FAIL, INCONCLUSIVE, PASS, Verdict, judge
from evenhand._core.text import listed, quoted
from evenhand.v1.results_pb2 import FitSummary, GateDecision

# A category with this many votes, most of them abstentions, has not been judged.
UNJUDGED_VOTES, UNJUDGED_SHARE = 10, 0.5
# In standard errors. A category that is exactly at its bar is this far below it 1 time in 20.
PROBABLY = 1.645


def add_categories(decision: GateDecision, summary: FitSummary, is_sound: bool) -> None:
    """Adds each category's decision to the whole's, and changes that if a category calls for it.

    `is_sound` says that nothing undermines the whole fit, so that a category may fail it.
    """
    allowed = frozenset(decision.allowed)
    matches = [Match.on(b, decision.candidate, decision.baseline) for b in summary.categories]
    suspects = []
    for match in matches:
        verdict = _judge(match, decision, allowed)
        if _is_suspect(match, verdict, decision, allowed):
            suspects.append(match)
        decision.categories.add(
            category=match.board.category,
            decision=verdict.decision,
            reason=verdict.reason,
            vs_baseline=verdict.rate,
            raw_rate=match.raw_rate,
            raw_votes=match.raw_votes,
            provisional=match.is_provisional,
        )
    if regressed := [each.category for each in decision.categories if each.decision == FAIL]:
        _regress(decision, regressed, is_sound)
    elif decision.decision == PASS and (doubt := _doubt(decision, summary, suspects)):
        if Code.CATEGORY_REGRESSED in allowed:
            decision.waivers.add(code=Code.CATEGORY_REGRESSED, overrode=doubt)
        else:
            decision.decision = INCONCLUSIVE
            decision.reason += f", but {Code.CATEGORY_REGRESSED}: {doubt}"
            decision.blocked_by.append(Code.CATEGORY_REGRESSED)
    elif undecided := sum(each.decision == INCONCLUSIVE for each in decision.categories):
        share = f"{undecided} of {len(summary.categories)}"
        decision.reason += f"; no category fails, though {share} cannot be decided"
    if decision.decision == PASS:
        _record_waivers(decision, [match for match in matches if match not in suspects])


def _judge(match: Match, decision: GateDecision, allowed: frozenset[str]) -> Verdict:
    verdict = judge(match, decision.category_at_least, allowed, decision.anytime)
    # A doubt must never turn a category's failure into the whole's pass.
    if verdict.side == FAIL or not (match.candidate.prompts and match.baseline.prompts):
        verdict.standing = [each for each in verdict.standing if each.code == Code.MEAN_SCORE]
    return verdict


def _record_waivers(decision: GateDecision, cleared: list[Match]) -> None:
    """Records each code without which one of these categories would have stopped the pass."""
    for code in decision.allowed:
        rest = frozenset(decision.allowed) - {code}
        stopping = [
            match.board.category
            for match in cleared
            if _is_suspect(match, _judge(match, decision, rest), decision, rest)
        ]
        if stopping:
            decision.waivers.add(
                code=code, overrode=f"the candidate may be below the bar in {listed(stopping)}"
            )


def _regress(decision: GateDecision, regressed: list[str], is_sound: bool) -> None:
    below = f"is below {decision.category_at_least:.1%} in {listed(regressed)}"
    message = (
        f"{quoted(decision.candidate)} {below}. Before you release it, read the prompts that it "
        "loses there."
    )
    decision.warnings.add(
        code=Code.CATEGORY_REGRESSED, message=message, models=[decision.candidate]
    )
    if Code.CATEGORY_REGRESSED in decision.allowed:
        decision.waivers.add(code=Code.CATEGORY_REGRESSED, overrode=f"it {below}")
    else:
        decision.reason = (
            f"{Code.CATEGORY_REGRESSED}: the candidate {below}; overall, {decision.reason}"
        )
        decision.decision = FAIL if is_sound else INCONCLUSIVE


def _doubt(decision: GateDecision, summary: FitSummary, suspects: list[Match]) -> str | None:
    """Why the categories stop a pass, although none of them fails."""
    whole, *parts = (
        Match.on(board, decision.candidate, decision.baseline).candidate
        for board in (summary, *summary.categories)
    )
    # Each count is rounded, as weights need not be whole.
    if whole.pinned and sum(part.votes + 0.5 for part in parts) < whole.votes:
        return (
            "the categories cannot be checked without the votes from which the pinned result was "
            "fitted; add those votes"
        )
    if not suspects:
        return None
    doubt = (
        f"in {listed([match.board.category for match in suspects])} the candidate seems to be "
        "below the bar, or most votes on it are abstentions, and the votes are not enough to rule "
        "out a regression; read its answers there and add prompts"
    )
    if any(match.evidence.unprofiled for match in suspects):
        doubt += f", or {ask_exactly(decision.candidate)}"
    return doubt


def _is_suspect(
    match: Match, verdict: Verdict, decision: GateDecision, allowed: frozenset[str]
) -> bool:
    """Whether a category looks bad, and escapes failing only as it cannot be measured."""
    if verdict.decision == FAIL:
        return False
    bar = decision.category_at_least
    # To accept drift is not to accept that a pin hides a category's losses.
    waived = allowed - {Code.DRIFT}
    if any(check.is_below and check.outcome.code not in waived for check in verdict.checks):
        return True
    if _is_probably_below(match, decision):
        return True
    if match.evidence.unprofiled and match.candidate.vs_baseline.estimate < bar:
        return True
    is_too_small = decision.anytime and match.prompts < FEWEST_PROMPTS
    if verdict.side != FAIL and (verdict.standing or is_too_small) and match.is_plainly_below(bar):
        return True
    return _is_unjudged(match) and Code.LOW_COVERAGE not in allowed


def _is_probably_below(match: Match, decision: GateDecision) -> bool:
    """Whether a category is clearly worse than the whole, and probably below its bar as well."""
    rate = match.evidence.among_categories
    if not rate.HasField("high") or rate.high >= decision.vs_baseline.estimate:
        return False
    return rate.estimate + PROBABLY * rate.standard_error < decision.category_at_least


def _is_unjudged(match: Match) -> bool:
    counts = [(match.candidate.votes, match.candidate.abstentions)]
    counts += [
        (row.labels + row.label_abstentions, row.label_abstentions) for row in match.anchored[:1]
    ]
    return any(n >= UNJUDGED_VOTES and abstained > UNJUDGED_SHARE * n for n, abstained in counts)
