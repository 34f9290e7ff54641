"""Pinned fits in simulation: what moves, what new intervals cover, and when DRIFT fires.

The argument is the number of runs in each setting.
"""

import sys

import numpy as np
import torch

import evenhand as eh
from benchmarks.common import Scorecard
from tests.support.simulation import meetings, sigmoid, stacked

OLD, NEW = list(range(6)), [8, 9]
UTILITY = np.array([0, 0.5, -0.4, 0.2, -0.1, 0.7, 0, 0, 0.4, -0.3])


def pinned(seed, old_prompts, opponents, with_old_votes, length_effect=0.001, covariance=True):
    """The pin, and the fit of two more models on it. They answer the same prompts, and more."""
    old = meetings([seed, 0], OLD, OLD, UTILITY, old_prompts)
    new = meetings([seed, 1], NEW, opponents, UTILITY, 500, length_effect)
    pin = eh.run_local(eh.Fit(eh.Comparisons(**old), baseline="m0"))
    if not covariance:
        pin.summary.ClearField("basis")
    votes = eh.Comparisons(**(stacked(old, new) if with_old_votes else new))
    return pin, eh.run_local(eh.Fit(votes, pin=pin))


def drifts(result):
    return any(warning.code == "DRIFT" for warning in result.warnings)


def main(runs=1000):
    torch.set_num_threads(1)
    with Scorecard() as card:
        for name, setting, most in (
            ("A large pin, its votes given too", (300, OLD, True), 0.97),
            ("A small pin, the baseline never met", (60, OLD[1:], False), 0.97),
            ("A pin with no covariance", (300, OLD, False, 0.001, False), 1),
        ):
            moved, covered, drifted = 0, [], 0
            for seed in range(runs):
                pin, result = pinned(seed, *setting)
                for old in pin.leaderboard:
                    now = result.standing(old.model)
                    moved += (now.rating, now.vs_baseline) != (old.rating, old.vs_baseline)
                for model in NEW:
                    rate = result.standing(f"m{model}").vs_baseline
                    covered.append(rate.low <= sigmoid(UTILITY[model]) <= rate.high)
                drifted += drifts(result)
            share, alarms = np.mean(covered), drifted / runs
            card.add(f"{name}: old figures that moved", moved, "none", not moved)
            card.add(
                "  New intervals cover", f"{share:.1%}", f"93-{most:.0%}", 0.93 <= share <= most
            )
            card.add("  DRIFT with the same judge", f"{alarms:.1%}", "2%", alarms <= 0.02)
        caught = np.mean([drifts(pinned(n, 300, OLD, True, 0.002)[1]) for n in range(runs // 5)])
        card.add("DRIFT with the length bias doubled", f"{caught:.1%}", "95%", caught >= 0.95)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
