"""The scales of ratings and rates, and the boundary of a gate that is rerun (Robbins, 1970)."""

import math

RATING_CENTRE = 1000
RATING_PER_UTILITY = 400 / math.log(10)
# The chance that a 95% interval misses, on either side.
MISS_RATE = 0.05
# The normal mixture's scale, in prompts. It makes the boundary tightest at a few hundred.
MIXTURE_PROMPTS = 40
# On fewer prompts the standard error itself is too unsure, so nothing is decided.
FEWEST_PROMPTS = 30
# The cap on a count of prompts still needed, which stands for "too near the bar to settle".
MOST_PROMPTS = 10_000_000
# The most categories that a fit adds for a gate unasked.
MOST_CATEGORIES = 200
# With less than this share of its votes against the baseline, a candidate is compared mostly
# through other models, and then faults in the baseline's votes matter as much as in its own.
MOSTLY_HEAD_TO_HEAD = 0.5


def anytime_critical(prompts: float, miss_rate: float = MISS_RATE) -> float:
    """How many standard errors take the place of 1.96, so that an interval holds at every look."""
    n = max(prompts, 1)
    return math.sqrt((1 + MIXTURE_PROMPTS / n) * math.log((1 + n / MIXTURE_PROMPTS) / miss_rate**2))


def logit(rate: float) -> float:
    """A rate as log-odds. Kept finite, as a bound can round to 0 or 1."""
    return math.log(max(rate, 1e-300)) - math.log(max(1 - rate, 1e-300))


def sigmoid(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
