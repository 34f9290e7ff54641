"""A GPU beside one CPU core, on seeded votes. `make gpu` runs this after the GPU tests.

`--device cpu --votes 100000` tries the benchmark itself where there is no GPU.
"""

import argparse
from functools import partial

import numpy as np
import torch

import evenhand as eh
from benchmarks import solvers
from benchmarks.common import Scorecard, race
from benchmarks.workloads import MILLION, MODELS, figures, fitting
from evenhand_server.analysis.devices import choose_device
from tests.support.simulation import arrays

# The CPU's side takes most of the time, so there are few rounds.
ROUNDS = 2


def whole_job(card, options):
    """From arrays to a result, with the copies to the device and back."""
    votes = options.votes
    data = arrays(0, votes, MODELS, 1)
    prompts = np.random.default_rng(0).integers(votes // 10, size=votes)
    runs = (
        figures(fitting(data, partial(eh.run_local, device=device), prompt_id=prompts))
        for device in (options.device, "cpu")
    )
    race(card, f"run_local, {votes:,} votes with prompts", "one core", *runs, 20, 1e-6, ROUNDS)


def solver(card, options):
    data, work = arrays(0, options.votes, MODELS, 4), f"{options.votes:,} votes, 4 controls"
    runs = (solvers.ours(data, MODELS, device) for device in (options.device, "cpu"))
    race(card, f"{work}, intervals", "one core", *runs, 20, 1e-9, ROUNDS)


def bootstrap(card, options):
    data = arrays(0, 100_000, MODELS, 4)
    runs = (solvers.ours(data, MODELS, device, bootstrap=100) for device in (options.device, "cpu"))
    race(card, "100 bootstrap fits of 100k votes", "one core", *runs, rounds=ROUNDS)


def descent(card, options):
    data, work = arrays(0, options.votes, MODELS, 1), f"{options.votes:,} votes, 200 steps"
    runs = (solvers.our_descent(data, MODELS, 200, device) for device in (options.device, "cpu"))
    race(card, f"Reference descent, {work}", "one core", *runs, 20, 1e-9, rounds=1)


PARTS = (whole_job, solver, bootstrap, descent)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--votes", type=int, default=10 * MILLION)
    options = parser.parse_args()
    try:
        choose_device(options.device)
    except eh.InputError as error:
        parser.error(str(error))
    torch.set_num_threads(1)
    with Scorecard() as card:
        for part in PARTS:
            part(card, options)
