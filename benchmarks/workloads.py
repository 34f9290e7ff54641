"""Whole fits of the votes that people have: with prompts, newcomers and thousands of models.

"Plain" is `run_local` on 1M votes among 200 models, with a length control and intervals.
"""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np

import evenhand as eh
from benchmarks import solvers
from benchmarks.common import ROOT, interleaved, race
from tests.support.cluster import Cluster
from tests.support.simulation import arrays

MILLION, MODELS = 1_000_000, 200


def fitting(data, run=eh.run_local, **columns):
    """A function that goes from these arrays to a result."""
    a, b, y, (delta,) = data
    return lambda: run(eh.Fit(eh.Comparisons(a, b, y, length_difference=delta, **columns)))


def figures(run):
    def answer():
        result = run()
        utility = {int(row.model): row.utility.estimate for row in result.summary.leaderboard}
        return np.array([*map(utility.get, range(len(utility))), result.length_coefficient])

    return answer


def against(card, work, run, other, name, most, rounds=7):
    (seconds, usual), _ = interleaved(rounds, run, other)
    figure = f"{1e3 * seconds:,.1f} ms; {name} {1e3 * usual:,.1f} ms; {seconds / usual:.2f}x"
    card.add(work, figure, f"{most}x at most", seconds <= most * usual)


@contextmanager
def apart(variables, *workload):
    """A workload in a process of its own. Each call runs it, and returns the process's peak MB."""
    command = [sys.executable, "-m", "benchmarks.apart", *map(str, workload)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | variables, **pipes) as child:

        def run():
            print(file=child.stdin, flush=True)
            return float(child.stdout.readline())

        yield run


def with_prompts(card, _):
    data, random = arrays(0, MILLION, MODELS, 1), np.random.default_rng(0)
    for work, ids in (
        ("100k prompts", random.integers(100_000, size=MILLION)),
        ("a prompt a vote", random.permutation(MILLION)),
    ):
        ours = fitting(data, prompt_id=ids)
        against(card, f"1M votes, {work}", ours, fitting(data), "plain", 4)


def cross_checks(card, _):
    a, b, y, (delta,) = arrays(0, MILLION, MODELS, 1)
    random = np.random.default_rng(0)
    length_b = np.round(random.lognormal(7, 0.4, MILLION))
    votes = eh.Comparisons(
        a,
        b,
        y,
        length_a=np.round(length_b * np.exp(0.4 * delta)),
        length_b=length_b,
        prompt_id=random.integers(100_000, size=MILLION),
        judge=random.integers(3, size=MILLION),
    )
    checked, plain = (partial(eh.run_local, eh.Fit(votes, baseline=name)) for name in (0, None))
    work = "1M votes, 100k prompts, 3 judges, a baseline and every cross-check"
    against(card, work, checked, plain, "with no baseline", 4)


def newcomer(card, _):
    data = a, b, y, columns = arrays(0, 100_000, MODELS, 1)
    for wins in (1, 10, 100):
        sides = np.r_[a, [MODELS] * wins].astype(a.dtype), np.r_[b, :wins].astype(b.dtype)
        joined = *sides, np.r_[y, [1] * wins], np.c_[columns, columns[:, :wins]]
        work = f"100k votes, and a newcomer at {wins}-0"
        against(card, work, fitting(joined), fitting(data), "without", 4)


def many_models(card, _):
    plain = fitting(arrays(0, MILLION, MODELS, 1))
    ours = fitting(arrays(0, 100_000, 2000, 1))
    against(card, "100k votes, 2,000 models", ours, plain, "plain", 4)
    with apart({}, "well mixed", 50_000, MILLION) as run:
        against(card, "1M votes, 50,000 models", run, plain, "plain", 30, rounds=5)
        peak = run()
    card.add("  whole process", f"{peak:,.0f} MB", "2,000 MB", peak < 2000)


def chain(card, _):
    plain = fitting(arrays(0, MILLION, MODELS, 1))
    with apart({}, "chain", 5000, 100_000) as run:
        against(card, "100k votes, 5,000 models in a chain", run, plain, "plain", 60, rounds=3)


def end_to_end(card, _):
    data = arrays(0, MILLION, MODELS, 1)
    # The peer is given the lengths as the default shape caps them.
    most = 4 * np.median(abs(data[3]))
    peer = solvers.scikit_learn((*data[:3], data[3].clip(-most, most)), MODELS)
    race(card, "Plain", "scikit-learn", figures(fitting(data)), peer, 10, rounds=9)
    with Cluster() as cluster, cluster.gateway().client() as client:
        cluster.worker("--device", "cpu").ready()
        remote = figures(fitting(data, client.run))
        race(card, "Plain, through client.run", "scikit-learn", remote, peer, 4, rounds=9)


def small_job(card, _):
    data = arrays(0, 1000, 10, 1)
    with Cluster() as cluster, cluster.gateway().client() as client:
        cluster.worker("--device", "cpu").ready()
        remote, local = fitting(data, client.run), fitting(data)
        against(card, "1,000 votes, submit to result", remote, local, "run_local", 6, rounds=500)


PARTS = (with_prompts, cross_checks, newcomer, many_models, chain, end_to_end, small_job)
