"""How many more prompts an inconclusive gate is likely to need."""

import math
from bisect import bisect_left

from evenhand._core.boundary import FEWEST_PROMPTS, MOST_PROMPTS, anytime_critical, logit
from evenhand.v1 import results_pb2 as pb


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
