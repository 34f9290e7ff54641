"""Says, before any judge is paid, about how small a lead a run's prompts could show."""

import math
from collections import Counter
from statistics import NormalDist, fmean, median

from evenhand._core.gate.boundary import FEWEST_PROMPTS, MISS_RATE, anytime_critical, logit, sigmoid
from evenhand._core.gate.demands import bar_of
from evenhand._core.text import counted
from evenhand._judges.plan.run_plan import RunPlan
from evenhand.v1.results_pb2 import GateRules

POWER = 0.8
# How alike two votes on the same answers are taken to be. Judges mostly agree with themselves.
CORRELATION = 0.65
# A pass must hold in the cross-checks too, and a taste for length makes votes say a little less.
ALLOWANCE = 1.08
# The matchups that are looked at, which are a fair sample of the rest.
SAMPLE = 5_000
# Past this many candidates, nobody gates them all.
MOST_RIVALS = 200


def power_sentence(plan: RunPlan, demands: GateRules) -> str:
    prompts = _prompts_a_pair(plan)
    rate = smallest_passing_rate(plan, demands)
    if rate is None:
        return f"With {counted(prompts, 'prompt')} for each model, a gate is unlikely to pass any."
    bar = max(bar_of(demands, rubric.criterion) for rubric in plan.schedule.rubrics)
    on_each = " on each criterion" if len(plan.schedule.rubrics) > 1 else ""
    return (
        f"With {counted(prompts, 'prompt')} for each model, a candidate that truly wins about "
        f"{rate:.0%} of the time{on_each} would clear a bar of {bar:.0%} in 4 runs out of 5. A "
        "smaller lead will often be inconclusive."
    )


def smallest_passing_rate(plan: RunPlan, demands: GateRules) -> float | None:
    """The true rate at which a gate on the planned votes passes with the chance `POWER`."""
    prompts, rubrics, normal = _prompts_a_pair(plan), plan.schedule.rubrics, NormalDist()
    if prompts < (FEWEST_PROMPTS if demands.anytime else 5):
        return None
    # A pass must hold without any one judge, so one judge's votes are not counted on.
    votes = fmean(len(matchup.calls) for matchup in plan.planned[:SAMPLE]) / len(rubrics)
    votes = max(votes * max(len(plan.judges) - 1, 1) / len(plan.judges), 1)
    error = 2 * math.sqrt((CORRELATION + (1 - CORRELATION) / votes) / prompts)  # In log-odds.

    miss_rate = MISS_RATE / min(max(len(_opponents(plan)) - 1, 1), MOST_RIVALS)
    critical = normal.inv_cdf(1 - miss_rate / 2)
    if demands.anytime:
        critical = anytime_critical(prompts, miss_rate)
    errors = critical + normal.inv_cdf(POWER ** (1 / len(rubrics)))
    bar = max(bar_of(demands, rubric.criterion) for rubric in rubrics)
    rate = sigmoid(logit(bar) + errors * error * ALLOWANCE * _widening_by_length(plan))
    return rate if rate < 0.95 else None


def _opponents(plan: RunPlan) -> Counter[str]:
    """Each model's number of matchups."""
    calls = (matchup.calls[0] for matchup in plan.planned if matchup.calls)
    return Counter(side.model for call in calls for side in call.pair.sides)


def _prompts_a_pair(plan: RunPlan) -> int:
    """How many prompts bear on a typical comparison of two models."""
    matchups = _opponents(plan)
    others = [count for model, count in matchups.items() if model != plan.options.baseline]
    is_direct = plan.options.baseline is not None or len(matchups) <= 2
    # Through third models, both sides' errors count.
    prompts = median(others or [0]) / (1 if is_direct else 2)
    return min(round(prompts), len(plan.schedule.answers.prompts))


def _widening_by_length(plan: RunPlan) -> float:
    """A model that is always the longer one is hard to tell from the judge's taste for length."""
    gaps: dict[tuple[str, str], list[float]] = {}
    for call in (matchup.calls[0] for matchup in plan.planned[:SAMPLE] if matchup.calls):
        a, b = call.pair.sides
        gap = (a.measures["length"] or 0) - (b.measures["length"] or 0)
        gaps.setdefault((a.model, b.model), []).append(gap)
    means = {pair: fmean(own) for pair, own in gaps.items()}
    scatter = sum((gap - means[pair]) ** 2 for pair, own in gaps.items() for gap in own)
    typical = median(len(own) * means[pair] ** 2 for pair, own in gaps.items())
    return math.sqrt(1 + typical / scatter) if scatter else 1.0
