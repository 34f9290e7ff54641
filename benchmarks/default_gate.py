"""How often a gate with no flags passes each case of `tests/support/gate_cases.py`.

The arguments are the numbers of runs and of processes. Every run is a whole fit and gate.
"""

import logging
import multiprocessing
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch

import evenhand as eh
from benchmarks.common import Scorecard
from tests.support import gate_cases as cases

PROMPTS = 500
# An equal model passes 2.5% of the time by chance. The rest is for the noise of a few hundred runs.
MOST_FALSE_PASSES = 0.08


def on_a_board(case, seed):
    with tempfile.TemporaryDirectory() as folder:
        board = eh.open_board("cases", Path(folder) / "boards.sqlite")
        return cases.decide_on_a_board(case(seed, PROMPTS), board)


SETTINGS = {
    "150 prompts": lambda case, seed: cases.decide(case(seed, 150)),
    "500 prompts": lambda case, seed: cases.decide(case(seed, PROMPTS)),
    "2,000 prompts": lambda case, seed: cases.decide(case(seed, 2000)),
    "among many": lambda case, seed: cases.decide(cases.among_many(case, seed, PROMPTS)),
    "on a board": on_a_board,
}


def passes(setting, case, seed):
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    return SETTINGS[setting](case, seed).passed


def main(runs=200, processes=2):
    with Scorecard() as card, multiprocessing.get_context("spawn").Pool(processes) as pool:
        for case in cases.NO_BETTER + cases.BETTER:
            shares = {
                setting: statistics.mean(pool.map(partial(passes, setting, case), range(runs)))
                for setting in SETTINGS
            }
            figure = "; ".join(f"{setting} {share:.1%}" for setting, share in shares.items())
            if case in cases.BETTER:
                card.add(case.__name__, figure)
            else:
                is_met = max(shares.values()) <= MOST_FALSE_PASSES
                card.add(case.__name__, figure, f"{MOST_FALSE_PASSES:.0%}", is_met)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
