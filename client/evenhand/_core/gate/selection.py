"""Widens the interval of a candidate that may have been picked as the best of many."""

from functools import partial
from statistics import NormalDist

from evenhand._core.gate.boundary import MISS_RATE, anytime_critical, logit, sigmoid
from evenhand._core.gate.match import Match
from evenhand.v1.results_pb2 import Estimate, Standing


def rivals(match: Match) -> int:
    """How many models the candidate may have been picked from, itself included.

    The others rank below it, and are not clearly worse than the baseline. Pinned ones were there
    before these votes, and so were not candidates.
    """
    own, baseline = match.candidate, match.baseline
    return 1 + sum(
        row.model not in (own.model, baseline.model)
        and is_contender(row)
        and row.vs_baseline.estimate <= own.vs_baseline.estimate
        for row in match.board.leaderboard
    )


def is_contender(row: Standing) -> bool:
    return not row.pinned and row.vs_baseline.HasField("high") and row.vs_baseline.high >= 0.5


def widened(match: Match, rate: Estimate, best_of: int, anytime: bool) -> Estimate:
    """`rate` with its interval at the level 1 − 0.05 / `best_of`.

    The fit has the interval at two levels: for one model, and for all. This lies between them, or
    beyond, as its critical value does.
    """
    widest = match.evidence.anytime_among_models if anytime else match.evidence.among_models
    if best_of == 1 or not widest.HasField("low"):
        return rate
    critical = partial(_critical, match, anytime)
    all_models = max(len(match.board.gate_evidence) - 1, 2)
    share = (critical(best_of) - critical(1)) / (critical(all_models) - critical(1))
    low, high = (
        sigmoid(logit(near) + share * (logit(far) - logit(near)))
        for near, far in ((rate.low, widest.low), (rate.high, widest.high))
    )
    return Estimate(estimate=rate.estimate, standard_error=rate.standard_error, low=low, high=high)


def stretch_for(match: Match, best_of: int, anytime: bool) -> float:
    """How many times wider a cross-check's interval is at that level, in log-odds."""
    return _critical(match, anytime, best_of) / _critical(match, anytime, 1)


def stretch_to_anytime(match: Match, best_of: int) -> float:
    """How many times wider an anytime interval is than an ordinary one, in log-odds."""
    return _critical(match, True, best_of) / _critical(match, False, best_of)


def stretched(rate: Estimate, stretch: float) -> Estimate:
    """`rate` with its interval that many times wider, in log-odds."""
    if stretch == 1:
        return rate
    centre = logit(rate.estimate)
    low, high = (sigmoid(centre + stretch * (logit(end) - centre)) for end in (rate.low, rate.high))
    return Estimate(estimate=rate.estimate, standard_error=rate.standard_error, low=low, high=high)


def _critical(match: Match, anytime: bool, models: int) -> float:
    if anytime:
        return anytime_critical(match.prompts, MISS_RATE / models)
    return NormalDist().inv_cdf(1 - MISS_RATE / models / 2)
