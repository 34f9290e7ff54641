"""How often the gate errs: when it is rerun, by category, and on votes that flatter a candidate.

Every look is a whole `run_local` and `gate`. The arguments are the numbers of runs and processes.
"""

import multiprocessing
import statistics
import sys
from functools import partial

import torch

import evenhand as eh
from benchmarks.common import Scorecard
from tests.support.simulation import by_category, duel, stacked
from tests.support.unfair import UNFAIR

LOOK_EVERY, LAST_LOOK = 10, 500


def fitted(columns, **options):
    torch.set_num_threads(1)
    return eh.run_local(eh.Fit(eh.Comparisons(**columns), baseline="old", **options))


def looks(rate, seed):
    columns = duel(seed, rate, LAST_LOOK)
    for prompts in range(LOOK_EVERY, LAST_LOOK + 1, LOOK_EVERY):
        yield prompts, fitted({name: column[: 4 * prompts] for name, column in columns.items()})


def ever_passes(seed):
    """For equal models, whether any look passes: the ordinary gate, and the anytime one."""
    results = [result for _, result in looks(0.5, seed)]
    return [
        any(eh.gate(result, "new", anytime=anytime).decision == "pass" for result in results)
        for anytime in (False, True)
    ]


def decided_at(rate, seed):
    for prompts, result in looks(rate, seed):
        if eh.gate(result, "new", anytime=True).decision != "inconclusive":
            return prompts
    return float("inf")


def a_category_fails(seed):
    """With eight categories that are all exactly at the bar."""
    result = fitted(by_category(seed, dict.fromkeys("abcdefgh", 0.5), 100))
    return "fail" in [part.decision for part in eh.gate(result, "new").categories]


def passes(make, code, seed):
    """Whether it passes with its check waived, and as it is."""
    result = fitted(make(seed))
    return [eh.gate(result, "new", allow=allow).decision == "pass" for allow in (code.split(), [])]


def sound_but_uneven(seed):
    """A 60% candidate among three models, with a random third of the votes missing."""
    others = duel([seed, 1], 0.6, 300, baseline="ref"), duel([seed, 2], 0.5, 300, "old", "ref")
    columns = stacked(duel(seed, 0.6, 300), *others)
    kept = torch.rand(3600, generator=torch.Generator().manual_seed(seed)).numpy() < 2 / 3
    return {name: column[kept] for name, column in columns.items()}


def shares(rows):
    return [statistics.mean(column) for column in zip(*rows, strict=True)]


def main(runs=2000, processes=2):
    with Scorecard() as card, multiprocessing.get_context("spawn").Pool(processes) as pool:
        for make, code in [*UNFAIR.items(), (sound_but_uneven, "UNBALANCED")]:
            waived, checked = shares(pool.map(partial(passes, make, code), range(runs // 10)))
            card.add(make.__name__, f"passes {checked:.1%}; with {code} waived, {waived:.1%}")
        share = statistics.mean(pool.map(a_category_fails, range(runs)))
        card.add("One of 8 sound categories fails", f"{share:.1%}", "5%", share <= 0.05)
        median = statistics.median(pool.map(partial(decided_at, 0.7), range(runs)))
        card.add("Median prompts to decide on a 70% candidate", median, "110", median <= 110)
        ordinary, anytime = shares(pool.map(ever_passes, range(runs)))
        card.add("Equal models ever pass the ordinary gate", f"{ordinary:.1%}")
        card.add(
            "Equal models ever pass the anytime gate", f"{anytime:.2%}", "2.5%", anytime <= 0.025
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
