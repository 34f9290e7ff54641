"""How often 95% intervals hold the truth in seeded simulations, and how often the gate errs."""

import sys
from collections import defaultdict

import numpy as np
import torch

import evenhand as eh
from benchmarks.common import Scorecard
from tests.support.gate_cases import a_few_cast_most_votes
from tests.support.graphs import on_graph
from tests.support.reference import parameters
from tests.support.simulation import (
    ALL_CONTROLS,
    FAMILIES,
    PLANTED,
    against_baseline,
    sigmoid,
    simulate,
)

CORRELATED = {"per_prompt": 10, "correlation": 0.8}
SPARSE = (("well mixed", None), ("well mixed", 100_000), ("star", None))


def coverage(runs, correlated, clustered=True, count=3000):
    hits = defaultdict(list)
    for seed in range(runs):
        columns, utility = simulate(seed, count, capped=True, **(CORRELATED if correlated else {}))
        votes = eh.Comparisons(**columns | ({} if clustered else {"prompt_id": None}))
        found = parameters(eh.run_local(eh.Fit(votes, controls=ALL_CONTROLS, families=FAMILIES)))
        for name, truth in (PLANTED | {f"m{m}": u for m, u in enumerate(utility)}).items():
            hits[name].append(found[name].low <= truth <= found[name].high)
    return {name: np.mean(each) for name, each in hits.items()}


def voters_coverage(runs):
    """Equal models, and 150 voters with tastes of their own, of whom a few cast most votes."""
    tables = (a_few_cast_most_votes(seed, 1000) for seed in range(runs))
    results = (eh.run_local(eh.Fit(eh.read(table), baseline="old")) for table in tables)
    rates = (result.standing("new").vs_baseline for result in results)
    return np.mean([rate.low <= 0.5 <= rate.high for rate in rates])


def prompt_effects_coverage(runs):
    hits = []
    for seed in range(runs):
        columns, truths = against_baseline(seed)
        result = eh.run_local(eh.Fit(eh.Comparisons(**columns), baseline="m0", prompt_effects=True))
        rates = [result.standing(f"m{m + 1}").vs_baseline for m in range(len(truths))]
        hits.append([r.low <= truth <= r.high for r, truth in zip(rates, truths, strict=True)])
    return np.mean(hits, axis=0)


def sparse_coverage(runs, graph, prompts, models=6000, votes=600_000):
    """The shares of utilities, and of rates against a baseline, that their intervals hold."""
    utilities, rates = [], []
    for seed in range(runs):
        columns, utility = on_graph(graph, seed, models, votes, prompts)
        result = eh.run_local(eh.Fit(eh.Comparisons(**columns), baseline=seed))
        for row in result.summary.leaderboard:
            own = utility[int(row.model)]
            utilities.append(row.utility.low <= own - utility.mean() <= row.utility.high)
            rate = sigmoid(own - utility[seed])
            rates.append(row.vs_baseline.low <= rate <= row.vs_baseline.high)
    return np.mean(utilities), np.mean(rates)


def false_passes(runs, **shape):
    passes = 0
    for seed in range(runs):
        columns, _ = simulate(seed, models=2, spread=0, effects={"length": 0.001}, **shape)
        result = eh.run_local(eh.Fit(eh.Comparisons(**columns), baseline="m0"))
        passes += eh.gate(result, "m1").decision == "pass"
    return passes / runs


def span(shares):
    return f"{np.mean(shares):.1%} (by parameter, {min(shares):.1%} to {max(shares):.1%})"


def main(runs):
    torch.set_num_threads(1)
    with Scorecard() as card:
        for name, correlated in (
            ("Independent votes", False),
            ("Ten correlated votes a prompt", True),
        ):
            shares = list(coverage(runs, correlated).values())
            card.add(name, span(shares), "93% to 97%", all(0.93 <= s <= 0.97 for s in shares))
        card.add("The same without prompt ids", span(list(coverage(runs, True, False).values())))
        card.add("The same on 50 prompts", span(list(coverage(runs, True, count=500).values())))
        share = voters_coverage(runs)
        card.add("Uneven voters", f"{share:.1%}", "93% to 97%", 0.93 <= share <= 0.97)
        shares = prompt_effects_coverage(runs)
        card.add("vs_baseline with prompt effects", span(shares), "92%", min(shares) >= 0.92)
        for graph, prompts in SPARSE:
            shares = sparse_coverage(max(1, runs // 40), graph, prompts)
            card.add(
                f"6,000 models, {graph}, {prompts or 'no'} prompts",
                "{:.1%} of utilities, {:.1%} of vs_baseline".format(*shares),
                "93% to 97%",
                all(0.93 <= s <= 0.97 for s in shares),
            )
        for name, shape in (
            ("30 votes", {"votes": 30}),
            ("500 votes", {"votes": 500}),
            ("5 prompts of 10 votes", {"votes": 50, **CORRELATED}),
            ("15 prompts of 10 votes", {"votes": 150, **CORRELATED}),
            ("200 prompts of 10 votes", {"votes": 2000, **CORRELATED}),
        ):
            share = false_passes(runs, **shape)
            card.add(f"Equal models pass the gate, {name}", f"{share:.1%}", "4%", share <= 0.04)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
