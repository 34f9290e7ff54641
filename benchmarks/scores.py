"""How often 95% intervals hold the truth on scores, each of which enters many pairs."""

import logging
import sys

import numpy as np
import polars as pl
import torch

import evenhand as eh
from benchmarks.common import Scorecard
from tests.support.simulation import scores

PROMPTS = 200
# Models in all, and how many of them a prompt may have.
DESIGNS = [(2, [2]), (5, [5]), (20, [20]), (20, list(range(2, 21)))]


def utilities(rows, models, as_pass_or_fail):
    frame = pl.DataFrame(rows)
    votes = eh.read(frame.with_columns(pl.col("score") > 0) if as_pass_or_fail else frame)
    by_name = {row.model: row.utility for row in eh.run_local(eh.Fit(votes)).leaderboard}
    return [by_name[f"m{model}"] for model in range(models)]


def coverage(runs, models, per_prompt, as_pass_or_fail):
    truth = scores(0, 1, models)[1]
    if as_pass_or_fail:  # Ties shrink the gaps, so the truth is what very many prompts give.
        many = scores(runs, 400_000 // models, models)[0]
        truth = [utility.estimate for utility in utilities(many, models, True)]
    hits = []
    for seed in range(runs):
        found = utilities(scores(seed, PROMPTS, models, per_prompt)[0], models, as_pass_or_fail)
        hits += [u.low <= true <= u.high for u, true in zip(found, truth, strict=True)]
    return np.mean(hits)


def main(runs=1000):
    torch.set_num_threads(1)
    logging.getLogger("evenhand").setLevel(logging.ERROR)  # Models lack prompts on purpose.
    with Scorecard() as card:
        for kind in ("Numbers", "Pass or fail"):
            for models, sizes in DESIGNS:
                share = coverage(runs, models, sizes, kind != "Numbers")
                what = f"{kind}, {sizes[0]} to {sizes[-1]} of {models} models a prompt"
                card.add(what, f"{share:.1%}", "93% to 97%", 0.93 <= share <= 0.97)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
