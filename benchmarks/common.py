"""Timing and reporting that the benchmarks share."""

import ctypes
import os
import resource
import statistics
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
DATA = Path(os.getenv("EVENHAND_REFERENCE_DATA", ROOT.parent / "shared" / "data"))


def interleaved(rounds, *contenders):
    """Each contender's median seconds and last answer, after a round to warm up."""
    times, answers = [[] for _ in contenders], [None] * len(contenders)
    for _ in range(rounds + 1):
        for index, run in enumerate(contenders):
            start = time.perf_counter()
            answers[index] = run()
            times[index].append(time.perf_counter() - start)
    return [statistics.median(each[1:]) for each in times], answers


def race(card, work, peer, ours, theirs, target=None, tolerance=1e-5, rounds=5):
    (our_time, their_time), answers = interleaved(rounds, ours, theirs)
    gap = abs(answers[0] - answers[1]).max()
    assert gap <= tolerance, f"{work}: {peer} disagrees by {gap:.1e}"
    ratio = their_time / our_time
    figure = f"{1e3 * our_time:,.1f} ms; {peer} {1e3 * their_time:,.1f} ms"
    figure += f"; {ratio:.1f}x; agree to {gap:.0e}"
    card.add(work, figure, target and f"{target}x", ratio >= (target or 0))


@contextmanager
def one_core():
    """For every thread of this process, and for the processes that it starts (Linux)."""
    cores = os.sched_getaffinity(0)

    def allow(chosen):
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), chosen)

    from threadpoolctl import threadpool_limits

    allow({min(cores)})
    try:
        with threadpool_limits(1):
            yield
    finally:
        allow(cores)


def peak_megabytes():
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return _status("VmHWM")


def extra_megabytes(run):
    """How far above its present size the process grows while running (Linux)."""
    ctypes.CDLL(None).malloc_trim(0)  # Or memory freed earlier would be reused unseen.
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    run()
    return _status("VmHWM") - before


def _status(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


class Scorecard:
    """Prints each figure beside its bound, and exits with 1 if any is past it."""

    def __init__(self):
        self.missed = False

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if self.missed and not error:
            sys.exit(1)

    def add(self, what, figure, target=None, met=True):
        self.missed |= not met
        verdict = f"  [{'met' if met else 'MISSED'}: {target}]" if target else ""
        print(f"{what}: {figure}{verdict}", flush=True)
