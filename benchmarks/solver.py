"""The solver beside its peers, interleaved on seeded votes. `make benchmark` sets the peers up."""

import argparse
import multiprocessing
import subprocess
import sys
from itertools import chain

import torch

from benchmarks import board_refits, inputs, large_fits, remote_fits, solvers, thin_votes, workloads
from benchmarks.common import (
    Scorecard,
    extra_megabytes,
    interleaved,
    one_core,
    peak_megabytes,
    race,
)
from tests.support.simulation import arrays

MILLION, MODELS = 1_000_000, 200


def _memory(contender, votes, models):
    torch.set_num_threads(1)
    contender(arrays(0, 20_000, 20, 4), 20)()
    run = contender(arrays(0, votes, models, 4), models)
    return extra_megabytes(run), peak_megabytes()


def memory(contender, votes=MILLION, models=MODELS):
    """In a fresh process: the megabytes that a solve adds, and the peak with its input."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_memory, (contender, votes, models))


@one_core()
def controls(card, options):
    data, work = arrays(0, MILLION, MODELS, 4), "1M votes, 4 controls, intervals"
    ours, our_memory = solvers.ours(data, MODELS), memory(solvers.ours)[0]
    race(card, work, "scikit-learn", ours, solvers.scikit_learn(data, MODELS), 12)
    card.add(
        "  extra memory",
        f"{our_memory:.0f} MB; scikit-learn {memory(solvers.scikit_learn)[0]:.0f} MB",
    )
    with solvers.arena_rank(options.arena_python, MILLION, MODELS, 4) as (arena, its_memory):
        race(card, work, "arena-rank", ours, arena, 25, tolerance=1e-2)
    ratio = its_memory / our_memory
    card.add(
        "  extra memory", f"arena-rank {its_memory:.0f} MB; 1/{ratio:.0f} of it", "1/8", ratio >= 8
    )


def peers_on_all_cores(card, options):
    data, work = arrays(0, MILLION, MODELS, 4), "The same, ours on one core and the peer on all"
    ours = solvers.ours(data, MODELS)
    race(card, work, "scikit-learn", ours, solvers.scikit_learn(data, MODELS))
    with solvers.arena_rank(options.arena_python, MILLION, MODELS, 4) as (arena, _):
        race(card, work, "arena-rank", ours, arena, tolerance=1e-2)


@one_core()
def bootstrap(card, _):
    data = arrays(0, 100_000, MODELS, 4)
    ours, peer = solvers.ours(data, MODELS, bootstrap=100), solvers.scikit_learn(data, MODELS, 100)
    race(card, "100 bootstrap fits of 100k votes", "scikit-learn", ours, peer, 12, 1e-4, rounds=2)


def descent(card, _):
    data = arrays(0, MILLION, MODELS, 1)
    ours, plain = solvers.our_descent(data, MODELS, 200), solvers.plain_descent(data, MODELS, 200)
    race(card, "Reference descent, 1M votes, 200 steps", "plain loop", ours, plain, 2.8, 1e-10)


def no_controls(card, _):
    for votes, models, target in ((MILLION, MODELS, 10), (1000, 10, 0.75), (100_000, 2000, 2)):
        data = arrays(0, votes, models, 0)
        ours, peer = (
            solvers.ours(data, models, intervals=False),
            solvers.evalica_bradley_terry(data, models),
        )
        race(
            card,
            f"{votes:,} votes, {models:,} models, no controls",
            "evalica",
            ours,
            peer,
            target,
            1e-3,
            rounds=max(5, 200_000 // votes),
        )


@one_core()
def scale(card, _):
    runs = [solvers.ours(arrays(0, votes, MODELS, 4), MODELS) for votes in (MILLION, 10 * MILLION)]
    (small, large), _ = interleaved(3, *runs)
    card.add(
        "10M votes",
        f"{large:.2f} s; {large / small:.1f}x the time of 1M",
        "12x at most",
        large <= 12 * small,
    )
    peak = memory(solvers.ours, 10 * MILLION)[1]
    card.add("  whole process", f"{peak:,.0f} MB", "1,500 MB", peak < 1500)
    data = arrays(0, 100_000, 2000, 4)
    race(
        card,
        "100k votes, 2,000 models, 4 controls, intervals",
        "scikit-learn",
        solvers.ours(data, 2000),
        solvers.scikit_learn(data, 2000),
        tolerance=1e-4,
        rounds=1,
    )
    card.add("  extra memory", f"{memory(solvers.ours, 100_000, 2000)[0]:.0f} MB")


def start_up(card, _):
    def python(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    commands = {
        "evenhand --help": (["-m", "evenhand", "--help"], 3),
        "import evenhand": (["-c", "import evenhand"], 5),
        "from evenhand import Client, Fit": (["-c", "from evenhand import Client, Fit"], None),
    }
    (torch_time, *times), _ = interleaved(
        5, python("-c", "import torch"), *(python(*command) for command, _ in commands.values())
    )
    for (name, (_, target)), seconds in zip(commands.items(), times, strict=True):
        figure = f"{1e3 * seconds:.0f} ms; import torch {1e3 * torch_time:.0f} ms"
        figure += f"; {torch_time / seconds:.1f}x"
        card.add(name, figure, target and f"{target}x", torch_time >= (target or 0) * seconds)


def cpu_parts():
    modules = (workloads, thin_votes, large_fits, remote_fits, board_refits, inputs)
    own = (controls, peers_on_all_cores, bootstrap, descent, no_controls, scale, start_up)
    return {
        part.__name__: part
        for part in (*chain.from_iterable(module.PARTS for module in modules), *own)
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="PART", help="such as newcomer")
    parser.add_argument("--arena-python", default=".venv-arena/bin/python")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with Scorecard() as card:
        parts = cpu_parts()
        for name in options.only or parts:
            parts[name](card, options)
