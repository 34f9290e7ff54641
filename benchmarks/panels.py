"""Arbitration's agreement with people on Vicuna-80, and how audits and arbitration scale."""

import multiprocessing

import numpy as np
import pandas as pd
import torch

import evenhand as eh
from benchmarks.common import DATA, Scorecard, extra_megabytes, interleaved

JUDGES, MODELS = 5, 20
FAMILIES = {f"j{n}": f"f{n}" for n in range(JUDGES)} | {str(m): f"f{m % 8}" for m in range(MODELS)}


def agreement_with_people(data, **options):
    """On the pairs with a human winner, a tie earning half."""
    votes = eh.read(data / "vicuna80_judges.csv")
    task = eh.Arbitrate(votes, families=data / "vicuna80_families.toml", **options)
    people = pd.read_csv(data / "vicuna80_human_majority.csv").query("outcome != 0.5")
    both = people.merge(eh.run_local(task).to_pandas(), on=["prompt_id", "model_a", "model_b"])
    assert len(both) == len(people)
    return 1 - (both.outcome_x - both.outcome_y).abs().mean()


def panel_votes(count):
    random, row = np.random.default_rng(0), np.arange(count)
    pair, turned = row // (2 * JUDGES), row % 2 == 1
    a = random.integers(MODELS, size=count)[pair]
    b = (a + random.integers(1, MODELS, size=count)[pair]) % MODELS
    return eh.Comparisons(
        np.where(turned, b, a),
        np.where(turned, a, b),
        random.integers(3, size=count) / 2,
        length_difference=random.normal(0, 500, count)[pair] * np.where(turned, -1, 1),
        prompt_id=pair // 4,
        judge=np.array([f"j{n}" for n in range(JUDGES)])[row // 2 % JUDGES],
    )


def measure(kind, count):
    torch.set_num_threads(1)
    eh.run_local(kind(panel_votes(1000), families=FAMILIES))
    task = kind(panel_votes(count), families=FAMILIES)
    memory = extra_megabytes(lambda: eh.run_local(task))
    return interleaved(2, lambda: eh.run_local(task))[0][0], memory


def main():
    with (
        Scorecard() as card,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        for options in (
            {"rule": "plurality"},
            {"rule": "borda"},
            {},
            {"recusal_weight": 1},
            {"recusal_weight": 0},
        ):
            card.add(
                f"Agreement with people, {options}", f"{agreement_with_people(DATA, **options):.1%}"
            )
        for kind in (eh.Arbitrate, eh.Audit):
            (time, memory), (time_4m, memory_4m) = (
                pool.apply(measure, (kind, n)) for n in (10**6, 4 * 10**6)
            )
            card.add(
                f"{kind.__name__}, 1M votes", f"{time:.2f} s, {memory:.0f} MB", "seconds", time < 10
            )
            growth = time_4m / time, memory_4m / memory
            figure = f"{growth[0]:.1f}x the time, {growth[1]:.1f}x the memory"
            card.add(f"{kind.__name__}, 4M votes", figure, "linear, so under 6x", max(growth) < 6)


if __name__ == "__main__":
    main()
