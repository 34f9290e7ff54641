"""How many more prompts or labels an inconclusive gate is likely to need."""

import math
from bisect import bisect_left

from evenhand._core.gate.boundary import FEWEST_PROMPTS, MOST_PROMPTS, anytime_critical, logit
from evenhand._core.gate.codes import Code
from evenhand._core.gate.cross_checks import Checked
from evenhand._core.gate.match import Match
from evenhand._core.gate.selection import stretch_to_anytime, stretched
from evenhand._core.gate.verdict import INCONCLUSIVE, Verdict
from evenhand._core.text import counted
from evenhand.v1 import results_pb2 as pb

_SETTLED_BY_MORE = (Code.FEW_LABELS, Code.BEST_OF_MANY)


def add_forecast(decision: pb.GateDecision, match: Match, verdict: Verdict) -> None:
    """Adds to an inconclusive decision how much more evidence would settle it, if any would."""
    failed = _failed_checks(decision, verdict)
    if below := [each for each in failed if each.outcome.vs_baseline.estimate <= each.bar]:
        if not verdict.standing:
            decision.reason += f"; more prompts are unlikely to make it pass: {below[0].finding()}"
        return
    more = _more_prompts(decision, match, verdict, failed)
    if more and not match.anchored:
        decision.prompts_needed = more
    elif more and match.prompts >= (FEWEST_PROMPTS if decision.anytime else 1):
        labels, prompts, way = labels_or_votes(match, more)
        decision.MergeFrom(pb.GateDecision(labels_needed=labels, prompts_needed=prompts))
        decision.reason += f"; {way}{_which_way(decision)}"
    elif more:  # No number of votes can stand in for the first labels.
        labels = max(match.board.anchoring.labels, 1)
        decision.labels_needed = min(math.ceil(labels * more / max(match.prompts, 1)), MOST_PROMPTS)
        decision.reason += (
            f"; about {counted(decision.labels_needed, 'more label')} would settle it"
        )
    if more and not decision.anytime:
        decision.reason += "; if you add votes and gate again, use --anytime"
        if not match.anchored and (then := _more_with_anytime(decision, match, verdict, failed)):
            decision.reason += f", which needs about {counted(then, 'more prompt')}"


def likely_end(decision: pb.GateDecision) -> str:
    """What more evidence would make of an inconclusive decision, if the estimate held."""
    return "a pass" if decision.vs_baseline.estimate >= decision.at_least else "a fail"


def _which_way(decision: pb.GateDecision) -> str:
    return f" (as {likely_end(decision)}, if the estimate holds)"


def _failed_checks(decision: pb.GateDecision, verdict: Verdict) -> list[Checked]:
    """The cross-checks that stand between the candidate and a pass, if it is heading for one."""
    if decision.vs_baseline.estimate < decision.at_least:
        return []
    failed = (each for each in verdict.checks if not each.outcome.holds)
    return [each for each in failed if each.outcome.code not in decision.allowed]


def _more_prompts(
    decision: pb.GateDecision, match: Match, verdict: Verdict, failed: list[Checked]
) -> int | None:
    """The prompts that the slowest interval needs, or None if something else is in the way."""
    intervals = _undecided(decision, verdict, failed)
    others = {*verdict.standing} - {each.objection() for each in failed}
    if not intervals or any(each.code not in _SETTLED_BY_MORE for each in others):
        return None
    return max(prompts_needed(*each, match.prompts, decision.anytime) for each in intervals)


def _more_with_anytime(
    decision: pb.GateDecision, match: Match, verdict: Verdict, failed: list[Checked]
) -> int | None:
    """As `_more_prompts`, for a next gate with anytime intervals. None if it is too many to say."""
    stretch = stretch_to_anytime(match, verdict.best_of)
    more = max(
        prompts_needed(stretched(rate, stretch), bar, match.prompts, anytime=True)
        for rate, bar in _undecided(decision, verdict, failed)
    )
    return more if more < MOST_PROMPTS else None


def _undecided(
    decision: pb.GateDecision, verdict: Verdict, failed: list[Checked]
) -> list[tuple[pb.Estimate, float]]:
    """Each interval that has yet to clear its bar, with that bar."""
    intervals = [(each.outcome.vs_baseline, each.bar) for each in failed]
    if verdict.side == INCONCLUSIVE:
        intervals.append((decision.vs_baseline, decision.at_least))
    return intervals


def prompts_needed(rate: pb.Estimate, at_least: float, prompts: int, anytime: bool) -> int:
    """If the estimate holds, the interval's near half shrinks with the root of the prompts."""
    near_end = rate.low if rate.estimate >= at_least else rate.high
    points = (rate.estimate, near_end, at_least)
    estimate, near_end, bar = map(logit, points) if anytime else points
    excess = abs(near_end - estimate) / max(abs(bar - estimate), 1e-9)
    if not anytime:
        return min(max(1, math.ceil(prompts * (excess**2 - 1))), MOST_PROMPTS)

    def settles(more: int) -> bool:
        total = prompts + more
        widening = anytime_critical(total) / anytime_critical(prompts)
        return total >= FEWEST_PROMPTS and excess * widening * math.sqrt(prompts / total) <= 1

    return bisect_left(range(MOST_PROMPTS), True, lo=1, key=settles)


def labels_or_votes(match: Match, more_labelled_prompts: int) -> tuple[int | None, int | None, str]:
    """For a fit with gold: the further labels and judged prompts that would settle it, and how.

    The last argument is from `prompts_needed`, and says how far the variance must shrink. Labels
    shrink their share of it, and votes the rest.
    """
    anchoring, share = match.board.anchoring, match.anchored[0].label_share
    growth = 1 + more_labelled_prompts / max(match.prompts, 1)
    prompts = min(match.candidate.prompts, match.baseline.prompts)

    def more(now: int, own_share: float) -> int | None:
        room = 1 / growth - (1 - own_share)
        return min(math.ceil(now * (own_share / room - 1)), MOST_PROMPTS) if room > 0 else None

    labels, votes = more(anchoring.labels, share), more(prompts, 1 - share)
    if labels and labels <= anchoring.pairs - anchoring.labels:
        alone = f"about {counted(labels, 'more label')} would settle it"
        if votes:
            return (
                labels,
                votes,
                f"{alone}, or the judges' votes on {counted(votes, 'more prompt')}",
            )
        return labels, None, f"{alone}, and more votes alone would not"
    if votes:
        way = f"the judges' votes on about {counted(votes, 'more prompt')} would settle it"
        return None, votes, f"{way}, and more labels alone would not"
    labels, votes = more(anchoring.labels, 1) or 0, more(prompts, 1) or 0
    if more_labelled_prompts >= MOST_PROMPTS:
        return MOST_PROMPTS, MOST_PROMPTS, "neither labels nor votes are likely to settle it"
    way = f"about {counted(labels, 'more label')}, and votes on {counted(votes, 'more prompt')}"
    return labels, votes, f"to settle it would take both {way}"
