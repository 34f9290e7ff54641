"""The cross-check that puts back a board's retracted and excluded votes, from a second fit."""

import math
from bisect import bisect_right
from collections.abc import Iterator

from evenhand._core.gate.codes import Code
from evenhand._core.gate.match import Match
from evenhand._core.gate.selection import is_contender, widened
from evenhand._core.tasks.criteria import each_criterion
from evenhand._core.text import listed
from evenhand._core.votes.columns import NO_NAME
from evenhand.v1.results_pb2 import CrossCheck, FitSummary, GateEvidence, Reading

NOTHING_TAKEN_OUT = "nothing taken out"
# Votes on other models can move a model's chance too. A fall of this much is checked.
NOTABLE_FALL = 0.01


def add_restored_readings(summary: FitSummary, restored: FitSummary, how: str) -> None:
    """Adds readings for each model that lost votes, or whose baseline did, or that gained by it.

    `how` says how the votes were taken out, such as "retracted".
    """
    check = CrossCheck(
        name=NOTHING_TAKEN_OUT,
        code=Code.RETRACTED,
        phrase=f"with the {how} votes put back",
        remedy="if those votes were faulty, use --allow RETRACTED",
    )
    before = {each.criterion or NO_NAME: each for each in each_criterion(restored)}
    for fit in each_criterion(summary):
        if (name := fit.criterion or NO_NAME) in before:
            _add_readings(fit, before.pop(name), check)
    if before:
        _warn(summary, f"Every vote on {listed(before)} was {how.replace(' and ', ' or ')}")


def _add_readings(summary: FitSummary, restored: FitSummary, check: CrossCheck) -> None:
    now, before = ({row.model: row for row in each.leaderboard} for each in (summary, restored))
    changed = {
        model for model in now if model in before and now[model].votes != before[model].votes
    }
    # A pinned row keeps its count of votes, so it cannot show whether any were retracted.
    changed |= {model for model, row in now.items() if row.pinned}
    changed |= {
        model
        for model in now.keys() & before.keys()
        if now[model].vs_baseline.estimate - before[model].vs_baseline.estimate > NOTABLE_FALL
    }
    whole = {each.model: each for each in restored.gate_evidence}
    parts = [{each.model: each for each in part.gate_evidence} for part in restored.categories]
    baseline = summary.settings.baseline
    # Such a fall hides in an average, so putting the votes back is not enough to show it.
    of_later_votes = {
        c.name for c in restored.cross_checks if c.code in (Code.NEWEST_BATCH, Code.DRIFT)
    }
    best_of = _with_rivals_put_back(summary, restored)
    changed |= best_of.keys()
    for evidence in summary.gate_evidence:
        model = evidence.model
        if model == baseline or not {model, baseline} & changed or model not in whole:
            continue
        _drop_readings(evidence)  # A pin brings those of its own time.
        rate, anytime = before[model].vs_baseline, whole[model].anytime
        if model in best_of:
            match = Match(
                restored, before[model], before[baseline], whole[model], GateEvidence(), ()
            )
            rate = widened(match, rate, best_of[model], anytime=False)
            anytime = widened(match, anytime, best_of[model], anytime=True)
        evidence.readings.add(check=NOTHING_TAKEN_OUT, vs_baseline=rate, anytime=anytime)
        later = [each for each in whole[model].readings if each.check in of_later_votes]
        for reading in [*later, *_worst_category([part[model] for part in parts if model in part])]:
            evidence.readings.append(reading)
            evidence.readings[-1].check = NOTHING_TAKEN_OUT
        described = (each for each in summary.cross_checks if each.name == NOTHING_TAKEN_OUT)
        (next(described, None) or summary.cross_checks.add()).CopyFrom(check)


def _with_rivals_put_back(summary: FitSummary, restored: FitSummary) -> dict[str, int]:
    """For each model of which a rival was taken out, how many it may have been picked from.

    Otherwise the luckiest of twenty equal models could pass once the other nineteen were gone.
    """
    chances = {
        row.model: row.vs_baseline.estimate
        for row in restored.leaderboard
        if is_contender(row) and row.model != restored.settings.baseline
    }
    gone, ordered = chances.keys() - {*summary.models}, sorted(chances.values())
    lowest = min((chances[model] for model in gone), default=math.inf)
    return {model: bisect_right(ordered, own) for model, own in chances.items() if own >= lowest}


def warn_not_restored(summary: FitSummary, error: Exception, how: str) -> None:
    """Nothing automatic may make a fit fail, so the gate is told what could not be checked."""
    _warn(
        summary,
        f"A gate cannot check the result with the {how} votes put back, as "
        f"{str(error).partition(';')[0]}",
    )


def _warn(summary: FitSummary, problem: str) -> None:
    message = f"{problem}. If those votes were faulty, use --allow RETRACTED."
    for fit in each_criterion(summary):
        fit.warnings.add(code=Code.RETRACTED, message=message)


def _drop_readings(evidence: GateEvidence) -> None:
    for place in reversed(range(len(evidence.readings))):
        if evidence.readings[place].check == NOTHING_TAKEN_OUT:
            del evidence.readings[place]


def _worst_category(categories: list[GateEvidence]) -> Iterator[Reading]:
    if categories:
        worst = min(categories, key=lambda each: each.among_categories.high)
        yield Reading(vs_baseline=worst.among_categories, anytime=worst.anytime, weak=True)
