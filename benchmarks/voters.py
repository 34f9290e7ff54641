"""How often an audit lists an honest voter or misses a spammer, and how long it takes.

It also checks how often the intervals of both-bad rates hold. Give the number of runs, or else 100.
"""

import sys
from collections import Counter
from dataclasses import replace

import torch

import evenhand as eh
from benchmarks.common import Scorecard, interleaved
from tests.support.crowds import BOTH_BAD, HONEST, SPAMMERS, Arena, both_bad_coverage

LARGE = Arena(votes=10**6, voters=20_000, models=100)


def false_alarms(card, name, arena, runs):
    alarms = sum(bool(arena.audit(seed).listed_voters) for seed in range(runs))
    card.add(f"Someone is listed, {name}", f"{alarms} of {runs}", "5%", alarms <= 0.05 * runs)


def spammers(card, arena, runs, least=0):
    found, honest = Counter(), 0
    for seed in range(runs):
        for row in arena.audit(seed).listed_voters:
            found[row.voter.split()[0]] += 1
            honest += row.voter not in SPAMMERS
    planted = Counter(name.split()[0] for name in SPAMMERS)
    shares = {kind: found[kind] / count / runs for kind, count in planted.items()}
    figure = ", ".join(f"{kind} {share:.0%}" for kind, share in shares.items())
    card.add(
        f"Spammers listed, with {arena.spam:,} votes each among {arena.votes:,}",
        f"{figure}; {honest} of {found.total()} listed are honest",
        least and f"{least:.0%}",
        min(shares.values()) >= least and honest <= 0.05 * found.total(),
    )


def main(runs=100):
    torch.set_num_threads(1)
    with Scorecard() as card:
        for name, arena in HONEST.items():
            false_alarms(card, name, arena, runs)
        for votes, least in ((50, 0), (100, 0), (200, 0), (400, 0), (800, 0.95)):
            spammers(card, Arena(votes=60_000, voters=1200, spam=votes), runs // 5, least)
        for name, case in BOTH_BAD.items():
            held = both_bad_coverage(10 * runs, **case)
            card.add(f"Both-bad intervals that hold, {name}", f"{held:.1%}", "94%", held >= 0.94)
        false_alarms(card, "in a million votes", LARGE, runs // 5)
        spammers(card, replace(LARGE, spam=800), max(runs // 20, 1), 0.95)
        votes = eh.Comparisons(**LARGE.columns(0))
        (audit, fit), _ = interleaved(
            2, lambda: eh.run_local(eh.Audit(votes)), lambda: eh.run_local(eh.Fit(votes))
        )
        figure = f"{audit:.1f} s, or {audit / fit:.1f} times a fit"
        card.add("Audit of a million votes by 20,000 voters", figure, "seconds", audit < 10)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
