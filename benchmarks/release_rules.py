"""How often the best of twenty equal checkpoints passes, and the power of a dry run's figure.

The arguments are the numbers of runs and of processes.
"""

import logging
import multiprocessing
import statistics
import sys
import tempfile
from functools import partial

import numpy as np
import torch

import evenhand as eh
from benchmarks.common import Scorecard
from evenhand._core.gate.demands import demands_of
from evenhand._judges.plan.power import smallest_passing_rate
from evenhand._judges.plan.schedule import RunOptions
from tests.support import gate_cases as cases

# Prompts, checkpoints, criteria, how much longer the checkpoints' answers are, and `anytime`.
RUNS_OF_THE_JUDGES = [
    (300, 1, 1, 1.0, False),
    (1000, 1, 1, 1.4, False),
    (400, 3, 2, 1.0, False),
    (500, 1, 1, 1.0, True),
]


def best_passes(rates, prompts, criteria, wordiness, anytime, seed):
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    parts = [
        cases.pairs([seed, n, c], prompts, rate, wordiness, names=(f"c{n}", "old")).assign(
            criterion=c
        )
        for n, rate in enumerate(rates)
        for c in range(criteria)
    ]
    result = eh.run_local(eh.Fit(eh.read(cases.joined(*parts)), baseline="old"))
    return eh.gate(result, "c*", best=True, anytime=anytime).passed


def dry_run(prompts, checkpoints, criteria, wordiness, anytime):
    """The rate that a dry run names, for answers with the lengths of the simulated votes."""
    random = np.random.default_rng(0)
    typical = {"old": 900} | {f"c{n}": 900 * wordiness for n in range(checkpoints)}
    rows = [
        {"prompt_id": p, "prompt": f"{p}?", "model": model, "answer": "x" * int(length)}
        for model, usual in typical.items()
        for p, length in enumerate(cases.lengths(random, prompts, usual))
    ]
    with tempfile.TemporaryDirectory() as cache:
        rubrics = {str(c): f"Criterion {c}." for c in range(criteria)}
        panel = eh.Panel([eh.Judge("j", function=print)], rubric=rubrics, cache_dir=cache)
        with panel._session(rows, RunOptions(baseline="old"), warn=False) as session:
            session.plan.dry_run()
            return smallest_passing_rate(session.plan, demands_of({"anytime": anytime}))


def main(runs=1000, processes=2):
    with Scorecard() as card, multiprocessing.get_context("spawn").Pool(processes) as pool:

        def share(*setting):
            return statistics.mean(pool.map(partial(best_passes, *setting), range(runs)))

        for prompts, checkpoints, *rest in RUNS_OF_THE_JUDGES:
            rate = dry_run(prompts, checkpoints, *rest)
            power = share([rate] + [0.5] * (checkpoints - 1), prompts, *rest)
            figure = f"names {rate:.1%}, which passes {power:.0%}"
            card.add(
                f"A dry run of {prompts, checkpoints, *rest}", figure, "80%", 0.73 < power < 0.87
            )
        found = share([0.5] * 20, 200, 1, 1.0, False)
        card.add("The best of 20 equal checkpoints passes", f"{found:.1%}", "3%", found <= 0.03)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
